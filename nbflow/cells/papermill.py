"""papermill's parameters, which reach a kernel only as a cell of assignments."""

import ast
import difflib
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from nbflow.core.errors import UsageError

_HEADING = "# Parameters\n"
_UNREADABLE = object()


def parameters(cell: str) -> dict[str, Any]:
    found = {}
    with suppress(SyntaxError):
        for node in ast.parse(cell).body if cell.startswith(_HEADING) else ():
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                found[name.id] = _UNREADABLE
                with suppress(ValueError):
                    found[name.id] = ast.literal_eval(node.value)
    return found


def inputs_among(found: dict[str, Any], declared: Collection[str]) -> dict[str, Any]:
    """The others are plain variables, unless leaving them out would run with a wrong default."""
    unset = [name for name in declared if name not in found]
    for name, value in found.items():
        if name in declared and value is _UNREADABLE:
            raise UsageError(f'Parameter "{name}" is not a JSON value, so it cannot be an input.')
        if name not in declared and (
            meant := difflib.get_close_matches(name.lower(), unset, 1, 0.8)
        ):
            raise UsageError(
                f'Parameter "{name}" is no input, but "{meant[0]}" is. Correct it, or pass both.'
            )
    return {name: value for name, value in found.items() if name in declared}
