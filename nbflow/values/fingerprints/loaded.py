"""Match a loaded module with its source, which may have been edited since the import."""

import ast
import marshal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType

from nbflow.values.fingerprints.bytecode import bytecode_digest
from nbflow.values.fingerprints.definitions import Text, versions
from nbflow.values.fingerprints.members import functions_in, methods

_PYC_HEADER = 16
_MUTATORS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"),
    *("remove", "reverse", "setdefault", "sort", "update"),
}


@dataclass(frozen=True)
class Loaded:
    """The text that best describes a module, and where it does not."""

    text: Text
    functions: dict[str, str]
    """By top-level name, a digest of loaded code that the text does not hold."""
    top_level: str
    """A digest of the statements that ran on import, if the text holds others."""
    literals: dict[str, object]
    """The constants whose value the text spells out."""

    def overridden(self, module: ModuleType) -> dict[str, object]:
        """Give the constants whose value is not the one in the text."""
        live = {name: vars(module).get(name) for name in self.literals}
        return {name: v for name, v in live.items() if not _same(v, self.literals[name])}


_known: dict[str, tuple[object, list[tuple[str, CodeType]], Loaded]] = {}


def loaded(module: ModuleType) -> Loaded:
    """Describe a module as it was imported, reloaded or patched by autoreload."""
    filename, codes = str(module.__file__), list(_codes(module))
    known = _known.get(filename)
    if known is None or known[0] is not module.__spec__ or known[1] != codes:
        patched = known is not None and known[0] is module.__spec__
        imported = None if patched else _imported_code(module)
        choices = [_compare(text, codes, imported) for text in versions(filename)]
        best = min(choices, key=lambda c: _differences(c, module))
        known = _known[filename] = (module.__spec__, codes, best)
    return known[2]


def mutated(tree: ast.AST) -> set[str]:
    """Name the variables and attributes that code rebinds from afar or changes in place."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.Attribute | ast.Subscript) and (
            not isinstance(node.ctx, ast.Load) or getattr(node, "attr", "") in _MUTATORS
        ):
            names.update(_chain(node))
    return names


def _chain(node: ast.expr) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            yield node.attr
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id


def _differences(choice: Loaded, module: ModuleType) -> int:
    return len(choice.functions) + len(choice.overridden(module)) + bool(choice.top_level)


def _compare(text: Text, codes: list[tuple[str, CodeType]], imported: CodeType | None) -> Loaded:
    functions: dict[str, str] = {}
    for name, code in codes:
        if text.like(code) is None:
            functions[name] = functions.get(name, "") + bytecode_digest(code)
    ran = bytecode_digest(imported, nested=False) if imported else ""
    top_level = "" if ran == bytecode_digest(text.code, nested=False) else ran
    return Loaded(text, functions, top_level, _literals(text.tree))


def _codes(module: ModuleType) -> Iterator[tuple[str, CodeType]]:
    for name, value in list(vars(module).items()):
        functions = list(functions_in(value))
        if isinstance(value, type) and value.__module__ == module.__name__:
            functions += (function for group in methods(value).values() for function in group)
        for function in functions:
            if function.__globals__ is vars(module) and function.__code__.co_filename != "<string>":
                yield name, function.__code__


def _imported_code(module: ModuleType) -> CodeType | None:
    """Read the bytecode that the import left behind, the only trace of a module's top level."""
    cached = getattr(module.__spec__, "cached", None)
    if cached and not sys.dont_write_bytecode:
        with suppress(OSError, EOFError, ValueError):
            code: CodeType = marshal.loads(Path(cached).read_bytes()[_PYC_HEADER:])
            return code
    return None


def _literals(tree: ast.Module) -> dict[str, object]:
    """Find names that are bound once, to a literal. An empty container is there to be filled."""
    stores = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    state, found = mutated(tree), {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if value and name not in state and stores.count(name) == 1:
                    with suppress(ValueError, TypeError):
                        found[name] = ast.literal_eval(value)
    return {name: value for name, value in found.items() if value not in ([], {}, set(), None)}


def _same(live: object, literal: object) -> bool:
    try:
        return type(live) is type(literal) and bool(live == literal)
    except (TypeError, ValueError):  # An array inside a container has no truth value.
        return False
