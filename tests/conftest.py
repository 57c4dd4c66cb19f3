import os
import time

import pytest
from harness import Project

from nbflow.engine import clock
from nbflow.engine.context import enter_cell

# The machine's own journal, history and start-up files must play no part.
for name in (
    "NBFLOW_JOURNAL",
    "NBFLOW_ANSWERS",
    "NBFLOW_TENANT",
    "JPY_SESSION_NAME",
    "GITHUB_STEP_SUMMARY",
):
    os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    project = Project(folder)
    yield project
    project.close()


@pytest.fixture
def skip(monkeypatch):
    """Moves the clock on. A pause, or a timer that is slept in place, does so too."""
    offset = [0.0]

    def skip(seconds):
        offset[0] += seconds

    monkeypatch.setattr(clock, "now", lambda: time.time() + offset[0])
    monkeypatch.setattr(clock, "pass_time", lambda woken, seconds: skip(seconds))
    return skip


@pytest.fixture(autouse=True)
def no_open_workflow():
    """A shell in this process would leave its workflow open for the next test."""
    yield
    enter_cell(None)
