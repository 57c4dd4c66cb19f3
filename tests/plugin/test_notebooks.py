"""The fixture on notebooks, and as pytest itself sees it."""

import subprocess
import sys

import pytest
from harness import LOAD, PAY, RESULT, SETUP, WORKFLOW

import nbflow
from nbflow.core.errors import UsageError
from nbflow.testing import Answer, Call, Event, Unfaithful


def attempt():
    return nbflow.context.attempt


def doubled(month):
    return {"total": 2 * month}


def test_mocks_people_events_files_and_the_clock_reach_the_kernel(workflows, project):
    flow = """%%flow later
@nbflow.step(retries=1, backoff="10m")
def notify(text: str) -> int:
    count("notify")
sent, settled = notify(receipt), nbflow.event("settled")
nbflow.path("receipt.txt").write_text(receipt)
"""
    review = '%%approval review "Pay?" --approvers ann,bob --quorum 2\ntotal'
    result = "%%result list\n[receipt, review.by, sent, settled]"
    run = workflows.start(
        project.write([SETUP, WORKFLOW, LOAD, review, PAY, flow, result]),
        {"month": 4},
        answers={"review": [Answer(by="ann"), Answer(by="bob")]},
        events=[Event("settled", True)],
        mocks={"load": doubled, "notify": lambda text: 1 // (attempt() - 1)},
    )
    assert run.result == ["paid 8", "bob", 1, True]
    assert [project.count(step) for step in ("load", "pay", "notify")] == [0, 1, 0]
    assert run.calls("pay") == [Call("pay", {"total": 8}, mocked=False)]
    assert run.calls("notify") == [Call("notify", {"text": "paid 8"}, mocked=True)] * 2
    assert (workflows.folder / "outputs/receipt.txt").read_text() == "paid 8"
    assert not (project.folder / "outputs").exists() and not project.journal.exists()


@pytest.mark.parametrize(
    ("mocks", "why"),
    [({"pai": {}}, 'no step "pai".*"pay"'), ({"pay": {"reciept": ""}}, 'sets "receipt"')],
)
def test_a_mistake_in_a_mock_is_refused_and_nothing_is_paid(workflows, project, mocks, why):
    with pytest.raises(UsageError, match=why):
        workflows.start(project.write([SETUP, WORKFLOW, LOAD, PAY, RESULT]), mocks=mocks)
    assert project.count("pay") == 0


def test_restarts_catch_a_notebook_that_leans_on_what_is_not_recorded(workflows, project):
    cells = [
        SETUP
        + "import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('CREATE TABLE t (n)')",
        WORKFLOW,
        "%%step fill\ndb.execute('INSERT INTO t VALUES (10)');",
        "%%result dict\n{'rows': len(db.execute('SELECT n FROM t').fetchall())}",
    ]
    with pytest.raises(Unfaithful, match=r"result\['rows'\] is 0, not 1"):
        workflows.start(project.write(cells), restarts=True)


FAILING = """
import nbflow

@nbflow.step
def divide(n: int) -> float:
    return 1 / n

@nbflow.workflow
def share(n: int) -> float:
    return divide(n)

def test_fails(workflows):
    assert workflows.start(share, {"n": 0}).result == 1

def test_restarts(workflows):
    assert workflows.start(share, {"n": 1}).restarts == 1
"""


def test_a_failure_shows_the_step_and_its_line_and_none_of_our_frames(project):
    (project.folder / "test_share.py").write_text(FAILING)
    done = project.shell("--nbflow-restarts", module="pytest")
    for text in ("1 failed, 1 passed", "has no result", "ZeroDivisionError", "return 1 / n"):
        assert text in done.out
    assert "trial.py" not in done.out


def test_loading_the_plugin_loads_no_engine():
    code = "import sys, nbflow.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"nbflow.engine", "msgspec", "pydantic", "duckdb", "IPython"} & {*loaded}
