"""Modules and imported names, which are restored by importing them again."""

import ast
import sys
import types
from collections.abc import Iterator, Mapping


def imported(tree: ast.Module, bound: Mapping[str, object]) -> dict[str, str]:
    """`module:attribute` for each bound name that holds a module or what an import gave it."""
    found = {
        name: f"{module}:{attribute}"
        for module, attribute, name in _from_imports(tree, bound)
        if name in bound and vars(sys.modules[module]).get(attribute, tree) is bound[name]
    }
    for name, value in bound.items():
        if issubclass(type(value), types.ModuleType):
            module = getattr(value, "__name__", "")
            if sys.modules.get(module) is value:
                found[name] = f"{module}:"
    return found


def submodules(tree: ast.Module) -> list[str]:
    """The modules of `import a.b`, which binds only `a`."""
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
    names = [alias.name for node in statements for alias in node.names]
    return [name for name in names if "." in name and name in sys.modules]


def _from_imports(tree: ast.Module, bound: Mapping[str, object]) -> Iterator[tuple[str, str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module and sys.modules.get(node.module):
            for alias in node.names:
                if alias.name == "*":
                    yield from ((node.module, name, name) for name in bound)
                else:
                    yield node.module, alias.name, alias.asname or alias.name
