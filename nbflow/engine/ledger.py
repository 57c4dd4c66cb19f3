"""One run's state, kept in step with the journal."""

import threading
from collections.abc import Callable, Sequence

from nbflow.core import actions
from nbflow.core import events as ev
from nbflow.core.errors import Conflict, UsageError
from nbflow.core.fold import apply, fold
from nbflow.core.state import Run
from nbflow.engine import clock
from nbflow.journal.base import Journal
from nbflow.values.blobs import Blobs

Plan = Callable[[Run, float], Sequence[ev.Event]]


def blobs_of(journal: Journal) -> Blobs:
    return Blobs(journal.folder / "values")


class Ledger:
    def __init__(self, journal: Journal, run: Run) -> None:
        self.journal = journal
        self.run = run
        self._mutex = threading.RLock()

    @classmethod
    def open(cls, journal: Journal, run_id: str) -> "Ledger":
        events = journal.read(run_id)
        if not events:
            raise UsageError(
                f'There is no run "{run_id}" in {journal.location}. "nbflow runs" lists its runs, '
                "and --journal names another journal."
            )
        ledger = cls(journal, fold(run_id, events))
        ledger.refresh()
        return ledger

    @property
    def blobs(self) -> Blobs:
        return blobs_of(self.journal)

    def refresh(self) -> Run:
        """Catches up with other writers and with the clock."""
        self.commit(lambda run, now: ())
        return self.run

    def commit(self, plan: Plan, *, sync: bool = True) -> None:
        """Appends what the plan makes of the current state, asking again after a conflict."""
        with self._mutex:
            run = self.run
            while True:
                apply(run, self.journal.read(run.id, run.seq))
                now = clock.now()
                expired = actions.overdue(run, now) if run.pending else ()
                events = expired or plan(run, now)
                try:
                    if events:
                        self.journal.append(run.id, run.seq, events, sync=sync)
                except Conflict:
                    continue
                apply(run, events)
                if not expired:
                    return

    def add(self, *events: ev.Event, sync: bool = True) -> None:
        """Appends facts that hold whatever else has happened."""
        self.commit(lambda run, now: events, sync=sync)
