"""NumPy arrays that are views of another array, and become that again when restored."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

Address = tuple[bool, str, int]
"""A part: whether it is of an input rather than an entry, of which, and its position."""
View = tuple[int, Address, int, tuple[int, ...]]
"""The view's position in its entry, its host, and its offset and strides in bytes."""


def find_views(
    entries: Mapping[str, list[Any]], inputs: Mapping[str, list[Any]]
) -> dict[str, list[View]]:
    """By entry, the new arrays that lie within another array of the entries or inputs."""
    arrays = [*_arrays(inputs, True), *_arrays(entries, False)]
    hosts: dict[int, tuple[Address, Any]] = {}
    for address, array in sorted(arrays, key=lambda found: -found[1].nbytes):
        if array.flags.forc:
            hosts.setdefault(id(_owner(array)), (address, array))
    old = {id(array) for (is_input, _, _), array in arrays if is_input}
    views: dict[str, list[View]] = {}
    for (_, entry, position), array in arrays:
        if id(_owner(array)) not in hosts:
            continue
        address, host = hosts[id(_owner(array))]
        if host is not array and id(array) not in old and _covers(host, array):
            offset = array.ctypes.data - host.ctypes.data
            views.setdefault(entry, []).append((position, address, offset, array.strides))
    return views


def view_of(host: Any, copy: Any, offset: int, strides: tuple[int, ...]) -> Any:
    """The view of `host` that `copy` was, or `copy` if that would no longer equal it."""
    numpy = sys.modules["numpy"]
    try:
        view = numpy.ndarray(copy.shape, copy.dtype, host, offset, strides)
    except (TypeError, ValueError, BufferError):
        return copy
    raw = f"V{copy.itemsize}"  # As bytes, since NaN does not equal itself.
    return view if (view.view(raw) == copy.view(raw)).all() else copy


def is_data_array(value: Any) -> bool:
    is_array = type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)
    return is_array and value.size > 0 and not value.dtype.hasobject


def _arrays(found: Mapping[str, list[Any]], is_input: bool) -> Iterator[tuple[Address, Any]]:
    for name, parts in found.items() if "numpy" in sys.modules else ():
        for position, part in enumerate(parts):
            if is_data_array(part):
                yield (is_input, name, position), part


def _owner(array: Any) -> object:
    while type(array.base) is type(array):
        array = array.base
    return array


def _covers(host: Any, array: Any) -> bool:
    spans = [stride * (size - 1) for stride, size in zip(array.strides, array.shape, strict=True)]
    offset = array.ctypes.data - host.ctypes.data
    low = offset + sum(span for span in spans if span < 0)
    high = offset + sum(span for span in spans if span > 0) + array.itemsize
    return bool(low >= 0 and high <= host.nbytes)
