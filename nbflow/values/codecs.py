"""The user's own ways to turn a type into bytes and back."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from nbflow.core.errors import UsageError, ValueUnavailable
from nbflow.values.blobs import Buffer

T = TypeVar("T")


class Codec(NamedTuple):
    name: str
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


_by_type: dict[type, Codec] = {}
_by_name: dict[str, Codec] = {}


def register_codec(
    type: type[T], *, name: str, encode: Callable[[T], bytes], decode: Callable[[bytes], T]
) -> None:
    """Store and compare instances of exactly `type`, wherever nested, by the bytes of `encode`.

    Equal values must give equal bytes. `name` is stored with each value and finds `decode` again,
    so register the codec in a plain cell, above the steps that need it.
    """
    if not inspect.isclass(type) or type.__module__ == "builtins":
        raise UsageError(f'Codec "{name}" needs a class that is not built in, not {type!r}.')
    _by_type[type] = _by_name[name] = Codec(name, encode, decode)


def codec_for(kind: type) -> Codec | None:
    return _by_type.get(kind)


def decode(name: str, data: Buffer) -> Any:
    if name not in _by_name:
        raise ValueUnavailable(f'it needs the codec "{name}": call nbflow.register_codec first')
    return _by_name[name].decode(bytes(data))
