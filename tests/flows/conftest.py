import time

import pytest

import nbflow
from nbflow.engine import clock


@pytest.fixture(autouse=True)
def journal(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_JOURNAL", str(project.journal))
    return nbflow.Journal()


@pytest.fixture
def skip(monkeypatch):
    """Moves the clock on. A timer that is slept in place does so too."""
    offset = [0.0]

    def skip(seconds):
        offset[0] += seconds

    monkeypatch.setattr(clock, "now", lambda: time.time() + offset[0])
    monkeypatch.setattr(clock, "pass_time", lambda woken, seconds: skip(seconds))
    return skip
