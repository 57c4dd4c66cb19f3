"""How one kind of state in a library is read and written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """State in a module, as keys and values. A key that is absent counts as None."""

    module: str
    setters: str
    """A pattern for code that sets it on purpose."""
    read: Callable[[Any], Values]
    write: Callable[[Any, Values], object] | None = None
    """None for what is named but never stored."""
    initial: Callable[[Any], Values] = lambda module: {}
    """What it holds when the module has just been imported."""
    sets: Callable[[str, str], object] = lambda key, code: key.rpartition(".")[2] in code
    """Whether code that has a setter in it sets a given key."""
    moved_by_imports: bool = False
