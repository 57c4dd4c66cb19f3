"""What all effects share: calling one waits for it, and `.submit` returns a handle."""

import functools
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from nbflow.engine.context import FlowFrame
from nbflow.engine.handles import Handle
from nbflow.values.digest import digest

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_KEY = 100


class Effect(Generic[P, T]):
    def __init__(self, submit: Callable[P, Handle[T]]) -> None:
        self.submit = submit
        functools.update_wrapper(self, submit)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.submit(*args, **kwargs).result()


def identify(frame: FlowFrame, name: str, key: object, arguments: str) -> str:
    """A call is known by its key, or else by its arguments and how often equal ones came before."""
    if key is None:
        return frame.flow.calls.counted(name, arguments)
    text = str(key) if type(key) in (str, int) else ""
    readable = text.isprintable() and 0 < len(text) <= _LONGEST_KEY
    return frame.flow.calls.keyed(name, text if readable else digest(key))


def by_position(frame: FlowFrame, *arguments: object) -> str:
    """For calls that arguments do not tell apart, and whose order may differ between branches."""
    return (digest(arguments)[:8] if arguments else "0") + frame.branch.path
