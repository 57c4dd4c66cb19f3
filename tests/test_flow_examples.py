"""The example notebooks as they are, through the pytest plugin."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from harness import ROOT

from nbflow.core.errors import UsageError
from nbflow.testing import Answer


def example(project, name):
    """A copy, since the examples write beside themselves."""
    return Path(shutil.copy(ROOT / f"notebooks/{name}.ipynb", project.folder))


def paid(project):
    with closing(sqlite3.connect(project.folder / "ledger.sqlite")) as ledger:
        return [number for (number,) in ledger.execute("SELECT number FROM invoices")]


def test_vouchers_end_the_same_when_restarted_after_every_step(workflows, project):
    flights = pd.DataFrame({"month": [7, 7, 8], "carrier": "UA", "arr_delay": [200, 20, 300]})
    run = workflows.start(
        example(project, "vouchers"),
        answers={"review": Answer(by="ann")},
        mocks={"load": {"flights": flights}},
        restarts=True,
    )
    assert run.result == {"month": 7, "flights": 1, "total": 150, "approved_by": "ann"}
    [payment] = run.calls("pay")
    assert (list(payment.inputs["due"].voucher), run.restarts) == ([150], 3)


def test_only_the_large_invoices_wait_and_each_on_its_own(workflows, project):
    run = workflows.start(example(project, "invoices"))
    approved, rejected, *rest = run.waits
    assert len(paid(project)) == 198 - len(rest) > 190

    run.approve(approved.title).reject(rejected.title).resume()
    assert (run.waits, len(paid(project))) == (rest, 199 - len(rest))

    for request in rest:
        run.approve(request.title)
    result = run.resume().result
    assert result["paid"] == len(run.calls("pay")) == len(set(paid(project))) == 199
    assert [number in rejected.title for number in result["rejected"]] == [True]


def test_a_review_races_its_deadline_across_restarts_and_a_new_version(workflows, project):
    path = example(project, "review")
    mocks = {"measure": {"on_time": pd.DataFrame({"on_time": [0.7]})}}
    old = workflows.start(path)
    path.write_text(path.read_text().replace("--version 1", "--version 2").replace("on-time", "v2"))
    new = workflows.start(path, mocks=mocks)
    assert (old.status, new.status, old.id == new.id) == ("waiting", "waiting", False)

    workflows.skip("2d")
    old.approve("figures", by="ann")
    workflows.skip("1d")
    assert old.resume().result == {"published": True, "reviewed_by": "ann"}
    assert new.resume().result == {"published": False, "reviewed_by": None}
    assert [file.name for file in project.folder.glob("*.csv")] == ["on-time-07.csv"]
    with pytest.raises(UsageError, match="fits 0 open approvals"):
        new.approve("figures")
