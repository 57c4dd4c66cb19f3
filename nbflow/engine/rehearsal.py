"""`--replay-only`: a journal that keeps nothing, and refuses whatever would execute."""

from collections.abc import Sequence
from typing import Any, cast

from nbflow.core import events as ev
from nbflow.core import names
from nbflow.core.decide import differences
from nbflow.core.errors import Diverged
from nbflow.core.fold import fold
from nbflow.core.state import Run
from nbflow.journal import Journal


class _Rehearsal:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._events: dict[str, list[ev.Event]] = {}  # as first read, and then as rehearsed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._journal, name)

    def read(self, run: str, after: int = 0) -> list[ev.Event]:
        if run not in self._events:
            self._events[run] = self._journal.read(run)
        return self._events[run][after:]

    def append(self, run: str, expected: int, events: Sequence[ev.Event], **how: bool) -> None:
        for event in events:
            if not expected:
                raise Diverged("There is no run of these inputs to replay. Name one with --run.")
            telling = isinstance(event, ev.Started | ev.Requested | ev.Completed | ev.Promoting)
            if telling and (why := _divergence(fold(run, self.read(run)), event)):
                raise Diverged(f"Run {run} does not replay: {why}.")
        self._events[run] += events


def rehearsal(journal: Journal) -> Journal:
    return cast(Journal, _Rehearsal(journal))


def refuse_promotion(journal: Journal, run: str) -> None:
    """One that is pending needs no new event before it writes, so `append` comes too late."""
    if isinstance(journal, _Rehearsal):
        raise Diverged(f"Run {run} does not replay: it would promote files.")


def _divergence(run: Run, event: ev.Event) -> str | None:
    if isinstance(event, ev.Started):
        task = run.tasks.get(event.effect)
        changed = (
            differences(task.fingerprint, event.fingerprint) if task and task.fingerprint else ""
        )
        return f'"{names.label(event.effect)}" would execute' + (
            f", as {changed} changed" if changed else ""
        )
    if isinstance(event, ev.Requested):
        return f'"{names.label(event.effect)}" would be asked' + (
            f", as {event.why}" if event.why else ""
        )
    if isinstance(event, ev.Completed):
        same = run.completed and run.completed.digest == event.digest
        return None if same or not run.completed else "its result would differ"
    return "it would promote files"
