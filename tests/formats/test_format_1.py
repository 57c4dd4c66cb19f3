"""Journals that an earlier commit wrote. If one fails here, change the code and not the journal."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

FOLDER = Path(__file__).parent / "1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def unpack(project, name, skip="run.nbflow"):
    """Without the data file, so that a step which read it again would fail."""
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        members = [member for member in archive if not member.name.startswith(skip)]
        archive.extractall(project.folder, members, filter="data")
    return EXPECTED[name]["run"]


def assert_whole(project, name):
    rows = EXPECTED[name]["rows"]
    assert sum(len(project.json("log", r["run"])) for r in project.json("runs")) == rows["events"]
    assert {table: len(project.json("sql", f"FROM {table}")) for table in rows} == rows
    assert project.json("verify") == []


def finish(project, run):
    """The result, and the steps that were attempted on the way."""
    attempts = "SELECT run, name, attempt FROM attempts ORDER BY ALL"
    before = project.json("sql", attempts)
    for request in project.json("inbox"):
        if request["kind"] == "approval":
            project.json("approve", request["id"])
    result = project.json("resume", run)["result"]
    new = [each for each in project.json("sql", attempts) if each not in before]
    assert {each["attempt"] for each in new} == {1}
    return result, [each["name"] for each in new]


def paid(project, table):
    with closing(sqlite3.connect(project.folder / "ledger.sqlite")) as ledger:
        return ledger.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_database_with_an_answer_that_is_only_in_the_tail(project):
    run = unpack(project, "vouchers")
    with duckdb.connect(project.journal / "journal.duckdb", read_only=True) as db:
        assert db.sql("SELECT count(*) FROM decisions").fetchall() == [(0,)]
    assert_whole(project, "vouchers")
    result, steps = finish(project, run)
    assert result == {"month": 7, "flights": 33, "total": 5950, "approved_by": "analyst"}
    assert (steps, paid(project, "vouchers")) == (["pay"], result["flights"])


def test_a_database_alone_with_an_open_race(project, monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "reviewer")
    run = unpack(project, "review")
    assert_whole(project, "review")
    assert finish(project, run) == ({"published": True, "reviewed_by": "reviewer"}, ["publish"])
    published = (project.folder / "on-time-07.csv").read_text().split()
    assert published[1:] == ["EWR,0.681", "JFK,0.642", "LGA,0.7"]


@pytest.mark.parametrize("source", ["journal", "archive"])
def test_a_flow_with_children(project, source):
    run = unpack(project, "invoices", skip=".nbflow" if source == "archive" else "run.nbflow")
    if source == "archive":
        assert project.json("import", "run.nbflow")["change"] == "added"
    assert_whole(project, "invoices")
    waiting = len(project.json("inbox"))
    result, steps = finish(project, run)
    assert result == {"paid": 200, "total": 380_621, "rejected": []}
    assert len(steps) == paid(project, "invoices") == waiting
