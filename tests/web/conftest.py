import time

import pytest
from web.kit import serving

from nbflow.engine import clock


@pytest.fixture(autouse=True)
def own_journal(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_JOURNAL", str(project.journal))
    monkeypatch.delenv("NBFLOW_NOTIFY", raising=False)


@pytest.fixture
def site(project):
    with serving(project.journal) as site:
        yield site


@pytest.fixture
def hours_later(monkeypatch):
    return lambda hours: monkeypatch.setattr(clock, "now", lambda: time.time() + 3600 * hours)
