"""A journal, a clock and a place for promoted files, all of them the test's own."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nbflow.engine import clock
from nbflow.engine.files import folders
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal, open_journal

_real_folder = folders.real


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class World:
    def __init__(self, root: Path, ahead: float = 0) -> None:
        self.root, self.ahead = root, ahead
        self.location, self.folder = str(root / "journal"), root / "files"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mutex = threading.Lock()

    @property
    def journal(self) -> Journal:
        return open_journal(self.location)

    def now(self) -> float:
        return time.time() + self.ahead

    def skip(self, seconds: float) -> float:
        """Returns what is left to wait."""
        with self._mutex:
            self.ahead += seconds
        return 0

    def catch_up(self) -> None:
        """With the pauses that a kernel has skipped, so that time never runs backwards."""
        latest = max((row.updated_at for row in self.journal.runs()), default=0)
        self.skip(max(latest - self.now(), 0))

    @contextmanager
    def entered(self) -> Iterator[None]:
        home = Path.cwd()

        def folder(ledger: Ledger) -> Path:
            real = Path(os.path.abspath(_real_folder(ledger)))
            inside = real.relative_to(home if real.is_relative_to(home) else real.anchor)
            return self.folder / inside

        with (
            replaced(clock, "now", self.now),
            replaced(clock, "pause", self.skip),
            replaced(folders, "real", folder),
        ):
            yield
