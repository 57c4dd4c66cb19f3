"""Run, replay or ask: the one decision behind every task.

    the journal says          pure task     any other task
    nothing                   run           run
    done, same fingerprint    replay        replay
    done, other fingerprint   run           ask
    failed                    run           run if it declares retries, else ask
    outcome unknown           run           run if a retry is left, else ask

A model's answer is paid for even if it is useless, so those retries do not start afresh.

A person's Redo allows one more attempt whatever the table says. Decisions are made under the
run's lock, so an attempt that the journal shows as open has lost its process.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from nbflow.core import events as ev
from nbflow.core.files import FileClash
from nbflow.core.names import ARGUMENT
from nbflow.core.state import Run, Task
from nbflow.core.words import listed, when

MAX_RETRIES = 1000


class Call(Struct, frozen=True):
    """A task as the code declares it now."""

    effect: str
    fingerprint: ev.Fingerprint
    kind: str = "step"
    pure: bool = False
    retries: int = 0
    timeout: float | None = None
    code: str = ""
    condition: ev.Fingerprint = {}
    ignore: list[str] = []
    backoff: float = 0.25
    loops: str = ""
    resource: str = ""  # what the policy is asked about, if not its name

    def renamed(self, effect: str) -> "Call":
        return replace(self, effect=effect)

    def pause_before(self, retry: int) -> float:
        return min(self.backoff * 2.0 ** min(retry - 1, 20), max(self.backoff, 60))


class Execute(Struct, frozen=True):
    retry: int = 0
    why: str = ""  # for a task that has run before


class Replay(Struct, frozen=True):
    task: Task


Verdict = Execute | Replay | ev.Stopped


def decide(run: Run, call: Call, now: float) -> Verdict:
    task = run.tasks.get(call.effect)
    if task is None or task.state == "skipped" or not task.attempts:
        return Execute()
    if task.redo:
        return Execute(why="you asked for it")
    if task.state == "completed":
        return compare(run, task, call, now)
    if task.state in ("failed", "cancelled"):
        if _paid_in_vain(task, call):
            used = task.last.started.retry
            return Execute(used + 1) if used < call.retries else failed(run, call, now)
        if call.pure or call.retries:
            return Execute(why="it failed before")
        return failed(run, call, now)
    used = task.last.started.retry
    if call.pure or used < call.retries:
        return Execute(0 if call.pure else used + 1, "its last attempt did not finish")
    return unknown(run, call, now)


def _paid_in_vain(task: Task, call: Call) -> bool:
    settled = task.last.settled
    same = call.kind == "model" and task.fingerprint == call.fingerprint
    return bool(same and settled and any(each.model for each in settled.exchanges or ()))


def compare(run: Run, task: Task, call: Call, now: float) -> Verdict:
    if task.fingerprint is None or task.fingerprint == call.fingerprint:
        return Replay(task)
    recorded = {label: d for label, d in task.fingerprint.items() if label not in call.ignore}
    if not (changed := differences(recorded, call.fingerprint)):
        return Replay(task)
    if call.pure:
        return Execute(why=f"{changed} changed")
    ended = task.last.settled or task.last.started
    message = f"finished on {when(ended.at)}, but {changed} changed since."
    return stop(run, call, now, "changed", message)


def journaled_condition(run: Run, call: Call) -> bool | None:
    """What the call's `--if` said before, unless its code or what it reads has changed."""
    task = run.tasks.get(call.effect)
    if task and task.state == "skipped":
        return False if task.fingerprint == call.condition and not task.redo else None
    if task and task.attempts and task.last.started.condition == call.condition:
        return True
    return None


def differences(before: ev.Fingerprint, after: ev.Fingerprint) -> str:
    """Names what differs. Values never appear."""
    labels = [label for label in before | after if before.get(label) != after.get(label)]
    if ev.CODE in labels:
        # New code reads other variables. That they come and go is no change of theirs.
        labels = [label for label in labels if label in before and label in after]
    return listed(map(_spoken, labels))


def _spoken(label: str) -> str:
    if label == ev.CODE:
        return "its code"
    return label if label.startswith(("its ", "the ")) else f'"{label.removeprefix(ARGUMENT)}"'


def failed(run: Run, call: Call, now: float) -> ev.Stopped:
    settled = run.tasks[call.effect].last.settled
    assert settled and settled.failure
    failure = settled.failure
    message = f"failed on {when(settled.at)} with {failure.type}: {failure.message}"
    return stop(run, call, now, "failed", message, failure=failure)


def unknown(run: Run, call: Call, now: float) -> ev.Stopped:
    return stop(run, call, now, "unknown", doubt(run.tasks[call.effect]))


def unavailable(run: Run, call: Call, now: float, why: str) -> Execute | ev.Stopped:
    """For a finished task whose record cannot be loaded."""
    if call.pure:
        return Execute(why=f"its record could not be loaded: {why.rstrip('.')}")
    return stop(run, call, now, "unavailable", f"has run, but cannot be replayed. {why}")


def after_error(run: Run, call: Call, now: float) -> ev.Stopped | None:
    """How the run stops when a task's last attempt did not complete, if it needs a person."""
    task = run.tasks[call.effect]
    if task.in_doubt and isinstance(verdict := decide(run, call, now), ev.Stopped):
        return verdict
    return None if task.state == "unknown" else failed(run, call, now)


def doubt(task: Task) -> str:
    failure = task.last.settled and task.last.settled.failure
    if failure and failure.type == FileClash.__name__:
        return failure.message
    how = {"timed_out": "timed out", "unknown": "was interrupted"}.get(task.state, "was cut off")
    return (
        f"began on {when(task.last.started.at)} and {how}, so its outcome is unknown. "
        "Check whether it took effect."
    )


def stop(
    run: Run,
    call: Call,
    now: float,
    reason: ev.Reason,
    predicate: str,
    *,
    others: Sequence[str] = (),
    failure: ev.Failure | None = None,
) -> ev.Stopped:
    # Keep accepts exactly the change that was shown. After a failure the code is about to be
    # fixed, so there it accepts whatever comes next.
    shown = None if reason in ("failed", "unknown") else call.fingerprint
    return ev.Stopped(
        at=now,
        reason=reason,
        message=f"{subject(run, call.effect)} {predicate}",
        effect=call.effect,
        fingerprint=shown,
        code=call.code if shown else "",
        others=list(others),
        failure=failure,
    )


def subject(run: Run, effect: str) -> str:
    return f'Step "{effect}" of run {run.id}'
