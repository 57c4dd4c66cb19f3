"""A workflow called from flow code: a run of its own, which its parent's passes drive.

Choosing the child's run is a task, so that a child is as safe from repeating as a step is.
Waiting for its end is a wait.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Raw

from nbflow.core import actions, identity, names
from nbflow.core import events as ev
from nbflow.core.decide import MAX_RETRIES, Call
from nbflow.core.errors import (
    ChildFailed,
    JournalError,
    Refused,
    Rejected,
    Suspended,
    UsageError,
    WaitCancelled,
)
from nbflow.core.state import Run, Task
from nbflow.effects import dry
from nbflow.effects.definition import Definition
from nbflow.effects.effect import identify
from nbflow.engine import endings, runs, tasks
from nbflow.engine.context import FlowFrame, Frame
from nbflow.engine.drivers import Driver
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Lane
from nbflow.engine.ledger import Ledger
from nbflow.engine.lifecycle import Left
from nbflow.engine.waits import WaitHandle
from nbflow.values.digest import digest
from nbflow.values.missing import holds_skipped

_FAILURES = {"failed": ChildFailed, "rejected": Rejected, "cancelled": WaitCancelled}


class _Launch:
    stamp = ""
    value = ""

    def __init__(self, definition: Definition, data: dict[str, Any]) -> None:
        self._definition = definition
        self.arguments: Mapping[str, Any] = data

    def prepare(self) -> None:
        pass

    async def attempt(self, frame: Frame) -> None:
        assert frame.task
        parent, definition = frame.ledger.run, self._definition
        created = ev.Created(
            at=frame.ledger.now(),
            workflow=definition.name,
            version=definition.version,
            key=identity.idempotency_key(parent, frame.task),
            key_inputs=dict(self.arguments),
            nonce="",
            by=parent.created.by,
            dry_run=parent.created.dry_run,
            tenant=parent.created.tenant,
            parent=parent.id,
        )
        self.value = runs.create(frame.ledger.journal, created, fresh=False).run.id

    def record(self, error: BaseException | None) -> Left:
        if error is not None:
            raise error
        return Left(record=Raw(json.dumps(self.value).encode()))

    def replay(self, task: Task) -> None:
        assert task.last.settled
        self.value = json.loads(bytes(task.last.settled.record))


class Child(WaitHandle[Any]):
    kind = "child"

    def __init__(
        self,
        frame: FlowFrame,
        effect: str,
        definition: Definition,
        inputs: dict[str, Any],
        lane: Lane,
    ) -> None:
        super().__init__(frame.flow, effect)
        self._definition, self._inputs, self._lane = definition, inputs, lane
        self.data = definition.as_json(inputs)
        self._loops = frame.branch.loops
        self._failure: ev.Failure | None = None
        self._launch: Handle[str] | None = None

    def follow(self, launch: Handle[str]) -> None:
        self._launch = launch
        launch.watch(self._launched)

    def _launched(self, launch: Handle[str]) -> None:
        if launch.error is not None:
            return self.settle(launch.settled_at or 0, error=launch.error)
        fields = {"title": f"Run {launch.value}", "child": launch.value}
        bound = {"run": launch.value, "inputs": digest(self.data)}
        self.request(bound, lambda run, now: fields | {"loops": self._loops})
        self.update()
        if self.wait.state == "waiting":
            self._lane.add(self._drive)

    async def _drive(self, driver: Driver) -> None:
        flow, journal = self.flow, self.flow.ledger.journal
        try:
            child = Ledger.open(journal, self.wait.requested.child or "")
            if not flow.stopping and self.wait.state == "waiting":
                with journal.lock(child.run.id, lambda holder: None):
                    await self._pass(child)
                self._report(child.run)
        except BaseException as fault:
            flow.fault(fault)

    async def _pass(self, child: Ledger) -> None:
        run, options = child.refresh(), self.flow.options
        opened = ev.Opened(at=child.now(), inputs=self.data, headless=True)
        same = run.opened and run.opened.inputs == self.data
        if run.cancelled or (same and _is_blocked(run) and not options.answers):
            return
        child.commit(lambda run, now: actions.opening(run, opened, now), sync=False)
        try:
            await self._definition.drive(child, self._inputs, options)
        except JournalError:
            raise
        except (Exception, Suspended):  # its run says what stopped it
            pass

    def _report(self, child: Run) -> None:
        status, ledger = child.status(False), self.flow.ledger
        if status == "completed" and child.completed:
            result = child.completed.result
            ledger.commit(lambda run, now: self._closing(now, state="completed", data=result))
        elif status in _FAILURES:
            # Open until flow code has gone past it, so that a repaired child can still finish.
            self._failure = ev.Failure(status, f"Child run {child.id}: {actions.trouble(child)}")
            self.settle(child.updated_at, error=_FAILURES[status](self._failure.message))

    def _closing(self, now: float, **how: Any) -> list[ev.Event]:
        return (
            [ev.Closed(at=now, request=self.wait.id, **how)] if self.wait.state == "waiting" else []
        )

    def finish(self) -> None:
        closed = self.wait.closed
        assert closed
        if closed.failure:
            return self.settle(
                closed.at, error=_FAILURES[closed.failure.type](closed.failure.message)
            )
        self.stamp = closed.data
        cut_short = closed.data == "null" and self.flow.ledger.run.created.dry_run
        self.settle(
            closed.at,
            dry.nothing(self.effect) if cut_short else self._definition.result_of(closed.data),
        )

    @property
    def cancelled(self) -> bool:
        return (
            super().cancelled
            if hasattr(self, "wait")
            else bool(self._launch and self._launch.cancelled)
        )

    @property
    def went_past(self) -> bool:
        return hasattr(self, "wait") and self.wait.state == "failed"

    def passing(self, now: float) -> list[ev.Event]:
        return self._closing(now, state="failed", failure=self._failure) if self._failure else []

    def dropping(self, now: float) -> list[ev.Event]:
        if hasattr(self, "wait"):
            return super().dropping(now)
        return self._launch.dropping(now) if self._launch else []

    def dropped(self) -> None:
        if self._launch:
            self._launch.dropped()
        if hasattr(self, "wait") and self.cancelled:
            with suppress(Refused):  # it has completed meanwhile
                endings.cancel(
                    Ledger.open(self.flow.ledger.journal, self.wait.requested.child or "")
                )
        super().dropped()


def _is_blocked(run: Run) -> bool:
    """Whether a pass would be in vain. A run's own state does not tell how its children stand."""
    has_children = any(wait.requested.child for wait in run.pending.values())
    return run.status(driven=False) == "waiting" and not (run.ready or has_children)


def submit_child(
    definition: Definition,
    frame: FlowFrame,
    lane: Lane,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Handle[Any]:
    name = definition.name
    if frame.ledger.run.created.dry_run and holds_skipped([args, kwargs]):
        return dry.skip(frame, identify(frame, name, None, "0"))
    inputs = definition.inputs(args, kwargs)
    data = definition.as_json(inputs)
    keys = [data[each] for each in definition.key]
    key = keys[0] if len(keys) == 1 else keys or None
    effect = identify(frame, name, key, digest(data)[:12])
    if frame.flow.options.delegate:
        raise UsageError(f'A host cannot run the child workflow "{name}". Call its steps instead.')
    if isinstance(earlier := frame.flow.keyed.get(effect), Child):
        if earlier.data != data:
            raise tasks.key_reused(effect)
        return earlier
    child = Child(frame, effect, definition, inputs, lane)
    call = Call(effect, {"its version": definition.version}, kind="launch", retries=MAX_RETRIES)
    child.follow(tasks.submit(frame.flow, call, _Launch(definition, data), None))
    if names.is_keyed(effect):
        frame.flow.keyed[effect] = child
    return child
