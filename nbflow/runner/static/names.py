"""The names that code reads, and those that a function's call binds."""

import ast
import re
from functools import lru_cache

from nbflow.runner.static.facts import UNKNOWN, Class, Durable, Function, Scope, Value, merged
from nbflow.values.analysis.scope import scan_function
from nbflow.values.analysis.uses import Uses
from nbflow.values.fingerprints.definitions import Definition


class _Table:
    """Stands in for every variable, so that any of them may follow FROM in a query."""

    columns = ()


def parameter_names(node: Definition) -> list[str]:
    return [part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)]


def instance_name(function: Function) -> set[str]:
    first = {*parameter_names(function.node)[:1]} & {"self", "cls"}
    return first & function.enclosing[0].keys()


def bound_arguments(function: Function, args: list[Value], named: Scope) -> Scope:
    spec = function.node.args
    names = [each.arg for each in (*spec.posonlyargs, *spec.args)][len(instance_name(function)) :]
    rest = {spec.vararg.arg: merged(args[len(names) :])} if spec.vararg else {}
    return dict(zip(names, args, strict=False)) | rest | named


@lru_cache(maxsize=4096)
def function_reads(node: Definition) -> frozenset[str]:
    return names_read(scan_function(node))


def names_read(uses: Uses) -> frozenset[str]:
    return uses.names | in_strings(uses)


def in_strings(uses: Uses) -> set[str]:
    if not uses.strings.languages:
        return set()
    words = re.findall(r"\w+", " ".join(uses.strings.texts))
    return uses.strings.variables(dict.fromkeys(words, _Table()), (), set())


def captured(value: Value) -> Value:
    """Where a function's variables come from, for when it is handed to a library."""
    if not isinstance(function := value.meaning, Function):
        return UNKNOWN
    found = (
        next((scope[name] for scope in function.enclosing if name in scope), UNKNOWN)
        for name in function_reads(function.node)
    )
    return Value(None, merged(found).origins)


def free_names(value: Value) -> list[str]:
    members = value.meaning.members.values() if isinstance(value.meaning, Class) else [value]
    meanings = (member.meaning for member in members)
    functions = (each.function if isinstance(each, Durable) else each for each in meanings)
    return [
        name
        for each in functions
        if isinstance(each, Function)
        for name in function_reads(each.node)
    ]
