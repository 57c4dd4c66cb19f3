import os

import pytest
from journal.conftest import elsewhere, no_idle_moves, spawn  # noqa: F401
from postgres import cluster

from nbflow.journal import open_journal, skew


@pytest.fixture(scope="session")
def server():
    if not cluster.programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with cluster.running() as running:
        yield running


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    """An empty database, with the password in its URL."""
    monkeypatch.setenv("NBFLOW_JOURNAL", url := server.emptied())
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("NBFLOW_VALUES", raising=False)
    monkeypatch.setattr(skew, "seconds", 0.0)
    return url


@pytest.fixture
def journal(url):
    return open_journal(url)
