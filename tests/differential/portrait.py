"""Describes a namespace as JSON. It shares no code with nbflow's digests, which it checks."""

import collections
import re
import types

ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}|display_id=\w+")
NOT_THE_USERS = {"In", "Out", "exit", "quit", "get_ipython", "open", "count", "nbflow", "month"}


def portrait(namespace):
    names = sorted(n for n in namespace if not n.startswith("_") and n not in NOT_THE_USERS)
    seen = {}
    return {name: describe(namespace[name], name, seen) for name in names}


def describe(value, path, seen):
    """`seen` holds where each mutable object was first met, so that aliases show."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if kind.__name__ == "Missing":
        return "missing"
    if isinstance(value, type | types.FunctionType | types.ModuleType):
        return [kind.__name__, value.__name__]
    if kind.__hash__ is None or (library == "__main__" and kind.__hash__ is object.__hash__):
        if id(value) in seen:
            return ["same as", seen[id(value)][0]]
        seen[id(value)] = (path, value)
    held = contents(value, library)
    if isinstance(held, str):
        return [kind.__name__, ADDRESS.sub("", held)]
    return [kind.__name__, *(describe(v, f"{path}[{n}]", seen) for n, v in enumerate(held))]


def contents(value, library):
    name = type(value).__name__
    if isinstance(value, dict):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple | collections.deque):
        return value
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if library == "pandas" and name in ("DataFrame", "Series"):
        return f"{value.to_csv()} {value.dtypes!r} {value.axes!r} {value.attrs}"
    if library == "polars" and name == "DataFrame":
        return f"{value.rows()} {value.schema}"
    if name == "ndarray":
        return f"{value.tolist()} {value.dtype}"
    if name == "Generator" and library == "numpy":
        return str(value.bit_generator.state)
    if library == "__main__" and type(value).__repr__ is object.__repr__:
        return [item for field in sorted(vars(value).items()) for item in field]
    return repr(value)
