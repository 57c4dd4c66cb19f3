"""Digests of the user's own functions, classes and modules, as they are loaded."""

import sys
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType

from nbflow.values.fingerprints.bytecode import bytecode_digest
from nbflow.values.fingerprints.definitions import Definition, cell_text, versions
from nbflow.values.fingerprints.loaded import loaded
from nbflow.values.fingerprints.members import functions_in, outline
from nbflow.values.fingerprints.origin import is_own
from nbflow.values.fingerprints.syntax import text_digest, tree_digest


def code_digest(obj: object) -> str | None:
    """Digest a function, class or module of the user's. Library code gives None.

    A function whose source is gone, or no longer what was loaded, is known by its bytecode.
    """
    if isinstance(obj, type):
        return _class_digest(obj, [], []) if is_own(obj) else None
    if isinstance(obj, ModuleType):
        return _module_digest(obj) if is_own(obj) else None
    digests = [_lookup(function)[1] for function in functions_in(obj)]
    return text_digest(*digests) if digests else None


def definition(function: FunctionType) -> Definition | None:
    """Give the syntax that a function was compiled from, if it can be had."""
    return _lookup(function)[0]


def class_parts(cls: type) -> list[object]:
    """List the user's functions and classes that a class is made of, its bases' included."""
    met: list[object] = []
    _class_digest(cls, [], met)
    return met


def _class_digest(cls: type, within: list[type], met: list[object]) -> str:
    def own(part: type | FunctionType) -> str:
        if part is cls or part in within:
            return part.__qualname__
        met.append(part)
        if isinstance(part, type):
            return _class_digest(part, [*within, cls], met)
        return _lookup(part)[1]

    return text_digest(outline(cls, own))


def _module_digest(module: ModuleType) -> str:
    if not vars(module).get("__file__"):
        return text_digest(module.__name__)
    found = loaded(module)
    return text_digest(tree_digest(found.text.tree), found.top_level, *found.functions.values())


def _lookup(function: FunctionType) -> tuple[Definition | None, str]:
    # Code objects compare equal across cells, whose decorators and defaults may differ.
    code = function.__code__
    return _examine(code, id(code), str(function.__globals__.get("__name__")))


@lru_cache(maxsize=4096)
def _examine(code: CodeType, _identity: int, module_name: str) -> tuple[Definition | None, str]:
    node = _find(code, sys.modules.get(module_name))
    return node, tree_digest(node) if node else bytecode_digest(code)


def _find(code: CodeType, module: ModuleType | None) -> Definition | None:
    in_module = module is not None and vars(module).get("__file__") == code.co_filename
    if not in_module and (cell := cell_text(code.co_filename)):
        return cell.at(code)
    texts = versions(code.co_filename)
    if module is not None and vars(module).get("__file__") and is_own(module):
        texts = [loaded(module).text, *texts]
    return next(filter(None, (text.like(code) for text in texts)), None)
