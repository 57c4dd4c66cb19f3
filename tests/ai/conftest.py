import json

import pytest
from model_server import Server

import nbflow
from nbflow.ai import pauses


@pytest.fixture(autouse=True)
def journal(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_JOURNAL", str(project.journal))
    monkeypatch.delenv("NBFLOW_AI", raising=False)
    monkeypatch.setattr(pauses, "_until", {})
    return nbflow.Journal()


@pytest.fixture
def key():
    return "sk-not-a-real-key-4f9c1b"


@pytest.fixture
def server(monkeypatch, key):
    """Configured as the model "m"."""
    with Server() as server:
        model = {"model": "tiny", "base_url": server.url, "key_env": "TINY_KEY"}
        monkeypatch.setenv("NBFLOW_AI", json.dumps({"models": {"m": model}}))
        monkeypatch.setenv("TINY_KEY", key)
        yield server


@pytest.fixture
def start():
    """One pass of a function as the test's workflow."""

    def start(function, **options):
        return nbflow.workflow(name="test")(function).options(**options).start()

    return start


@pytest.fixture
def stored(project):
    """Every byte of the journal, with the events that the database may have compressed."""

    def stored():
        events = repr(nbflow.Journal().sql("SELECT data FROM events")).encode()
        return events + b"".join(f.read_bytes() for f in project.journal.rglob("*") if f.is_file())

    return stored
