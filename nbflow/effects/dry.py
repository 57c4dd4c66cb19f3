"""Dry runs: what takes the place of a task that would touch the world."""

from collections.abc import Callable, Mapping
from typing import Any

from nbflow.core import actions
from nbflow.core.decide import Call
from nbflow.engine.context import FlowFrame
from nbflow.engine.handles import Handle
from nbflow.values.missing import SKIPPED, Missing, holds_skipped

NO_MOCK: Any = ...


def stand_in(
    function: Callable[..., Any], arguments: Mapping[str, Any], *, safe: bool, mock: Any
) -> Callable[..., Any] | None:
    """What to call in a dry run. None: skip the call."""
    if holds_skipped(arguments):
        return None
    if mock is not NO_MOCK and not safe:
        return mock if callable(mock) else lambda *args, **kwargs: mock
    return function if safe else None


def skip(frame: FlowFrame, effect: str) -> Handle[Any]:
    call = Call(effect, {})
    frame.ledger.commit(lambda run, now: actions.skip(run, call, now), sync=False)
    handle: Handle[Any] = Handle(frame.flow, effect)
    handle.settle(frame.ledger.now(), nothing(effect))
    return handle


def nothing(effect: str) -> Missing:
    return Missing("result", effect, SKIPPED)
