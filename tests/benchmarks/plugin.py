"""The vouchers example, whole commands: a test with the plugin beside a plain nbclient run."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from timing import command, medians, table

EXAMPLE = Path(__file__).parents[2] / "notebooks/vouchers.ipynb"
TEST = """
def test_vouchers(workflows):
    run = workflows.start("vouchers.ipynb", answers={"review": "approve"})
    assert run.result["flights"] == 686
    assert len(run.calls("pay")) == 1
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / ".git").mkdir()
        shutil.copy(EXAMPLE, folder)
        (folder / "test_vouchers.py").write_text(TEST)
        (folder / "answers.json").write_text('{"review": "approve"}')
        os.environ["NBFLOW_ANSWERS"] = str(folder / "answers.json")  # which the plugin ignores

        def plain():
            shutil.rmtree(folder / ".nbflow", ignore_errors=True)
            return command("jupyter-execute", EXAMPLE.name, cwd=folder)

        found = medians({"plain": plain, "test": partial(command, "pytest", cwd=folder)}, rounds=3)
    row = [*(f"{seconds:.2f} s" for seconds in found.values())]
    ratio = found["test"] / found["plain"]
    table(["`jupyter execute`", "`pytest`", "Ratio (at most 2)"], [[*row, f"{ratio:.2f}"]])


if __name__ == "__main__":
    main()
