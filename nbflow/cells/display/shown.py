"""A record's outputs in the journal: plain JSON, so that any process can read them."""

import msgspec

from nbflow.cells.display.outputs import Output
from nbflow.values.blobs import Blobs

OUTPUT = "<output>"  # stands where a variable's name would, for the file that holds the outputs
_INLINE = 4096

Packed = list[Output] | str  # the outputs, or the key of their file


class _Shown(msgspec.Struct):
    outputs: Packed = []


def pack(outputs: list[Output], blobs: Blobs) -> Packed:
    data = msgspec.json.encode(outputs)
    return outputs if len(data) <= _INLINE else blobs.put(data)


def unpack(packed: Packed, blobs: Blobs) -> list[Output]:
    if isinstance(packed, str):
        return msgspec.json.decode(blobs.get(packed), type=list[Output])
    return packed


def outputs_of(record: msgspec.Raw, blobs: Blobs) -> list[Output]:
    shown = msgspec.json.decode(record, type=_Shown | None)
    return unpack(shown.outputs, blobs) if shown else []
