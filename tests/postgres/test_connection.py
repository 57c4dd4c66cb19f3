"""What only a server brings: sessions that end, another clock, passwords and a schema to make."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import until
from journal.kit import created, started
from postgres.cluster import PASSWORD, disconnect, execute

from nbflow.core.errors import Conflict, JournalError, Unreachable, UsageError
from nbflow.engine import clock
from nbflow.journal import locate, open_journal, skew, urls
from nbflow.journal.postgres import log, session
from nbflow.journal.postgres.journal import PostgresJournal


def test_of_eight_that_make_the_schema_and_a_run_at_once_exactly_one_wins(url):
    def begin(number):
        try:
            PostgresJournal(urls.location_of(url)).append("r", 0, [created(number)])
        except Conflict:
            return []
        return [created(number)]

    with ThreadPoolExecutor(8) as pool:
        winners = [event for won in pool.map(begin, range(8)) for event in won]
    assert open_journal(url).read("r") == winners
    assert execute(url, "SELECT version FROM nbflow_internal.format") == [(1,)]


def test_a_newer_format_and_a_narrow_encoding_are_refused(journal, url, server):
    execute(url, "UPDATE nbflow_internal.format SET version = 2")
    with pytest.raises(JournalError, match=r"format 2.*Upgrade nbflow"):
        PostgresJournal(journal.location)
    with pytest.raises(JournalError, match="encoding LATIN1"):
        open_journal(server.database("ENCODING LATIN1 TEMPLATE template0"))


def test_rows_that_another_version_derived_are_made_anew(journal, url):
    journal.append("r", 0, [created()])
    before = journal.runs(), journal.sql("SELECT * FROM runs")
    execute(url, "UPDATE nbflow_internal.heads SET folded_as = 'old', run_rows = '[{}]'")
    execute(url, "UPDATE nbflow_internal.format SET relations = 'old'")
    execute(url, "ALTER TABLE nbflow.runs DROP status")
    assert (journal.runs(), journal.sql("SELECT * FROM runs")) == before


def test_a_driver_that_lost_its_session_commits_nothing_until_it_lets_go(journal, url):
    journal.append("r", 0, [created()])
    with journal.lock("r", pytest.fail), ThreadPoolExecutor() as pool:
        disconnect(url)
        assert journal.read("r") == [created()]  # on a new session, which must not serve it
        for attempt in (
            lambda: journal.append("r", 1, [started("a")]),
            lambda: pool.submit(journal.append, "r", 1, [started("a")]).result(),
            lambda: journal.append("child", 0, [created()]),
            lambda: journal.lock("child", pytest.fail).__enter__(),
        ):
            with pytest.raises(JournalError, match="can commit nothing more"):
                attempt()
        assert journal.holder("r") is None
    with journal.lock("r", pytest.fail):
        journal.append("r", 1, [started("b")])
    assert journal.read("r", 1) == [started("b")]


def test_a_live_driver_outlasts_its_lease_and_a_frozen_one_is_fenced(journal, spawn, monkeypatch):
    journal.append("r", 0, [created()])
    monkeypatch.setenv("NBFLOW_LEASE", "2")
    code = """
        with journal.lock({!r}, print):
            print("locked"); input()
            try:
                journal.append("r", 1, [started(os.getpid())])
            except JournalError as error:
                print(error)
    """
    (live := spawn(code.format("other"))).stdout.readline()
    (frozen := spawn(code.format("r"))).stdout.readline()
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: journal.holder("r") is None)
    frozen.send_signal(signal.SIGCONT)
    assert "can commit nothing more" in frozen.communicate("\n")[0]
    assert live.communicate("\n")[0] == ""
    assert journal.read("r", 1) == [started(live.pid)]


def test_a_commit_is_one_statement_and_is_not_doubled_if_its_answer_is_lost(journal, monkeypatch):
    calls, call = [], session.Session.call

    def counted(self, *statement):
        calls.append(rows := call(self, *statement))
        if len(calls) == 3:
            raise Unreachable("lost")
        return rows

    monkeypatch.setattr(session.Session, "call", counted)
    journal.append("r", 0, [created()])
    journal.append("r", 1, [started("a"), started("b")])
    assert len(calls) == 2
    journal.append("r", 3, [started("c")])
    assert journal.read("r", 3) == [started("c")]
    with pytest.raises(JournalError, match="If the database was restored"):
        journal.append("r", 9, [started("d")])


def test_an_interrupted_statement_costs_no_lock(journal, monkeypatch):
    def interrupt(timeout):
        raise KeyboardInterrupt

    with journal.lock("r", pytest.fail):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(journal._line.session()._readable, "select", interrupt)
            journal.read("r")
        journal.append("r", 0, [created()])
    assert journal.read("r") == [created()]


def test_a_server_that_stops_answering_is_given_up(journal, monkeypatch):
    stalled = journal._line.session()
    os.kill(backend := int(stalled.call("SELECT pg_backend_pid()")[0][0]), signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch, pytest.raises(Unreachable, match="no answer"):
            patch.setattr(session, "PATIENCE", 0.01)
            stalled.call("SELECT 1")
    finally:
        os.kill(backend, signal.SIGCONT)
    assert journal.read("r") == []


def test_time_is_the_servers(journal, monkeypatch):
    class Slow:
        time = staticmethod(lambda: time.time() - 3600)

    monkeypatch.setattr(log, "time", Slow)
    monkeypatch.setattr(clock, "time", Slow)
    before = time.time()
    journal.read("r")
    assert skew.seconds > 3500
    assert before - 100 < clock.now() < time.time() + 100


@pytest.mark.parametrize(
    ("given", "location"),
    [
        ("postgres://ann:hunter2@db:5/runs", "postgresql://ann@db:5/runs"),
        (
            "postgresql://db/r?pass%77ord=hunter2&sslmode=require",
            "postgresql://db/r?sslmode=require",
        ),
        ("postgresql://[::1]:5/r?sslpassword=hunter2", "postgresql://[::1]:5/r"),
        ("postgresql://ann:hunter@2@db/runs", None),
        ("postgresql://ann:hunter/2@db/runs", None),
        ("postgresql://db/runs?password=x&hunter2", None),
        ("postgresql://ann:hunter2/runs", None),
        ("postgresql:///r?host=x;password=hunter2", None),
        ("postgresql:///r?host=x?password=hunter2", None),
        ("postgresql:///r?host=x&pwd=hunter2", None),
        ("postgresql://ann:hunter2@a:5,b/r", "postgresql://ann@a:5,b/r"),
    ],
)
def test_a_location_has_no_password(given, location, tmp_path, monkeypatch):
    monkeypatch.setattr(urls, "_secrets", {})
    if location:
        assert locate(given, tmp_path) == location
        assert list(urls.secrets_of(location).values()) == ["hunter2"]
    else:
        with pytest.raises(UsageError, match="malformed") as refusal:
            locate(given, tmp_path)
        assert "hunter" not in str(refusal.value)


def test_a_missing_server_and_a_wrong_password_are_plain_errors(server, project, tmp_path):
    for url, cause in (
        (f"postgresql://ann:hunter2@/runs?host={tmp_path}", "No such file"),
        (server.url("template1").replace("hunter2", "hunter3"), "password authentication failed"),
    ):
        done = project.cli("runs", "--journal", url)
        assert done.code == 1
        assert "Cannot reach the journal" in done.err and cause in done.err
        assert "hunter" not in done.text and PASSWORD not in done.text


def test_a_misplaced_url_is_not_echoed(url, project):
    done = project.cli("runs", "--jornal", url)
    assert done.code == 2
    assert "--jornal postgresql://..." in done.err


@pytest.mark.parametrize(
    "words",
    [
        ("runs", "--journal", "host=db password=hunter2"),
        ("runs", "--journal", "postgresql:/ann:hunter2@/db"),
        ("runs", "host=db password=hunter2"),
        *((name, "postgresql://ann:hunter2@/db") for name in ("export", "import", "status")),
    ],
)
def test_a_mistaken_address_is_refused_unquoted(project, words):
    done = project.cli(*words)
    assert done.code == 2 and "hunter" not in done.text


def test_a_folder_needs_no_psycopg_and_a_url_names_the_extra(tmp_path):
    code = f"""
import sys
sys.modules["psycopg"] = None
from nbflow.cli import main
print(main(["runs"]), main(["runs", "--journal", "postgresql:///runs?host={tmp_path}"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("0 2\n")
    assert 'pip install ".[postgres]"' in done.stderr
