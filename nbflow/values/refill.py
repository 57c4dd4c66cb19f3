"""Change objects in place: point a loaded copy at live objects, and give a live one its state."""

import array
import contextlib
import functools
import io
import random
import types
from typing import Any

from nbflow.values.awkward import dispatch_cases
from nbflow.values.bound import BOUND, owner, rebound
from nbflow.values.figures import figure_of
from nbflow.values.kinds import attributes, is_a
from nbflow.values.parts import SEQUENCES, fields, is_object_array, is_opaque, slots
from nbflow.values.plain import IMMUTABLE

Swaps = dict[int, Any]
"""The object to use instead of a loaded copy, by the copy's id."""

CONTAINERS = (*SEQUENCES, dict, set, bytearray)
_TRANSPARENT = (*CONTAINERS, object, types.SimpleNamespace, types.CellType, types.FunctionType)


def swapped(value: Any, swaps: Swaps) -> Any:
    """What to use for `value`. Tuples and methods cannot be rewired, so they are made anew."""
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind in BOUND:
        return rebound(value, swapped(owner(value), swaps))
    if issubclass(kind, tuple):
        items = [swapped(item, swaps) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return tuple.__new__(kind, items)
    return swaps.get(id(value), value)


def rewire(copy: Any, swaps: Swaps) -> None:
    """Replace what `copy` holds directly."""
    if is_object_array(copy):
        _rewire_items(copy.flat, list(enumerate(copy.flat)), swaps)
    elif isinstance(copy, SEQUENCES):
        _rewire_items(copy, list(enumerate(copy)), swaps)
    elif isinstance(copy, dict | set):
        _rewire_keyed(copy, swaps)
    elif isinstance(copy, types.CellType):
        with contextlib.suppress(ValueError):
            copy.cell_contents = swapped(copy.cell_contents, swaps)
    elif isinstance(copy, types.FunctionType):
        copy.__defaults__ = swapped(copy.__defaults__, swaps)
    elif type(copy) is functools.partial:
        held = swapped((copy.func, copy.args, copy.keywords), swaps)
        copy.__setstate__((*held, vars(copy)))  # type: ignore[attr-defined]
    if type(copy) not in CONTAINERS and not is_opaque(copy):
        set_fields(copy, {name: swapped(child, swaps) for name, child in fields(copy).items()})


def _rewire_items(target: Any, items: list[tuple[Any, Any]], swaps: Swaps) -> None:
    for key, old in items:
        if (new := swapped(old, swaps)) is not old:
            target[key] = new


def _rewire_keyed(copy: Any, swaps: Swaps) -> None:
    if isinstance(copy, dict):
        held = [item for item in copy.items() if type(item[1]) not in IMMUTABLE]
        _rewire_items(copy, held, swaps)
    if set(map(type, copy)) <= IMMUTABLE:
        return
    keys = [swapped(key, swaps) for key in copy]
    if any(new is not old for new, old in zip(keys, copy, strict=True)):
        content = dict(zip(keys, copy.values(), strict=True)) if isinstance(copy, dict) else keys
        copy.clear()
        copy.update(content)


def can_refill(live: Any, copy: Any) -> bool:
    kind = type(live)
    if kind is not type(copy) or figure_of(live) or dispatch_cases(live):
        return False
    if is_a(live, "numpy", "ndarray"):
        alike = (live.shape, live.dtype) == (copy.shape, copy.dtype)
        return alike and live.flags.writeable and kind.__name__ == "ndarray"
    if has_state(live) or is_a(live, "numpy.random", "Generator") or kind is array.array:
        return True
    # A class written in C keeps state that attributes do not show.
    made_by = (vars(base).get("__new__") for base in kind.__mro__)
    return (
        next(n for n in made_by if isinstance(n, types.BuiltinMethodType)).__self__ in _TRANSPARENT
    )


def refill(live: Any, copy: Any) -> None:
    """Give `live` the state of `copy`, for which `can_refill` holds."""
    if is_a(live, "numpy", "ndarray"):
        live[...] = copy
    elif is_a(live, "numpy.random", "Generator"):
        refill(live.bit_generator, copy.bit_generator)
    elif has_state(live):
        live.__setstate__(copy.__reduce_ex__(5)[2])
    else:
        refill_items(live, copy)
        if type(live) not in CONTAINERS:
            state = fields(copy)
            attributes(live).clear()
            set_fields(live, state)


def has_state(value: object) -> bool:
    """Whether `__setstate__` is known to work on an object that is already in use."""
    return (
        isinstance(value, random.Random | io.StringIO | io.BytesIO)
        or any(is_a(value, "pandas", name) for name in ("DataFrame", "Series"))
        or any(is_a(value, "numpy.random", name) for name in ("RandomState", "BitGenerator"))
    )


def refill_items(live: Any, copy: Any) -> None:
    if isinstance(live, list | bytearray | array.array):
        live[:] = copy
    elif isinstance(live, dict | set):
        live.clear()
        live.update(copy)
    elif isinstance(live, SEQUENCES):
        live.clear()
        live.extend(copy)
    elif isinstance(live, types.CellType):
        with contextlib.suppress(ValueError):
            live.cell_contents = copy.cell_contents
    elif isinstance(live, types.FunctionType):
        live.__defaults__, live.__kwdefaults__ = copy.__defaults__, copy.__kwdefaults__


def set_fields(target: object, state: dict[str, Any]) -> None:
    """Past any `__setattr__`, which may validate or forbid."""
    kind: type = type(target)
    for slot in slots(kind):
        if slot.__name__ in state:
            slot.__set__(target, state.pop(slot.__name__))
        else:
            with contextlib.suppress(AttributeError):
                slot.__delete__(target)
    attributes(target).update(state)
