"""The mutable objects inside a value, in an order that is the same for any equal value.

A position in that order is how a record points at an object in another process.
"""

import collections
import contextlib
import enum
import functools
import types
from collections.abc import Iterable
from typing import Any

from nbflow.values import figures, kinds, tables
from nbflow.values.awkward import dispatch_cases
from nbflow.values.blobs import checksum
from nbflow.values.bound import BOUND, owner
from nbflow.values.codecs import codec_for
from nbflow.values.contents import is_cache
from nbflow.values.fingerprints.origin import is_own
from nbflow.values.missing import Missing
from nbflow.values.plain import IMMUTABLE

SEQUENCES = (list, collections.deque)
# They cannot be changed, but what they hold can.
FROZEN = (tuple, frozenset, *BOUND)
_SMALL_ARRAY = 1024


def parts(root: object) -> list[Any]:
    """`root`, if it is mutable, and all mutable objects that it holds, nearest first."""
    queue = [root] if _has_identity(root) else []
    seen = {id(root)}
    for item in queue:
        for child in _children(item):
            if type(child) not in IMMUTABLE and id(child) not in seen and _has_identity(child):
                seen.add(id(child))
                queue.append(child)
    return [item for item in queue if not issubclass(type(item), FROZEN)]


def shape(found: list[Any]) -> str:
    """Equal for two lists of parts whose positions correspond."""
    return checksum(" ".join([type(part).__name__ for part in found]).encode())[:16]


def fields(value: object) -> dict[str, Any]:
    """An object's attributes, from its `__dict__` and its slots."""
    found = dict(kinds.attributes(value))
    kind: type = type(value)
    for slot in slots(kind):
        with contextlib.suppress(AttributeError):
            found[slot.__name__] = slot.__get__(value)
    return found


@functools.lru_cache(maxsize=1024)
def slots(kind: type) -> list[types.MemberDescriptorType]:
    declared = (vars(base).values() for base in kind.__mro__ if "__slots__" in vars(base))
    return [m for members in declared for m in members if type(m) is types.MemberDescriptorType]


def is_opaque(value: object) -> bool:
    """Whether a value is restored as a whole, whatever it holds."""
    whole = tables.is_table(value) or figures.figure_of(value) or dispatch_cases(value)
    return bool(whole or codec_for(type(value)))


def is_object_array(value: Any) -> bool:
    """Such as the axes of `plt.subplots`. A large one is a column of data."""
    is_array = kinds.is_a(value, "numpy", "ndarray")
    return is_array and value.dtype.kind == "O" and value.size <= _SMALL_ARRAY


def _has_identity(value: object) -> bool:
    kind: type = type(value)
    if kind is dict or kind is list or kind is tuple:
        return True
    if kind is types.FunctionType:
        return is_own(value) or bool(dispatch_cases(value))
    return _may_have_identity(kind) and not kinds.shared_name(value)


@functools.lru_cache(maxsize=1024)
def _may_have_identity(kind: Any) -> bool:
    if issubclass(kind, type | types.ModuleType | enum.Enum | Missing) or kinds.live_kind(kind):
        return False
    hashed_by_value = kind.__hash__ not in (None, object.__hash__)
    return issubclass(kind, FROZEN) or is_own(kind) or not hashed_by_value


def _children(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is dict:
        return [*value, *value.values()]
    if kind is list or kind is tuple:
        return value  # type: ignore[no-any-return]
    try:
        return _held_by_object(value)
    except Exception:  # An object that resists inspection is restored as a whole.
        return ()


def _held_by_object(value: Any) -> Iterable[Any]:
    kind = type(value)
    if is_opaque(value):
        return value.ravel() if is_object_array(value) else [figures.figure_of(value)]
    named = sorted(fields(value).items(), key=lambda field: str(field[0]))
    return [*_items(value), *(child for name, child in named if not is_cache(kind, name))]


def _items(value: Any) -> Iterable[Any]:
    """What a value holds other than in attributes. A set's items have no order to point by."""
    kind = type(value)
    if issubclass(kind, dict):
        return [*dict.keys(value), *dict.values(value)]
    if issubclass(kind, (*SEQUENCES, tuple)):
        return list(value)
    if kind in BOUND:
        return [owner(value)]
    if kind is types.FunctionType:
        return [value.__defaults__, value.__closure__]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is types.CellType:
        with contextlib.suppress(ValueError):
            return [value.cell_contents]
    return ()
