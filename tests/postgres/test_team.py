"""Whole runs on a team journal."""

import os
import shutil

import pytest
from harness import Project
from postgres.cluster import execute

import nbflow
from nbflow.control import tokens
from nbflow.core.errors import UsageError
from nbflow.journal.postgres.journal import PostgresJournal

CELLS = [
    "%load_ext nbflow\nimport nbflow, os",
    "%%workflow report\nmonth: int = 7",
    """%%step load
data = bytes(range(256)) * 400
nbflow.path("a.txt").write_text("made first")
print("made in", os.path.basename(os.getcwd()))""",
    '%%approval review "Publish?"\nprint(len(data))',
    "%%result int\nlen(data)",
]


@nbflow.step
def load(size: int) -> bytes:
    return os.urandom(size)


@nbflow.workflow
def measure(size: int) -> int:
    data = load(size)
    nbflow.approval("go")
    return len(data) + nbflow.event("extra", schema=int)


def test_a_run_is_begun_answered_and_finished_in_three_folders(url, tmp_path, monkeypatch):
    monkeypatch.delenv("NBFLOW_JOURNAL")  # so the password has to reach each child another way
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def machine(name):
        (folder := tmp_path / name).mkdir()
        monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
        return Project(folder)

    first = machine("first")
    begun = first.shell("run", first.write(CELLS), "--journal", url, "--out", "out.ipynb")
    assert begun.code == 75, begun.text
    shown = begun.text + (first.folder / "out.ipynb").read_text()
    assert "--journal 'postgresql://ann@/" in shown and "made in first" in shown
    shutil.rmtree(first.folder)

    second = machine("second")
    [wait] = second.shell("inbox", "--json", "--journal", url).json
    assert second.shell("approve", wait["id"], "--journal", url).code == 0

    third = machine("third")
    worked = third.shell("worker", "--once", "--journal", url)
    run = nbflow.Journal(url).run(wait["run"])
    assert run.status == "completed", worked.text
    assert (run.result, len(run.attempts)) == (102_400, 1)
    assert (third.folder / "outputs" / "a.txt").read_text() == "made first"
    assert not first.folder.exists()
    assert "hunter2" not in shown + worked.text + str(execute(url, "TABLE nbflow.events"))


def test_a_run_goes_from_a_folder_to_the_team_and_back(url, project):
    begun = measure.options(journal=project.journal).start(100_000)
    for word in (
        ("export", begun.id, "--out", "there.tar", "--journal", project.journal),
        ("import", "there.tar"),
    ):
        project.json(*word)
    project.approve()
    project.json("send", "extra", "--data", "5")
    assert nbflow.Journal().run(begun.id).resume().result == 100_005
    project.json("export", begun.id, "--out", "back.tar")
    project.json("import", "back.tar", "--journal", project.journal)
    assert (begun.result, len(begun.attempts)) == (100_005, 1)


def test_staying_with_a_run_outlasts_a_crash_of_the_server(url, server, project):
    notebook = project.write([*CELLS[:2], '%%approval go "Go?"\nmonth'])
    with project.spawn("run", notebook, "--wait") as staying:
        try:
            next(line for line in staying.stderr if "Staying with" in line)
            server.crash()
            try:
                next(line for line in staying.stderr if "still being waited for" in line)
            finally:
                server.start()
            project.approve()
            assert staying.wait(60) == 0
        finally:
            staying.kill()
    assert project.status == "completed"


def test_verify_finds_a_lost_chunk_and_prune_frees_the_rest(url, project):
    run = measure.start(100_000).cancel()
    assert project.json("verify") == []
    execute(url, "DELETE FROM nbflow_internal.chunks WHERE number = 3")
    assert "is damaged" in project.cli("verify").text
    assert project.json("prune", run.id)["bytes"] >= 100_000
    assert execute(url, "SELECT count(*) FROM nbflow_internal.chunks") == [(0,)]


def test_values_at_a_url_are_found_by_all_and_pruned_alone(url, project, tmp_path, monkeypatch):
    (bucket := tmp_path / "bucket").mkdir()
    (bucket / "theirs.txt").touch()
    monkeypatch.setenv("NBFLOW_VALUES", bucket.as_uri())
    run = measure.start(3_000_000)
    assert execute(url, "SELECT count(*) FROM nbflow_internal.blobs") == [(0,)]
    project.approve()
    project.json("send", "extra", "--data", "1")
    assert run.resume().result == 3_000_001
    assert project.json("verify") == []

    location = nbflow.Journal().location
    for other, message in (
        (tmp_path.as_uri(), "keeps its values at"),
        ("memory://a:b@c", "password"),
    ):
        monkeypatch.setenv("NBFLOW_VALUES", other)
        with pytest.raises(UsageError, match=message):
            PostgresJournal(location).store()
    monkeypatch.delenv("NBFLOW_VALUES")
    assert PostgresJournal(location).store().location == bucket.as_uri()
    project.json("prune", run.id)
    assert sorted(os.listdir(bucket)) == ["nbflow-owner", "theirs.txt"]


def test_a_web_token_works_until_it_is_revoked(journal):
    token, secret = tokens.add(journal, "bob")
    assert tokens.owner(PostgresJournal(journal.location), secret) == token
    tokens.revoke(journal, "bob")
    assert tokens.owner(journal, secret) is None
