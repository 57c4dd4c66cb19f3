"""What every journal refuses."""

import re
from collections.abc import Iterable, Sequence

from nbflow.core.errors import JournalError, UsageError
from nbflow.core.events import Created, Event
from nbflow.core.rows import RunRow

_RUN_ID = re.compile(r"(?!\.+$)[\w.-]+")


def require_beginning(run: str, events: Sequence[Event]) -> None:
    if not _RUN_ID.fullmatch(run):
        raise UsageError(f"A run's id has only letters, digits and _ . -, unlike {run!r}.")
    if events and not isinstance(events[0], Created):
        raise UsageError(f"Run {run} must begin with its creation.")


def require_listed(runs: Iterable[str], found: Iterable[RunRow]) -> None:
    """With one left out, a key would look as if it had never run, and its steps would repeat."""
    if unread := set(runs) - {row.run for row in found}:
        raise JournalError(f"Run {min(unread)} cannot be read. Upgrade nbflow to go on with it.")
