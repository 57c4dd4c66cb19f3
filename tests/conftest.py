import os

import pytest
from harness import Project

# The machine's own journal, history and start-up files must play no part.
os.environ.pop("NBFLOW_JOURNAL", None)
os.environ.pop("JPY_SESSION_NAME", None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    project = Project(folder)
    yield project
    project.close()
