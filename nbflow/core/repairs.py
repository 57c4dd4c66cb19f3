"""What Run again and Keep do to a run's state. Part of the fold."""

from msgspec.structs import replace

from nbflow.core import events as ev
from nbflow.core import names
from nbflow.core.files import FILES
from nbflow.core.state import Run, Task


def _question(run: Run, effect: str) -> ev.Stopped | None:
    """The stop that a Redo or Keep of this effect answers."""
    stop = run.stop
    if stop and (
        stop.effect in (None, effect) or (stop.reason == "tampered" and effect in stop.others)
    ):
        run.stop = None
    run.nudged = True
    return stop if stop and stop.effect == effect else None


def redo(run: Run, event: ev.Redo) -> None:
    stop = _question(run, event.effect)
    if stop and stop.effect == FILES:
        return run.files.answer(stop.fingerprint or {}, overwrite=True)
    run.completed = None
    wait = run.waits.get(event.effect)
    if stop and stop.reason == "drift":
        run.drifted_from = None
    elif wait and wait.requested.kind != "child":
        run.end(wait, "void", event.at)
    else:
        for other in stop.others if stop and stop.reason in ("renamed", "arguments") else ():
            run.tasks[other].dismissed = True
        run.task(event.effect).redo = True


def keep(run: Run, event: ev.Keep) -> None:
    stop = _question(run, event.effect)
    if stop and stop.effect == FILES:
        return run.files.answer(stop.fingerprint or {}, overwrite=False)
    if stop and stop.reason == "drift":
        run.merged_into = stop.others[0]
        run.cancelled = ev.Cancelled(at=event.at, by=event.by)
        run.retire(event.at)
        return
    found = stop.fingerprint if stop else None
    if stop and stop.reason == "arguments":
        # With no fingerprint it stands for the next new call, whose arguments may differ again.
        _adopt(run, run.tasks[stop.others[0]], event.effect, event).fingerprint = None
    elif stop and stop.reason == "renamed":
        group = names.group(event.effect)
        olds = [run.tasks[other] for other in stop.others]
        copies = [_adopt(run, old, names.regrouped(old.id, group), event) for old in olds]
        _accept_code(copies, copies[0].fingerprint, found)
    else:
        task = run.task(event.effect)
        calls = [t for t in run.tasks.values() if names.group(t.id) == names.group(task.id)]
        _accept_code(calls, task.fingerprint, found)
        task.fingerprint, task.kept, task.redo = found, event, False
        if not task.caught:
            run.move(task, "completed")


def _adopt(run: Run, old: Task, effect: str, event: ev.Keep) -> Task:
    """A copy: should the old name turn up after all, it must still replay."""
    kept = event if old.state == "completed" else None
    task = replace(old, id=effect, attempts=old.attempts[:], kept=kept, dismissed=False)
    old.dismissed = True
    run.tasks[effect] = task
    if task.files:
        run.files.settle(effect, task.files)
    run.order[effect] = run.order[old.id]
    run.move(task, old.state)
    return task


def _accept_code(
    calls: list[Task], before: ev.Fingerprint | None, found: ev.Fingerprint | None
) -> None:
    """Accepts the change that was shown for every call of the same code, but not its arguments."""
    if before is None or found is None:
        return
    was, now = _code(before), _code(found)
    for task in calls:
        if task.fingerprint and _code(task.fingerprint) == was:
            task.fingerprint = now | {k: d for k, d in task.fingerprint.items() if k not in was}


def _code(fingerprint: ev.Fingerprint) -> ev.Fingerprint:
    return {k: d for k, d in fingerprint.items() if not k.startswith(names.ARGUMENT)}
