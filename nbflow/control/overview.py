"""All that the run panel shows. Effects come a page at a time, since a run may have very many."""

from collections import Counter

from nbflow.control import reports, transcript
from nbflow.control.models import Model, Report, RunInfo
from nbflow.core import events as ev
from nbflow.core import names, rows
from nbflow.core.state import Run, Task, Wait
from nbflow.engine import clock
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal


class Stretch(Model):
    """One attempt at a task, or one request of a wait."""

    state: str
    began: float
    ended: float | None
    note: str  # the error, or the title and the comment
    traceback: str = ""


class Entry(Model):
    effect: str
    label: str
    kind: str
    state: str
    loops: str
    stretches: list[Stretch]
    said: list[tuple[str, str]]  # to and by a model or a tool, by role


class Timeline(Model):
    entries: list[Entry]
    total: int  # of the effects that match


class Summary(Model):
    info: RunInfo
    report: Report
    by: str
    counts: dict[str, int]  # of effects, by state
    log: list[tuple[float, str]]
    state: dict[str, str]  # as JSON
    files: dict[str, str]  # where each stands


class Inspector:
    """Reads a run once, and after that only what is new."""

    def __init__(self, journal: Journal, run_id: str) -> None:
        self.journal, self.run_id = journal, run_id
        self._ledger = Ledger.open(journal, run_id)
        self._log: list[tuple[float, str]] = []
        self._read = 0
        self._driven = False

    def summary(self) -> Summary:
        run = self._ledger.refresh()
        self._driven = self.journal.holder(run.id) is not None
        if run.logged:
            events = self.journal.read(run.id, self._read)
            self._log += [(e.at, e.message) for e in events if isinstance(e, ev.Logged)]
            self._read += len(events)
        return Summary(
            info=reports.info(rows.run_row(run, self._driven)),
            report=reports.report(self._ledger, self._driven),
            by=run.created.by,
            counts=Counter(self._state_of(each) for _, each in _effects(run)),
            log=self._log,
            state=_state(run),
            files=_files(run),
        )

    def timeline(self, text: str = "", *, offset: int = 0, limit: int) -> Timeline:
        """`text` is looked for in each effect's id and state."""
        found, wanted = _effects(self._ledger.run), text.casefold()
        if wanted:
            found = [(n, e) for n, e in found if wanted in f"{n} {self._state_of(e)}".casefold()]
        entries = [self._entry(*each) for each in found[offset : offset + limit]]
        return Timeline(entries=entries, total=len(found))

    def _state_of(self, effect: Task | Wait) -> str:
        return "unknown" if effect.state == "running" and not self._driven else effect.state

    def _entry(self, name: str, effect: Task | Wait) -> Entry:
        first: ev.Requested | ev.Started | None
        if isinstance(effect, Wait):
            first, requests = effect.requested, self._ledger.run.requests.values()
            stretches = [_request(wait) for wait in requests if wait.name == name]
        else:
            first = effect.attempts[0].started if effect.attempts else None
            stretches = _attempts(effect, self._state_of(effect))
        return Entry(
            effect=name,
            label=names.label(name),
            kind=first.kind if first else "step",
            state=self._state_of(effect),
            loops=first.loops if first else "",
            stretches=stretches,
            said=transcript.of_task(effect) if isinstance(effect, Task) else [],
        )


def _effects(run: Run) -> list[tuple[str, Task | Wait]]:
    return [(n, each) for n in run.order if (each := run.waits.get(n) or run.tasks.get(n))]


def _request(wait: Wait) -> Stretch:
    answers = [f"{a.by}: {a.action}" + f" “{a.comment}”" * bool(a.comment) for a in wait.answers]
    return Stretch(
        state=wait.state,
        began=wait.requested.at,
        ended=wait.ended_at or clock.now(),
        note="\n".join([wait.requested.title, *answers]),
    )


def _attempts(task: Task, state: str) -> list[Stretch]:
    found = []
    for attempt in task.attempts:
        settled, live = attempt.settled, attempt is task.last and state == "running"
        failure = settled.failure if settled else None
        stretch = Stretch(
            state=settled.ending if settled else "running" if live else "unknown",
            began=attempt.started.at,
            ended=settled.at if settled else clock.now() if live else None,
            note=f"{failure.type}: {failure.message}" if failure else "",
            traceback=failure.traceback if failure else "",
        )
        found.append(stretch)
    return found


def _state(run: Run) -> dict[str, str]:
    done = (task.last for task in run.tasks.values() if task.state == "completed" and task.attempts)
    deltas = {last.seq: last.settled.delta for last in done if last.settled and last.settled.delta}
    return {key: text for seq in sorted(deltas) for key, text in deltas[seq].items()}


def _files(run: Run) -> dict[str, str]:
    book = run.files
    versions = [each.wrote for each in book.steps.values()] + [p.files for p in book.promotions]
    written = {name: key for each in versions for name, key in each.items()}
    return {
        name: ("deleted, " if key is None else "")
        + ("promoted" if book.promoted.get(name, "") == key else "in the run's copy")
        for name, key in sorted(written.items())
    }
