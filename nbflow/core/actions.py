"""What may be done to a run. Each function checks the state and returns the events to append."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from nbflow.core import events as ev
from nbflow.core.decide import Call, journaled_condition
from nbflow.core.errors import Refused, UsageError
from nbflow.core.state import Run, Task, Wait
from nbflow.core.words import quoted, when

MAX_COMMENT = 10_000
ENDED = ("completed", "rejected", "cancelled")


def overdue(run: Run, now: float) -> list[ev.Event]:
    """Settles the deadlines that have passed. This comes before anything else is appended."""
    return [
        ev.Closed(at=wait.requested.deadline, request=wait.id, state="timed_out")
        for wait in run.pending.values()
        if wait.requested.deadline is not None and wait.requested.deadline <= now
    ]


def cancellation(run: Run, event: ev.Cancelled) -> str:
    if run.merged_into:
        return f"Run {run.id} gave way to run {run.merged_into}. Run All goes on with that one."
    return (
        f"Run {run.id} was cancelled by {event.by} on {when(event.at)}. Only a new run can go on."
    )


def require_live(run: Run) -> None:
    if run.cancelled:
        raise Refused(cancellation(run, run.cancelled))


def outcome(wait: Wait) -> str:
    """How a wait ended, as the rest of a sentence."""
    if wait.state == "void":
        return "is void: what it showed has changed, or it was asked again"
    if answer := wait.answer:
        return f"was {wait.state} by {answer.by} on {when(answer.at)}"
    verb = {"timed_out": "expired", "skipped": "was skipped"}.get(wait.state, "was cancelled")
    return f"{verb} on {when(wait.ended_at or 0)}"


def answer(run: Run, answered: ev.Answered) -> list[ev.Event]:
    wait = run.requests.get(answered.request)
    if wait is None:
        raise UsageError(
            f'Run {run.id} has no request "{answered.request}". "nbflow inbox" lists the open ones.'
        )
    require_live(run)
    if wait.state != "waiting":
        newer = run.waits[wait.name]
        hint = f" The open request is {newer.id}." if newer.state == "waiting" else ""
        raise Refused(f"Request {wait.id} {outcome(wait)}. Your answer was not recorded.{hint}")
    if len(answered.comment) > MAX_COMMENT:
        raise UsageError(f"The comment is over {MAX_COMMENT:,} characters. Shorten it.")
    return [answered]


def _require_known(run: Run, name: str) -> None:
    require_live(run)
    asked = [run.stop.effect] if run.stop and run.stop.effect else []
    known = list(dict.fromkeys([*run.tasks, *run.gates, *asked]))
    if name not in known:
        has = f"It has {quoted(known)}." if known else "It has none yet."
        raise UsageError(f'Run {run.id} has no step or approval "{name}". {has}')


def redo(run: Run, name: str, by: str, now: float) -> list[ev.Event]:
    _require_known(run, name)
    if run.stop and run.stop.effect == name and run.stop.reason == "tampered":
        raise Refused(f'Step "{name}" is held by approval "{run.stop.other}". Redo that instead.')
    return [ev.Redo(at=now, effect=name, by=by)]


def keep(run: Run, name: str, by: str, now: float) -> list[ev.Event]:
    _require_known(run, name)
    reason = run.stop.reason if run.stop and run.stop.effect == name else None
    task = run.tasks.get(name)
    if reason not in ("renamed", "drift"):
        if name in run.gates:
            raise Refused(f'"{name}" is an approval, and only an answer settles it.')
        if not (task and task.attempts) or task.state == "skipped":
            raise Refused(
                f'Step "{name}" of run {run.id} has not run, so there is nothing to keep.'
            )
        if task.state == "completed" and reason not in ("changed", "unavailable"):
            raise Refused(
                f'Step "{name}" of run {run.id} is done, and no change to it has been shown. '
                "Run the notebook first."
            )
    return [ev.Keep(at=now, effect=name, by=by)]


def cancel(run: Run, name: str | None, by: str, now: float) -> list[ev.Event]:
    if name is None:
        if run.status(driven=False) == "completed":
            raise Refused(f"Run {run.id} has completed, so there is nothing to cancel.")
        return [] if run.cancelled else [ev.Cancelled(at=now, by=by)]
    require_live(run)
    wait = run.waits.get(name)
    if wait is None or wait.state != "waiting":
        waiting = quoted(w.name for w in run.pending.values()) or "nothing"
        raise Refused(f'Run {run.id} is not waiting for "{name}". It waits for {waiting}.')
    return [ev.Closed(at=now, request=wait.id, state="cancelled", by=by)]


def fork(run: Run, name: str | None, by: str, now: float) -> list[ev.Event]:
    """The first events of a new run of this key, which reuses the steps before the named one.

    No decision is carried over: an approval belongs to the run that it was given to.
    """
    created = replace(run.created, at=now, by=by, drifted_from=None, forked_from=name and run.id)
    events: list[ev.Event] = [created, *([run.opened] if run.opened else [])]
    if name is None:
        return events
    if name not in run.order:
        raise UsageError(
            f'Run {run.id} has not reached a step or approval "{name}". It has {quoted(run.order)}.'
        )
    for task in filter(None, map(run.tasks.get, takewhile(name.__ne__, run.order))):
        if task.attempts and task.state != "skipped":
            # An unfinished step comes along too, or the fork would repeat it unasked.
            events += _copy(task, now)
    return events


def _copy(task: Task, now: float) -> Iterator[ev.Event]:
    yield replace(task.last.started, effect=task.id)
    if task.last.settled:
        yield replace(task.last.settled, effect=task.id)
    if task.kept:
        yield replace(task.kept, at=now, effect=task.id)
    if task.fingerprint != task.last.started.fingerprint or task.kept:
        yield ev.Cleared(at=now, effect=task.id, fingerprint=task.fingerprint)


def prune(run: Run, by: str, now: float) -> list[ev.Event]:
    if (status := run.status(driven=False)) not in ENDED:
        raise Refused(f'Run {run.id} needs its values: its status is "{status}". Cancel it first.')
    return [ev.Pruned(at=now, by=by)]


def complete(run: Run, result: str, digest: str, now: float) -> list[ev.Event]:
    require_live(run)
    if run.completed and run.completed.digest == digest and not run.stop:
        return []
    return [ev.Completed(at=now, result=result, digest=digest)]


def met(run: Run, call: Call, now: float) -> list[ev.Event]:
    """What a replay of this task settles, which is usually nothing."""
    task = run.tasks[call.effect]
    if task.fingerprint is None:
        return [ev.Cleared(at=now, effect=task.id, fingerprint=call.fingerprint)]
    if task.dismissed or (run.stop and run.stop.effect == task.id):
        return [ev.Cleared(at=now, effect=task.id)]
    return []


def skip(run: Run, call: Call, now: float) -> list[ev.Event]:
    if journaled_condition(run, call) is False:
        return met(run, call, now)
    return [ev.Skipped(at=now, effect=call.effect, condition=call.condition)]


def fail(run: Run, failure: ev.Failure, now: float) -> list[ev.Event]:
    """A failure outside any step. It takes no result away."""
    message = f"Run {run.id} failed with {failure.type}: {failure.message}"
    stop = ev.Stopped(at=now, reason="failed", message=message, failure=failure)
    return [] if run.completed else flag(run, stop)


def flag(run: Run, stop: ev.Stopped) -> list[ev.Event]:
    """Records a stop, unless the run already shows it."""
    same = run.stop and (run.stop.message, run.stop.fingerprint) == (stop.message, stop.fingerprint)
    return [] if same or run.cancelled else [stop]
