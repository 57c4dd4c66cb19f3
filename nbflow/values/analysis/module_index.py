"""Sort a module's top-level statements by the names that they define."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache

from nbflow.values.analysis.scope import may_be_called, scan
from nbflow.values.analysis.uses import Uses
from nbflow.values.fingerprints.definitions import Text
from nbflow.values.fingerprints.loaded import mutated
from nbflow.values.fingerprints.syntax import tree_digest

ON_IMPORT = ""
"""Stands in for a name, for the statements that do more than define one."""


@dataclass
class Index:
    """A module's top-level statements, by the name that they define."""

    digests: dict[str, list[str]] = field(default_factory=dict)
    uses: dict[str, list[Uses]] = field(default_factory=dict)
    aliases: dict[str, set[str]] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    computed: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)


@lru_cache(maxsize=256)
def index_of(text: Text) -> Index:
    index = Index(mutated=mutated(text.tree))
    for statement in filter(_runs_on_import, text.tree.body):
        uses = scan([statement])
        index.imports |= uses.imports
        for name, targets in uses.aliases.items():
            index.aliases.setdefault(name, set()).update(targets)
            index.digests.setdefault(name, []).extend(sorted(targets))
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            _add_statement(index, statement, uses)
    return index


def _add_statement(index: Index, statement: ast.stmt, uses: Uses) -> None:
    names = uses.binds if _only_defines(statement, uses) else {*uses.binds, ON_IMPORT}
    for name in names:
        index.digests.setdefault(name, []).append(tree_digest(statement))
        index.uses.setdefault(name, []).append(uses)
        index.uses[name] += (inner for group in uses.deferred.values() for inner in group)
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        index.computed |= names


def _only_defines(statement: ast.stmt, uses: Uses) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return not may_be_called(statement)
    assigns = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign)
    return assigns and bool(uses.binds) and not mutated(statement)


def _runs_on_import(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()):
            return False
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()]), _, []):
            return False
    return True
