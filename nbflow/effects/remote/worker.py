"""One attempt, as a worker executes it."""

import asyncio
import inspect
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from nbflow.core.errors import UsageError
from nbflow.effects.remote import thrown
from nbflow.effects.remote.desks import Line
from nbflow.effects.remote.outpost import ask, frame_of
from nbflow.effects.remote.parcels import Parcel, Table
from nbflow.engine.context import current, enter_cell
from nbflow.engine.drivers import Async, Driver, Sync, finish
from nbflow.engine.failures import unwrap
from nbflow.values.digest import digest


class Order(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    mutable: dict[str, Any]  # the arguments that it might change in place
    timeout: float | None
    is_async: bool


class Report(NamedTuple):
    value: bytes
    error: thrown.Thrown | None
    changed: dict[str, bytes]
    delta: dict[str, str]
    saw_cancellation: bool


def nbflow_step(parcel: Parcel, line: Line) -> Report | str:
    """Named for an engine's dashboard. Text says why the step was not begun."""
    if parcel.sender[0] != os.getpid():
        enter_cell(None)  # a forked worker must not write to the journal that it inherited
    table = Table()
    try:
        order: Order = table.receive(parcel)
        before = {name: digest(value) for name, value in order.mutable.items()}
    except Exception as trouble:
        return (
            f"a worker cannot load it ({trouble!r}). Give the workers the same Python and packages"
        )
    if (leave := ask(line, "begin")) is None:
        return "its worker got no answer from this process. For other machines, use Dask"
    frame = frame_of(leave, line, table)
    value, error, token = b"", None, current.set(frame)
    try:
        result = asyncio.run(_call(order, Async())) if order.is_async else finish(_call(order))
        value = _sendable(result, table, leave.task.id)
    except BaseException as raised:
        error = thrown.pack(unwrap(raised), table)
    finally:
        current.reset(token)
    changed = {}
    for name, argument in order.mutable.items():
        with suppress(Exception):  # then it is no data that could be replayed
            if digest(argument) != before[name]:
                changed[name] = table.dumps(argument)
    return Report(value, error, changed, frame.delta, frame.saw_cancellation)


async def _call(order: Order, driver: Driver | None = None) -> Any:
    limit = (driver or Sync()).limit
    async with nullcontext() if order.timeout is None else limit(order.timeout):
        value = order.function(*order.args, **order.kwargs)
        return await value if inspect.iscoroutine(value) else value


def _sendable(result: Any, table: Table, step: str) -> bytes:
    try:
        return table.dumps(result)
    except Exception as trouble:
        raise undelivered(step, trouble) from None


def undelivered(step: str, trouble: Exception) -> UsageError:
    """A `UsageError`, so that no retry repeats a step that has done its work."""
    return UsageError(
        f'Step "{step}" ran, but its result cannot be brought back from the worker: {trouble}. '
        "Return plain data."
    )
