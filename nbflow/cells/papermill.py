"""papermill's parameters, which reach a kernel only as a cell of assignments."""

import ast
from contextlib import suppress
from typing import Any

_HEADING = "# Parameters\n"


def parameters(cell: str) -> dict[str, Any]:
    found = {}
    with suppress(SyntaxError):
        for node in ast.parse(cell).body if cell.startswith(_HEADING) else ():
            if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
                with suppress(ValueError):
                    found[name.id] = ast.literal_eval(node.value)
    return found
