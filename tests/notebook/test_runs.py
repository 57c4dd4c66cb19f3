"""Which run a notebook means."""

import subprocess
import sys

import pytest
from harness import LOAD, PAY, PAYMENT, REVIEW, SETUP, WORKFLOW, edited

TODAY = "%%workflow demo\nday: str = open('today.txt').read()"


def test_key_inputs_choose_the_run_and_other_inputs_do_not(project):
    cells = [SETUP, WORKFLOW + "\nfee: float = 1", "%%result list\n[month, fee]"]
    july = project.run(cells).json
    assert project.run(cells, "-p", "month=07").json == july
    assert project.run(cells, "-p", "fee=2.5").json["run"] == july["run"]
    august = project.run(cells, "-p", "month=8")
    assert (august.json["result"], july["run"] in august.err) == ([8, 1], True)
    assert len({july["run"], august.json["run"], project.run(cells, "--new").json["run"]}) == 3


def test_a_resume_uses_the_stored_source_and_inputs(project):
    cells = edited(PAYMENT, "month: int = 7", "month: int = 7\nbase: list[int] = [1]")
    cells = edited(cells, "total = 100", "total = sum(base) * month")
    run = project.run(cells, "-p", "month=10", "-p", "base=[2, 3]").json["run"]
    (project.folder / "demo.ipynb").unlink()
    project.approve()
    assert project.json("resume", run)["result"] == "paid 50"


def test_a_run_begun_by_hand_resumes_from_its_file(project):
    path = project.folder / project.write(PAYMENT)
    project.kernel(JPY_SESSION_NAME=str(path)).run_all(PAYMENT)
    project.approve()
    moved = path.rename("moved.ipynb")
    assert "no longer at" in project.cli("resume", project.run_id).err
    moved.rename(path)
    assert project.json("resume", project.run_id)["result"] == "paid 100"
    assert project.count("load") == 1


def test_folders_chdir_and_renaming_do_not_change_the_run(project, monkeypatch, tmp_path):
    (project.folder / "work").mkdir()
    cells = [
        SETUP,
        f"os.chdir({str(tmp_path)!r})",
        WORKFLOW,
        "%%step pay\nos.chdir('/')\ncount('pay')",
    ]
    first = project.cli("run", project.write(cells, "work/a.ipynb"), "--json").json
    (project.folder / "work/a.ipynb").rename("work/b.ipynb")
    monkeypatch.chdir(tmp_path)
    assert project.cli("run", "project/work/b.ipynb", "--json").json == first
    assert first["run"] in project.kernel().ok(*cells[:3]).text
    assert (project.folder / "work/executions.txt").read_text() == "pay\n"


def test_a_workflow_without_inputs_must_be_told_whether_to_replay(project):
    cells = [SETUP, "%workflow nightly", "%%step send\ncount('send')"]
    run = project.run(cells).json["run"]
    again = project.run(cells)
    assert (again.code, "--new" in again.err, f"--run {run}" in again.err) == (2, True, True)
    assert project.run(cells, "--run", run).code == project.run(cells, "--new").code == 0
    assert project.count("send") == 2


def test_the_banner_starts_a_new_run(project):
    kernel = project.kernel()
    button = kernel.button(kernel.ok(SETUP, WORKFLOW), "New run")
    old = project.run_id
    kernel.press(button)
    kernel.press(button)
    assert f"Other recent runs: {old}" in kernel.ok(WORKFLOW).text
    assert kernel.value("nbflow.context.run_id") == project.run_id != old


@pytest.mark.parametrize(("verb", "sent"), [("keep", ["monday"]), ("redo", ["monday", "tuesday"])])
def test_a_computed_default_that_moves_asks_which_run_is_meant(project, verb, sent):
    cells = [SETUP, TODAY, LOAD, "%%step draft\ncount(day)", REVIEW]
    (project.folder / "today.txt").write_text("monday")
    old = project.run(cells).json["run"]
    (project.folder / "today.txt").write_text("tuesday")
    stop = project.run(cells)
    assert (stop.code, old in stop.json["error"]) == (4, True)
    project.json(verb, stop.json["run"], "draft")
    after = project.run(cells)
    assert (after.code, after.json["run"] == old) == (75, verb == "keep")
    assert [day for day in ("monday", "tuesday") if project.count(day) == 1] == sent


def test_a_computed_default_may_move_once_the_last_run_is_complete(project):
    for day in ("monday", "tuesday"):
        (project.folder / "today.txt").write_text(day)
        assert project.run([SETUP, TODAY, "%%step send\ncount(day)"]).code == 0


