"""Long NumPy arrays of immutable objects, which is how pandas often holds text.

Stored values name the `make_` functions, so their names and arguments are part of the format.
"""

import io
import itertools
import pickle
import sys
from typing import Any

from nbflow.values import compact
from nbflow.values.blobs import Buffer
from nbflow.values.chunks import OWN_FILE_FROM, Call, Chunks, Reduced
from nbflow.values.plain import IMMUTABLE

_PART = 1 << 18  # Items in a chunk. One is written while the next is encoded.
_SAMPLE = 20_000


def reduce_objects(array: Any, chunks: Chunks) -> Reduced | None:
    if array.nbytes < OWN_FILE_FROM:
        return None
    flat = array.ravel()
    if coded := _coded(flat):
        return make_repeated, (*coded, array.shape)
    parts = []
    for start in range(0, len(flat), _PART):
        if not (part := _part(flat[start : start + _PART].tolist(), chunks)):
            return None
        parts.append(part)
    return make_objects, (parts, array.shape)


def _coded(flat: Any) -> tuple[Any, Any] | None:
    """The few objects that fill the array, and which is where. Addresses tell 1 from 1.0."""
    numpy, pandas = sys.modules["numpy"], sys.modules.get("pandas")
    if not pandas or len(flat) < compact.FROM_ROWS:
        return None
    addresses = numpy.frombuffer(flat, numpy.intp)
    sample = numpy.concatenate([addresses[window] for window in compact.windows(len(flat))])
    if not compact.repeats(len(pandas.unique(sample))):
        return None
    codes, distinct = pandas.factorize(addresses, size_hint=len(sample))
    items = numpy.empty(len(distinct), object)
    items[codes] = flat
    if not set(map(type, items)) <= IMMUTABLE:
        return None
    return items.tolist(), codes.astype(f"int{compact.bits(0, len(items))}")


def _part(items: list[Any], chunks: Chunks) -> Call | None:
    sample = items[:: 1 + len(items) // _SAMPLE]
    # Looking for repeats takes most of the time, and is wasted on a column that has few.
    unshared = len(set(map(id, sample))) > 0.9 * len(sample)
    if unshared and (data := compact.join_texts(items)):
        return Call(make_texts, chunks.add(data))
    if not set(map(type, items)) <= IMMUTABLE:
        return None
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5)
    pickler.fast = unshared
    pickler.dump(items)
    return Call(pickle.loads, chunks.add(file.getbuffer()))


def make_texts(data: Buffer) -> list[str]:
    return str(data, "utf-8", "surrogatepass").split("\0")


def make_objects(parts: list[list[object]], shape: tuple[int, ...]) -> Any:
    import numpy

    items = itertools.chain.from_iterable(parts)
    return numpy.fromiter(items, object, sum(map(len, parts))).reshape(shape)


def make_repeated(items: list[object], codes: Any, shape: tuple[int, ...]) -> Any:
    return make_objects([items], (len(items),))[codes].reshape(shape)
