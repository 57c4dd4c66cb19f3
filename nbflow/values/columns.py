"""Arrays and tables, taken apart into one chunk for each column: raw bytes or Arrow IPC.

Stored values name the `make_` functions, so their names and arguments are part of the format.
"""

import sys
from typing import Any

from nbflow.values import compact, objects, polars_columns
from nbflow.values.blobs import Buffer
from nbflow.values.chunks import OWN_FILE_FROM, Call, Chunks, Reduced
from nbflow.values.kinds import is_a

# pandas warns about a frame of over 100 separate columns, and is slow on one.
_JOIN_FROM = 64
_BY_BLOCK_FROM = 1000


class _Pieces:
    """A file that keeps what is written to it without copying it."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[Buffer] = []

    def write(self, data: Any) -> int:
        self.pieces.append(memoryview(data).cast("B") if len(data) else b"")
        return len(data)


def reduce_table(value: Any, chunks: Chunks) -> Reduced | None:
    """How to store `value`, or None where only its own pickle is exact, as for a subclass."""
    for module, name, reduce in _REDUCERS:
        if type(value) is getattr(sys.modules.get(module), name, None):
            reduced: Reduced | None = reduce(value, chunks)
            return reduced
    return _arrow_array(value, chunks) if is_a(value, "pyarrow", "Array") else None


def _ndarray(array: Any, chunks: Chunks) -> Reduced | None:
    if array.dtype.hasobject:
        return objects.reduce_objects(array, chunks) if array.dtype.kind == "O" else None
    if not array.nbytes:
        return None
    text = array.dtype.kind in "SUV" or array.itemsize == 1
    if array.dtype.kind in "iu" and array.size >= compact.FROM_ROWS and not text:
        bits = compact.narrower(int(array.min()), int(array.max()), 8 * array.itemsize)
        if bits and not array.dtype.metadata:
            narrow = _raw(array.astype(f"int{bits}"), chunks, text=False, copied=True)
            return make_widened, (Call(make_array, *narrow), array.dtype.str)
    return make_array, _raw(array, chunks, text=text, copied=False)


def _raw(array: Any, chunks: Chunks, *, text: bool, copied: bool) -> tuple[object, ...]:
    order = "F" if array.flags.f_contiguous and array.ndim > 1 else "C"
    flat = array.ravel(order)
    chunk = chunks.add(flat.view("u1").data, text=text, copied=copied or flat.flags.owndata)
    dtype = array.dtype if array.dtype.kind == "V" or array.dtype.metadata else array.dtype.str
    return chunk, dtype, array.shape, order


def make_array(data: Buffer, dtype: Any, shape: tuple[int, ...], order: Any) -> Any:
    import numpy

    array = numpy.ndarray(shape, dtype, buffer=data, order=order)
    return array.copy(order) if array.nbytes < OWN_FILE_FROM else array


def make_widened(array: Any, dtype: str) -> Any:
    return array.astype(dtype)


def _values(column: Any) -> object:
    """A new view of a Series' or Index's array, so that no two restored tables share one."""
    pandas = sys.modules["pandas"]
    if not isinstance(column.dtype, pandas.api.extensions.ExtensionDtype):
        return sys.modules["numpy"].asarray(column)[:]
    if isinstance(column.array, pandas.arrays.ArrowExtensionArray):
        return Call(make_arrow_backed, column.array.__arrow_array__(), column.dtype)
    if _has_named_zone(column.dtype):
        return Call(make_zoned, column.array.tz_convert(None).to_numpy(), str(column.dtype.tz))
    return column.array[:]


def _has_named_zone(dtype: Any) -> bool:
    """If so the name is stored, since pandas 2 and 3 take time zones from different libraries."""
    zoned = sys.modules["pandas"].DatetimeTZDtype
    try:
        return type(dtype) is zoned and type(zoned(tz=str(dtype.tz)).tz) is type(dtype.tz)
    except (KeyError, ValueError, OSError):
        return False


def make_zoned(utc: Any, zone: str) -> Any:
    import pandas

    return pandas.DatetimeIndex(utc, copy=False).array.tz_localize("UTC").tz_convert(zone)


def make_arrow_backed(column: Any, dtype: Any) -> Any:
    return dtype.__from_arrow__(column)


def _frame(frame: Any, chunks: Chunks) -> Reduced | None:
    if frame.shape[1] >= _BY_BLOCK_FROM:
        return None
    arrays = [_values(column) for _, column in frame.items()]
    return make_frame, (arrays, frame.columns.view(), frame.index.view(), _extras(frame))


def make_frame(arrays: list[Any], columns: Any, index: Any, extras: tuple[Any, bool]) -> Any:
    import pandas

    series = {
        n: pandas.Series(array, dtype=array.dtype, copy=False) for n, array in enumerate(arrays)
    }
    rows = pandas.RangeIndex(len(index))
    frame = pandas.DataFrame(series, index=rows, copy=len(arrays) >= _JOIN_FROM)
    frame.columns, frame.index = columns, index
    frame.attrs, frame.flags.allows_duplicate_labels = extras
    return frame


def _series(series: Any, chunks: Chunks) -> Reduced:
    return make_series, (_values(series), series.name, series.index.view(), _extras(series))


def make_series(array: Any, name: Any, index: Any, extras: tuple[Any, bool]) -> Any:
    import pandas

    series = pandas.Series(array, index=index, dtype=array.dtype, name=name, copy=False)
    series.attrs, series.flags.allows_duplicate_labels = extras
    return series


def _extras(table: Any) -> tuple[Any, bool]:
    return table.attrs, table.flags.allows_duplicate_labels


def _index(index: Any, chunks: Chunks) -> Reduced:
    return make_index, (_values(index), index.name)


def make_index(array: Any, name: Any) -> Any:
    import pandas

    return pandas.Index(array, dtype=array.dtype, name=name, copy=False, tupleize_cols=False)


def _arrow_column(column: Any, chunks: Chunks) -> Reduced:
    pyarrow = sys.modules["pyarrow"]
    if coded := _coded(column):
        return make_arrow_repeated, coded
    table, sink = pyarrow.table([column], names=[""]), _Pieces()
    with pyarrow.ipc.new_stream(pyarrow.PythonFile(sink, "w"), table.schema) as writer:
        writer.write_table(table)
    return make_arrow_column, (chunks.add(*sink.pieces, copied=False),)


def _coded(column: Any) -> tuple[Any, Any] | None:
    """The few texts that fill the column, and which is where."""
    if len(column) < compact.FROM_ROWS or str(column.type) not in ("string", "large_string"):
        return None
    pyarrow = sys.modules["pyarrow"]
    whole = pyarrow.table([column], names=[""]).column(0)
    sample = [chunk for window in compact.windows(len(whole)) for chunk in whole[window].chunks]
    if not compact.repeats(len(pyarrow.chunked_array(sample).unique())):
        return None
    try:
        coded = whole.dictionary_encode().chunks  # They all have the same dictionary.
    except pyarrow.ArrowCapacityError:
        return None
    texts = coded[0].dictionary
    if 2 * len(texts) > len(whole):  # The sample misled.
        return None
    codes = pyarrow.chunked_array([chunk.indices for chunk in coded])
    return texts, codes.cast(f"int{compact.bits(0, len(texts))}")


def make_arrow_repeated(texts: Any, codes: Any) -> Any:
    import pyarrow

    return pyarrow.chunked_array([texts.take(chunk) for chunk in codes.chunks])


def make_arrow_column(data: Buffer) -> Any:
    import pyarrow

    return pyarrow.ipc.open_stream(pyarrow.py_buffer(data)).read_all().column(0)


def _arrow_array(array: Any, chunks: Chunks) -> Reduced:
    make, arguments = _arrow_column(array, chunks)
    return make_arrow_array, (Call(make, *arguments),)


def make_arrow_array(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


_REDUCERS: list[tuple[str, str, Any]] = [
    ("numpy", "ndarray", _ndarray),
    ("pandas", "DataFrame", _frame),
    ("pandas", "Series", _series),
    ("pandas", "Index", _index),
    ("polars", "DataFrame", polars_columns.reduce_frame),
    ("polars", "Series", polars_columns.reduce_series),
    ("pyarrow", "ChunkedArray", _arrow_column),
]
