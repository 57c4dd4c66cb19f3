"""Opening journal.duckdb: briefly, one thread at a time, and around whoever else holds it.

DuckDB's lock is a POSIX lock, which a process loses when it closes any descriptor of the file.
So the file is only opened through DuckDB, and a connection that this process already has, such
as the user's own in a kernel, is joined for reading and never doubled.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbflow.core.errors import JournalError
from nbflow.journal import disk, layout, notices

if TYPE_CHECKING:  # importing it takes longer than most commands
    from duckdb import DuckDBPyConnection as Connection

PATIENCE = 10.0  # seconds to wait for whoever holds the database
BRIEFLY = 0.5  # as long as another nbflow process usually holds it

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v1.0.0",
    "threads": 1,  # the cores belong to the notebook
}
_THIS_PROCESS = "this process (an open duckdb connection)"

_in_use = threading.RLock()  # a child forked meanwhile would find the file held for ever
disk.on_fork(
    before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release
)


class Held(JournalError):
    """Someone else has the database open."""


@contextmanager
def connect(path: Path, *, write: bool = False, wait: bool = True) -> Iterator[Connection]:
    """Without `wait`, gives up on a holder soon and silently."""
    for refused in _attempts(path, PATIENCE if wait else BRIEFLY):
        with _in_use, _explained(path):
            opened = _open(path, write)
            if not isinstance(opened, str):
                with opened:
                    yield opened
                return
        refused(opened)


@contextmanager
def scratch() -> Iterator[Connection]:
    with _in_use:
        import duckdb

        with duckdb.connect(config=_CONFIG) as db:
            yield db


def create(path: Path, prepare: Callable[[Connection], None]) -> None:
    """Make the file appear with its tables, or not at all. The caller excludes other movers."""
    draft = path.parent / layout.TAIL / "draft.duckdb"
    for leftover in draft.parent.glob("draft.duckdb*"):
        leftover.unlink()
    with connect(draft, write=True) as db:
        prepare(db)
        db.execute("CHECKPOINT")
    draft.chmod(0o600)
    path.with_name(path.name + ".wal").unlink(missing_ok=True)  # of a database since deleted
    os.replace(draft, path)
    disk.sync_folder(path.parent)


def _attempts(path: Path, patience: float) -> Iterator[Callable[[str], None]]:
    """For each attempt to open, what to do if it is refused: pause, say who, or give up."""
    start, told = time.monotonic(), False

    def refused(holder: str) -> None:
        nonlocal told
        waited = time.monotonic() - start
        if waited >= patience:
            raise Held(f"{path} is held by {holder}. Close it there, then try again.")
        if waited >= BRIEFLY and not told:
            notices.notify(f"Waiting for {path}, which is held by {holder}.")
            told = True
        time.sleep(min(0.005 + waited / 10, 0.2))

    while True:
        yield refused


def _open(path: Path, write: bool) -> Connection | str:
    """A connection, or who is in the way."""
    import duckdb

    try:
        return duckdb.connect(path, read_only=not write, config=_CONFIG)
    except duckdb.Error as error:
        if "different configuration" in str(error):
            return _THIS_PROCESS if write else _join(path)
        if holder := _holder(str(error)):
            return holder
        raise


def _join(path: Path) -> Connection | str:
    import duckdb

    for read_only in (True, False):
        with suppress(duckdb.Error):
            return duckdb.connect(path, read_only=read_only)
    return _THIS_PROCESS


def _holder(message: str) -> str | None:
    if "file handle conflict" in message:
        return _THIS_PROCESS
    if found := re.search(r"(?:held|open) in\s+(?:(.*?) \()?PID (\d+)", message):
        return f"process {found[2]}" + (f" ({Path(found[1]).name})" if found[1] else "")
    return "another process" if "Could not set lock" in message else None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        raise JournalError(
            f"Cannot use {path}: {error}\nCheck its disk, or restore it from a backup."
        ) from error
