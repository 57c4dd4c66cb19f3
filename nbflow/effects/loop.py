"""`loop`: a bounded loop whose effects are marked with their iteration."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from nbflow.core.errors import UsageError
from nbflow.engine.context import flow_frame
from nbflow.engine.drivers import finish


@dataclass(frozen=True)
class Looped:
    outputs: list[Any]
    reason: Literal["exhausted", "until", "max_iterations"]

    @property
    def output(self) -> Any:
        """The last output, or None if there was none."""
        return self.outputs[-1] if self.outputs else None

    @property
    def count(self) -> int:
        return len(self.outputs)


def loop(
    body: Callable[[Any], Any],
    *,
    over: Iterable[Any] | None = None,
    until: Callable[[Any], object] | None = None,
    max_iterations: int | None = None,
) -> Any:
    """Calls `body` with each item of `over`, or with 0, 1, 2…, until `until(output)` is true.

    Returns a `Looped`. With an async body in async flow code, await it.
    """
    frame = flow_frame("nbflow.loop")
    if over is None and (until is None or max_iterations is None):
        raise UsageError("loop needs over=, or both until= and max_iterations=.")
    if max_iterations is not None and (type(max_iterations) is not int or max_iterations < 1):
        raise UsageError(f"max_iterations={max_iterations!r} is not a whole number from 1.")
    items = count() if over is None else over
    if frame.flow.branches is None:
        return finish(_loop(body, items, until, max_iterations))
    if inspect.iscoroutinefunction(inspect.unwrap(body)):
        return _loop(body, items, until, max_iterations)
    return finish(_loop(lambda item: _ready(body(item)), items, until, max_iterations))


def _ready(output: Any) -> Any:
    if inspect.iscoroutine(output):
        output.close()
        raise UsageError("The loop's body returned a coroutine. Write the body with async def.")
    return output


async def _loop(
    body: Callable[[Any], Any],
    items: Iterable[Any],
    until: Callable[[Any], object] | None,
    limit: int | None,
) -> Looped:
    branch, outputs = flow_frame("nbflow.loop").branch, list[Any]()
    outer = branch.loops
    try:
        for index, item in enumerate(items):
            if index == limit:
                return Looped(outputs, "max_iterations")
            branch.loops = f"{outer}.{index}" if outer else str(index)
            output = body(item)
            outputs.append(await output if inspect.iscoroutine(output) else output)
            if until and until(outputs[-1]):
                return Looped(outputs, "until")
    finally:
        branch.loops = outer
    return Looped(outputs, "exhausted")
