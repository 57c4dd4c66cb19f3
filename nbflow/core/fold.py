"""State as a pure function of events.

The fold never refuses an event: whoever appends has checked it against the state, and the
conditional append ensures that the state was current.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from nbflow.core import events as ev
from nbflow.core.state import Attempt, Run, Task, TaskState, Wait, WaitState


def fold(run_id: str, events: Sequence[ev.Event]) -> Run:
    created = events[0]
    assert isinstance(created, ev.Created)
    run = Run(run_id, created, updated_at=created.at, drifted_from=created.drifted_from)
    apply(run, events[1:])
    return run


def apply(run: Run, events: Sequence[ev.Event]) -> None:
    for event in events:
        _TRANSITIONS[type(event)](run, event)
    if events:
        run.seq += len(events)
        run.updated_at = events[-1].at


def result_digest(task: Task) -> str:
    """Stands for the variables that a step left."""
    return hashlib.sha256(repr(sorted(task.values.items())).encode()).hexdigest()[:32]


def _task(run: Run, effect: str) -> Task:
    task = run.tasks.get(effect)
    if task is None:
        task = run.tasks[effect] = Task(effect)
        run.order[effect] = None
    return task


def _move(run: Run, task: Task, state: TaskState) -> None:
    task.state = state
    if task.in_doubt:
        run.doubts[task.id] = task
        return
    run.doubts.pop(task.id, None)
    if state in ("completed", "skipped"):
        # At once, so that nobody can answer a request whose evidence is out of date.
        for gate in run.gates.values():
            shown = gate.requested.after.get(task.id)
            if shown is not None and shown != result_digest(task):
                _end(run, gate, "void", run.updated_at)


def _end(run: Run, wait: Wait, state: WaitState, at: float) -> None:
    wait.state = state
    if run.pending.pop(wait.id, None):
        wait.ended_at = at


def _reopen(run: Run, effect: str) -> None:
    run.completed = None
    if run.stop and run.stop.effect in (None, effect):
        run.stop = None


def _opened(run: Run, event: ev.Opened) -> None:
    run.opened = event


def _started(run: Run, event: ev.Started) -> None:
    _reopen(run, event.effect)
    task = _task(run, event.effect)
    if task.state == "completed":
        task.generation += 1
    task.attempts.append(Attempt(event))
    task.fingerprint = event.fingerprint
    task.redo = task.dismissed = False
    task.kept = None
    _move(run, task, "running")


def _settled(run: Run, event: ev.Settled) -> None:
    task = run.tasks[event.effect]
    task.last.settled = event
    _hold(run, event.blobs)
    _move(run, task, event.ending)


def _hold(run: Run, blobs: dict[str, list[str]]) -> None:
    for keys in blobs.values():
        run.pruned.difference_update(keys)


def _skipped(run: Run, event: ev.Skipped) -> None:
    _reopen(run, event.effect)
    task = _task(run, event.effect)
    if task.state == "completed":
        task.generation += 1
    task.fingerprint, task.redo = event.condition, False
    _move(run, task, "skipped")


def _requested(run: Run, event: ev.Requested) -> None:
    _reopen(run, event.effect)
    if earlier := run.waits.get(event.effect):
        _end(run, earlier, "void", event.at)
    if event.replaces:
        _end(run, run.gates.pop(event.replaces), "void", event.at)
    wait = Wait(event)
    run.order[event.effect] = None
    run.waits[event.effect] = run.requests[event.request] = run.pending[event.request] = wait
    if event.gate:
        run.gates[event.effect] = wait
    _hold(run, event.blobs)


def _answered(run: Run, event: ev.Answered) -> None:
    wait = run.requests[event.request]
    wait.answer = event
    _end(run, wait, "approved" if event.action == "approve" else "rejected", event.at)


def _closed(run: Run, event: ev.Closed) -> None:
    _end(run, run.requests[event.request], event.state, event.at)


def _stopped(run: Run, event: ev.Stopped) -> None:
    run.stop = event


def _cleared(run: Run, event: ev.Cleared) -> None:
    if run.stop and event.effect in (None, run.stop.effect):
        run.stop = None
    if event.effect is not None and (task := run.tasks.get(event.effect)):
        task.dismissed = False
        task.fingerprint = event.fingerprint or task.fingerprint


def _question(run: Run, effect: str) -> ev.Stopped | None:
    """The stop that a Redo or Keep of this effect answers."""
    return run.stop if run.stop and run.stop.effect == effect else None


def _redo(run: Run, event: ev.Redo) -> None:
    stop = _question(run, event.effect)
    _reopen(run, event.effect)
    if stop and stop.reason == "drift":
        run.drifted_from = None
    elif gate := run.gates.get(event.effect):
        _end(run, gate, "void", event.at)
        run.stop = None if run.stop and run.stop.other == event.effect else run.stop
    else:
        if stop and stop.reason == "renamed" and stop.other:
            run.tasks[stop.other].dismissed = True
        _task(run, event.effect).redo = True


def _keep(run: Run, event: ev.Keep) -> None:
    stop = _question(run, event.effect)
    if stop:
        run.stop = None
    if stop and stop.reason == "drift":
        run.merged_into = stop.other
        _cancelled(run, ev.Cancelled(at=event.at, by=event.by))
        return
    task = _task(run, event.effect)
    if stop and stop.reason == "renamed" and stop.other:
        # A copy: should the old name turn up after all, it must still replay.
        old = run.tasks[stop.other]
        old.dismissed = True
        run.order = {task.id if name == old.id else name: None for name in run.order} | run.order
        task.attempts, task.generation = [old.last], old.generation
        if old.state != "completed":  # whether it took effect is the next question
            _move(run, task, old.state)
            return
    task.fingerprint = stop.fingerprint if stop else None
    task.kept, task.redo = event, False
    _move(run, task, "completed")


def _retire(run: Run, at: float) -> None:
    for wait in list(run.pending.values()):
        _end(run, wait, "cancelled", at)


def _completed(run: Run, event: ev.Completed) -> None:
    run.stop, run.completed = None, event
    _retire(run, event.at)


def _cancelled(run: Run, event: ev.Cancelled) -> None:
    run.cancelled = event
    _retire(run, event.at)


def _pruned(run: Run, event: ev.Pruned) -> None:
    run.pruned.update(run.blobs())


_TRANSITIONS: dict[type[ev.Event], Callable[[Run, Any], None]] = {
    ev.Opened: _opened,
    ev.Started: _started,
    ev.Settled: _settled,
    ev.Skipped: _skipped,
    ev.Requested: _requested,
    ev.Answered: _answered,
    ev.Closed: _closed,
    ev.Stopped: _stopped,
    ev.Cleared: _cleared,
    ev.Redo: _redo,
    ev.Keep: _keep,
    ev.Completed: _completed,
    ev.Cancelled: _cancelled,
    ev.Pruned: _pruned,
}
