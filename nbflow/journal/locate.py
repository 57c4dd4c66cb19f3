"""Which journal is meant."""

import os
import re
from pathlib import Path

from nbflow.core.errors import UsageError
from nbflow.journal.layout import DATABASE, DEFAULT

_ROOT_MARKS = (DEFAULT, ".git", "pyproject.toml")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


def locate(explicit: str | None, start: Path) -> str:
    """The named journal, else NBFLOW_JOURNAL's, else that of the project around `start`."""
    named = explicit or os.environ.get("NBFLOW_JOURNAL")
    return str(folder_of(named or str(_project_root(start) / DEFAULT)))


def folder_of(location: str) -> Path:
    """The absolute folder that a location names. It need not exist."""
    if url := _URL.match(location):
        # Only the scheme is quoted: the rest may hold a password.
        raise UsageError(f"A journal cannot be a {url[1]}:// URL. Name a folder instead.")
    path = Path(os.path.abspath(os.path.expanduser(location)))
    if path.name == DATABASE and not os.path.isdir(path):
        path = path.parent
    existing = next((p for p in (path, *path.parents) if os.path.exists(p)), None)
    if existing and not existing.is_dir():
        raise UsageError(f"A journal is a folder, but {existing} is a file. Name a folder instead.")
    return path


def _project_root(start: Path) -> Path:
    start = Path(os.path.abspath(os.path.expanduser(start)))
    for folder in (start, *start.parents):
        if any(os.path.exists(folder / mark) for mark in _ROOT_MARKS):
            return folder
    return start
