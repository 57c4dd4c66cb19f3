"""notebooks/invoices.ipynb and notebooks/review.ipynb, as they are."""

import shutil
import sqlite3
import time
from contextlib import closing

from harness import ROOT

from nbflow.engine import clock


def paid(project):
    with closing(sqlite3.connect(project.folder / "ledger.sqlite")) as ledger:
        return [number for (number,) in ledger.execute("SELECT number FROM invoices")]


def test_only_the_large_invoices_wait_and_each_on_its_own(project):
    shutil.copy(ROOT / "notebooks/invoices.ipynb", project.folder)
    first = project.cli("run", "invoices.ipynb", "--json")
    assert first.code == 75, first.text
    approved, rejected, *rest = project.json("inbox")
    assert len(paid(project)) == 198 - len(rest) > 190

    project.json("approve", approved["id"])
    project.json("reject", rejected["id"])
    assert [each["status"] for each in project.json("worker", "--once")] == ["waiting"]
    assert (project.json("inbox"), len(paid(project))) == (rest, 199 - len(rest))

    for request in rest:
        project.json("approve", request["id"])
    assert [each["status"] for each in project.json("worker", "--once")] == ["completed"]
    result = project.json("result", first.json["run"])
    assert result["paid"] == len(paid(project)) == len(set(paid(project))) == 199
    assert [number in rejected["title"] for number in result["rejected"]] == [True]


def test_a_review_races_its_deadline_across_restarts_and_a_new_version(project, monkeypatch):
    path = project.folder / "review.ipynb"
    shutil.copy(ROOT / "notebooks/review.ipynb", path)
    old = project.cli("run", path, "--json").json
    path.write_text(path.read_text().replace("--version 1", "--version 2").replace("on-time", "v2"))
    new = project.cli("run", path, "--json").json
    assert (old["status"], new["status"], old["run"] == new["run"]) == ("waiting", "waiting", False)

    monkeypatch.setattr(clock, "now", lambda: time.time() + 2 * 86_400)
    assert project.json("worker", "--once") == []
    project.json("approve", old["waits"][0]["id"])
    monkeypatch.setattr(clock, "now", lambda: time.time() + 3 * 86_400)
    assert [each["status"] for each in project.json("worker", "--once")] == ["completed"] * 2

    assert project.json("result", old["run"])["published"]
    assert project.json("result", new["run"]) == {"published": False, "reviewed_by": None}
    assert [file.name for file in project.folder.glob("*.csv")] == ["on-time-07.csv"]
    assert project.cli("approve", new["waits"][0]["id"]).code == 2
