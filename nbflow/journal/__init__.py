"""Where events are kept."""

import os

from nbflow.journal.base import Journal
from nbflow.journal.local import LocalJournal
from nbflow.journal.locate import folder_of, locate

__all__ = ["Journal", "locate", "open_journal"]

_journals: dict[str, LocalJournal] = {}


def open_journal(location: str) -> Journal:
    """This process's one journal at that location. Opening creates nothing."""
    if (journal := _journals.get(location)) is None:
        folder = folder_of(location)
        key = os.path.realpath(folder)
        journal = _journals.get(key) or _journals.setdefault(key, LocalJournal(folder))
    journal.check_format()
    return journal
