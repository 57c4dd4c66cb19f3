"""`gather` and `.map`: waiting for many effects."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from nbflow.core import events as ev
from nbflow.core.errors import UsageError
from nbflow.effects.effect import Effect
from nbflow.effects.progress import Bar
from nbflow.engine.context import FlowFrame, Frame, flow_frame
from nbflow.engine.flow import Flow
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Lane
from nbflow.values.digest import digest

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")

WORKERS = 8
MAX_WORKERS = 1000

Submit = Callable[[FlowFrame, Lane, tuple[Any, ...], dict[str, Any]], Handle[T]]


def _precedence(member: Handle[Any]) -> tuple[bool, bool, float]:
    """A replay must raise the failure that flow code went past, or else the earliest."""
    if member.error is None:
        return True, True, math.inf
    return not member.went_past, member.cancelled, member.settled_at or math.inf


class Gathered(Handle[list[Any]]):
    """`fail_fast` raises the first failure at once. `settle` returns failures as values."""

    def __init__(
        self, flow: Flow, members: Sequence[Handle[Any]], *, fail_fast: bool, settle: bool
    ) -> None:
        ids = "\n".join(member.effect for member in members)
        super().__init__(flow, f"gather:{digest(ids)[:12]}")
        self._members, self._fail_fast, self._settle = members, fail_fast, settle
        self._failed: Handle[Any] | None = None
        self.left = len(members)
        if not members:
            self.settle(0, [])
        for member in sorted(members, key=_precedence):
            member.watch(self._heard)

    def _heard(self, member: Handle[Any]) -> None:
        self.left -= 1
        self.flow.unseen.pop(member, None)
        if self.settled_at is not None:
            return
        if member.error is not None and self._fail_fast:
            self._fail(member, member.settled_at or 0)
            self.discourage()
        elif not self.left:
            at = max(each.settled_at or 0 for each in self._members)
            failed = next((each for each in self._members if each.error is not None), None)
            self._fail(failed, at) if failed and not self._settle else self.settle(at)

    def _fail(self, member: Handle[Any], at: float) -> None:
        self._failed = member
        self.settle(at, error=member.error)

    def take(self, frame: Frame | None) -> list[Any]:
        if self.error is not None:
            return super().take(frame)
        self.flow.raised += [member for member in self._members if member.error is not None]
        return [m.take(frame) if m.error is None else m.error for m in self._members]

    @property
    def culprit(self) -> str:
        return self._failed.culprit if self._failed else self.effect

    @property
    def went_past(self) -> bool:
        return bool(self._failed and self._failed.went_past)

    @property
    def cancelled(self) -> bool:
        return any(member.cancelled for member in self._members)

    def passing(self, now: float) -> list[ev.Event]:
        failed = [self._failed] if self._fail_fast else self._members
        events = [e for m in failed if m and m.error is not None for e in m.passing(now)]
        return events + [event for member in self._given_up() for event in member.dropping(now)]

    def passed(self) -> None:
        if self._failed:
            self._failed.passed()
        for member in self._given_up():
            member.dropped()

    def _given_up(self) -> list[Handle[Any]]:
        others = (member for member in dict.fromkeys(self._members) if member is not self._failed)
        return list(others) if self._fail_fast else []

    def dropping(self, now: float) -> list[ev.Event]:
        return [e for member in dict.fromkeys(self._members) for e in member.dropping(now)]

    def dropped(self) -> None:
        for member in self._members:
            member.dropped()
        super().dropped()

    def discourage(self) -> None:
        for member in self._members:
            member.discourage()


def handles_in(what: str, given: tuple[Any, ...]) -> list[Handle[Any]]:
    found = list(given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given)
    for each in found:
        if not isinstance(each, Handle):
            raise UsageError(
                f"{what} takes handles, not a {type(each).__name__}. Get them with .submit(...)."
            )
    return found


@Effect
def gather(
    *handles: Handle[Any] | Iterable[Handle[Any]], settle: bool = False
) -> Handle[list[Any]]:
    """The results, in order. The first failure is raised at once and cancels the other steps.

    With `settle` it waits for all, and a failure's place holds its exception.
    """
    flow = flow_frame("nbflow.gather").flow
    return Gathered(flow, handles_in("gather", handles), fail_fast=not settle, settle=settle)


class Mapper(Generic[T]):
    """`.map`: one call for each item, `workers` at a time."""

    def __init__(
        self, name: str, submit: Submit[T], is_async: bool, *, apart: bool = False
    ) -> None:
        """Calls that stand `apart` go on when one of them fails."""
        self._name, self._submit, self._is_async, self._apart = name, submit, is_async, apart

    def __call__(
        self,
        *items: Iterable[Any],
        workers: int | None = None,
        settle: bool = False,
        executor: "Executor | None" = None,
        **fixed: Any,
    ) -> list[T]:
        return self.submit(
            *items, workers=workers, settle=settle, executor=executor, **fixed
        ).result()

    def submit(
        self,
        *items: Iterable[Any],
        workers: int | None = None,
        settle: bool = False,
        executor: "Executor | None" = None,
        **fixed: Any,
    ) -> Handle[list[T]]:
        frame = flow_frame(f'Mapping "{self._name}"')
        if not (workers is None or (type(workers) is int and 1 <= workers <= MAX_WORKERS)):
            raise UsageError(f"workers={workers!r} is not a number from 1 to {MAX_WORKERS}.")
        rows = list(zip(*items, strict=True))
        # Held until the whole batch is known, so that a bad item is refused before any has run.
        lane = self._lane(frame.flow, workers, executor)
        handles = [self._submit(frame, lane, row, fixed) for row in rows]
        gathered = Gathered(
            frame.flow, handles, fail_fast=not (settle or self._apart), settle=settle
        )
        lane.release()
        Bar(frame.flow, self._name, len(handles), gathered)
        return gathered

    def _lane(self, flow: Flow, workers: int | None, executor: "Executor | None") -> Lane:
        if executor is not None:
            raise UsageError(f'"{self._name}" is no step, so it takes no executor. Map a step.')
        return Lane(flow, workers or WORKERS, self._is_async, held=True)


class StepMapper(Mapper[T]):
    def _lane(self, flow: Flow, workers: int | None, executor: "Executor | None") -> Lane:
        if executor is None:
            return super()._lane(flow, workers, None)
        from nbflow.effects.remote.executors import lane_on

        return lane_on(executor, flow, self._name, workers, self._is_async)
