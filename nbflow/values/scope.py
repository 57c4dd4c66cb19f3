"""The notebook around a value that is being saved or loaded."""

import sys
from collections.abc import Collection
from typing import Any, NamedTuple


class Scope(NamedTuple):
    namespace: dict[str, Any]
    filename: str = ""
    """The name under which the step's cell is compiled."""
    own: Collection[str] = ()
    """Code under these names is stored, or rebuilt. Any other is found again by its name."""
    secrets: Collection[str] = ()
    """Texts that must not be stored."""


def current_scope() -> Scope:
    """`__main__`. In a pickle this names the loader's scope, which the unpickler supplies."""
    return Scope(vars(sys.modules["__main__"]))
