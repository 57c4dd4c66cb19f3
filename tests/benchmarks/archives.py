"""Export and import of a small and a large run: `python tests/benchmarks/archives.py [MB]`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import BIN, table

FLOW = """
import os, sys, nbflow

@nbflow.step
def write(megabytes: int) -> None:
    piece = os.urandom(1_000_000)
    with nbflow.path("large.bin").open("wb") as file:
        file.writelines(piece for _ in range(megabytes))

@nbflow.workflow
def large(megabytes: int) -> None:
    write(megabytes)
    nbflow.approval("review", "Publish?")

if __name__ == "__main__":
    large.start(int(sys.argv[1]))
"""


def measured(*words, cwd):
    """The seconds and the peak memory of one command."""
    began = time.perf_counter()
    process = subprocess.Popen([BIN / "nbflow", *words], cwd=cwd, stdout=subprocess.DEVNULL)
    if hasattr(os, "wait4"):
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        peak = f"{usage.ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB"
    else:
        peak = "unknown"
    assert process.wait() == 0
    return f"{time.perf_counter() - began:.1f} s", peak


def row(megabytes):
    with tempfile.TemporaryDirectory() as scratch:
        first, second, archive = (Path(scratch, name) for name in ("a", "b", "run.nbflow"))
        for folder in (first, second):
            (folder / ".git").mkdir(parents=True)
            (folder / "flow.py").write_text(FLOW)
        subprocess.run([sys.executable, "flow.py", str(megabytes)], cwd=first, check=True)
        [run] = json.loads(subprocess.check_output([BIN / "nbflow", "runs", "--json"], cwd=first))
        exported = measured("export", run["run"], "--out", archive, cwd=first)
        shutil.rmtree(first)
        return f"{megabytes:,} MB", *exported, *measured("import", archive, cwd=second)


def main(megabytes=2000):
    table(["Run", "Export", "Peak memory", "Import", "Peak memory"], map(row, (20, megabytes)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
