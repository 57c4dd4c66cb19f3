"""Where a team journal keeps the bytes of values, run files and notebook sources."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from nbflow.core.errors import JournalError


class StoreError(JournalError, OSError):
    """Also an OSError, so that it is not taken for the fault of the value being saved."""


class Store(Protocol):
    """Bytes by key. Whoever reads them checks them against the key."""

    location: str

    def write(self, key: str, size: int, pieces: Iterable[bytes | memoryview]) -> None:
        """Stores all of it durably, or nothing."""

    def renew(self, key: str) -> bool:
        """Marks it as written just now, against a prune. False if it has to be written."""

    def size(self, key: str) -> int | None:
        """None if it is missing."""

    def read(self, key: str, start: int, target: memoryview) -> None:
        """Fills the target with the bytes from `start` on, as far as there are any."""

    def scan(self) -> Iterator[tuple[str, int, float]]:
        """The key, size and time of writing of each."""

    def remove(self, key: str, written: float) -> bool:
        """Leaves it, and says no, if it was written or renewed after that time."""
