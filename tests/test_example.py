"""The vouchers notebook, on its real data."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv

import duckdb
import pytest
from harness import ROOT

EXAMPLE = ROOT / "notebooks/vouchers.ipynb"


def test_it_is_approved_from_another_process_while_a_kernel_has_it_open(project):
    shutil.copy(EXAMPLE, project.folder)
    stop = project.shell("run", EXAMPLE.name, "--json")
    assert (stop.code, "686 flights" in stop.json["waits"][0]["title"]) == (75, True)
    cells = json.loads(EXAMPLE.read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    kernel = project.kernel()
    assert kernel.run_all(code).error == "Suspended"
    assert project.shell("approve", stop.json["waits"][0]["id"]).code == 0
    assert project.shell("resume", stop.json["run"], "--json").json["result"]["flights"] == 686
    assert "pay replayed" in kernel.ok(*code[:-1]).text
    project.close()
    with duckdb.connect(project.journal / "journal.duckdb") as db:
        assert db.sql("select count(*) from attempts where name = 'pay'").fetchall() == [(1,)]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_from_an_installation_outside_the_checkout(project, tmp_path, source):
    def call(*command, **how):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **how).stdout

    copy = tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", copy)
        [target] = copy.glob("dist/*.whl")
    else:
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "copy"]):
            call("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    # A new environment that borrows the dependencies, so that the test needs no network.
    env = tmp_path / "env"
    venv.create(env, symlinks=True)
    [packages] = env.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    call(env / "bin/python", "-m", "pip", "install", *offline, target)
    shutil.rmtree(copy)

    assert call(env / "bin/python", "-c", "import nbflow; print(nbflow.__file__)").startswith(
        str(env)
    )
    assert (packages / "nbflow/py.typed").exists()
    shutil.copy(EXAMPLE, project.folder)
    words = ["run", EXAMPLE.name, "-p", "month=12", "--answer", "review=approve", "--json"]
    assert json.loads(call(env / "bin/nbflow", *words))["result"]["flights"] == 376