def test_adding_an_input_does_not_pay_again(project):
    cells = [SETUP, "%%workflow demo\nmonth: int = 7", LOAD, PAY]
    old = project.run(cells).json["run"]
    kernel = project.kernel()
    cells = edited(cells, "= 7", "= 7\nnote: str = ''")
    kernel.click(kernel.run_all(cells), "The earlier run is meant")
    kernel.ok(*cells)
    assert (kernel.value("nbflow.context.run_id"), project.count("pay")) == (old, 1)


def test_a_workflow_cell_that_fails_leaves_no_run_open(project):
    kernel = project.kernel()
    kernel.ok(SETUP, WORKFLOW, LOAD)
    assert 'Input "month" is not valid' in kernel.run(WORKFLOW.replace("7", "'July'")).text
    assert (kernel.run(PAY).error, project.count("pay")) == ("UsageError", 0)


def test_a_secret_input_is_not_stored_and_must_be_given_again(project):
    cells = [SETUP, "from pydantic import SecretStr", WORKFLOW + "\ntoken: SecretStr", LOAD, REVIEW]
    run = project.run(cells, "-p", "token=tok-93ab").json["run"]
    assert "Give it with -p" in project.cli("resume", run).err
    assert project.cli("resume", run, "-p", "token=tok-rotated").code == 75
    assert not any(b"tok-" in p.read_bytes() for p in project.journal.rglob("*") if p.is_file())


def test_a_fork_reuses_the_steps_before_the_named_one_and_asks_again(project):
    old = project.run(PAYMENT, "--answer", "review=approve").json["run"]
    new = project.json("fork", old, "--from", "pay")["run"]
    assert project.cli("resume", new).code == 75
    project.approve()
    assert project.json("resume", new)["status"] == project.json("status", old)["status"]
    assert (project.count("load"), project.count("pay")) == (1, 2)


def test_pruning_frees_ended_runs_and_spares_a_waiting_one(project):
    def used():
        return sum(path.stat().st_size for path in (project.journal / "values").rglob("*"))

    cells = edited(
        PAYMENT, "total = 100", "total = 100\nown = os.urandom(2**21)\nsame = b'x' * 2**21"
    )
    cells = edited(cells, "print(receipt)", "proof = os.urandom(2**20)")
    done = project.run(cells, "--answer", "review=approve").json["run"]
    waiting = project.run(cells, "-p", "month=8").json["run"]
    before = used()
    assert project.json("prune")["runs"] == []
    assert project.cli("prune", waiting).code == 2
    assert project.json("prune", "--older-than", "0s")["runs"] == [done]
    assert before - used() >= 3 << 20
    assert (project.json("verify"), project.json("result", done)) == ([], "paid 100")
    project.approve()
    assert project.json("resume", waiting)["status"] == "completed"
    assert project.count("load") == 2
    assert project.cli("resume", done, "--answer", "review=approve").code == 4
    assert project.count("pay") == 2


def test_a_run_goes_on_while_another_program_holds_the_database(project):
    project.run(PAYMENT)
    script = (
        "import duckdb; db = duckdb.connect('.nbflow/journal.duckdb'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    kernel = project.kernel()
    card = kernel.run_all(PAYMENT)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as holder:
        holder.stdout.readline()
        kernel.click(card, "Approve")
        kernel.ok(*PAYMENT[3:])
        query = project.spawn("sql", "select status from runs", "--json")
        assert str(holder.pid) in query.stderr.readline()
        holder.communicate(b"\n")
    assert query.communicate()[0] == '[{"status": "completed"}]\n'


def test_a_run_goes_on_while_its_own_kernel_holds_the_database(project):
    project.run(PAYMENT)
    kernel = project.kernel()
    hold = "import duckdb\ndb = duckdb.connect('.nbflow/journal.duckdb', read_only=True)"
    kernel.click(kernel.run_all([hold, *PAYMENT]), "Approve")
    kernel.ok(*PAYMENT, "db.close()")
    assert project.json("sql", "select status from runs") == [{"status": "completed"}]


def test_a_given_input_stays_with_the_run_and_an_edited_one_is_not_covered(project):
    cells = edited(PAYMENT, "= 7", "= 7\naccount: str = 'default'")
    cells = edited(cells, "paid {total}", "paid {account}")
    project.run(cells, "-p", "account=acme")
    project.approve()
    stop = project.run(edited(cells, "'default'", "'other'"))
    assert (stop.code, '"account" changed' in stop.json["error"]) == (4, True)
    project.run(cells[:4], "-p", "account=acme")
    assert project.run(cells).json["result"] == "paid acme"


def test_changing_an_inputs_type_does_not_pay_again(project):
    cells = [SETUP, WORKFLOW, LOAD, PAY]
    project.run(cells)
    assert (project.run(edited(cells, ": int", ": float")).code, project.count("pay")) == (4, 1)
