"""Content-addressed files. A blob's key is the hash of its bytes, so every read verifies it."""

import contextlib
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import xxhash

from nbflow.core.errors import ValueUnavailable

Buffer = bytes | bytearray | memoryview

MAP_FROM = 1 << 20
# Each map keeps a file descriptor, and some systems allow a process only 256.
MOST_MAPS = 128
_STRIDE = 1 << 22
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def checksum(data: Buffer, *more: Buffer) -> str:
    if not more:
        return xxhash.xxh3_128_hexdigest(data)
    hasher = xxhash.xxh3_128(data)
    for piece in more:
        hasher.update(piece)
    return hasher.hexdigest()


class Blobs:
    """A folder of blobs, private to its owner and made on the first `put`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    def put(self, data: Buffer, *more: Buffer) -> str:
        """Store the pieces as one blob and give its key. It then survives a power loss."""
        key = checksum(data, *more)
        try:
            os.utime(self.folder / key)
            self.get(key)
        except (OSError, ValueUnavailable):
            self._write(key, [data, *more])
        # Also for a blob that was there: its writer may have died before this sync.
        _sync_folder(self.folder)
        return key

    def get(self, key: str) -> memoryview:
        """The verified bytes of a blob. Writing to them leaves the file as it is."""
        try:
            data = _read(self.folder / key)
        except FileNotFoundError:
            raise ValueUnavailable(f"the file {self.folder / key} is missing") from None
        except OSError as error:
            raise ValueUnavailable(f"the file {self.folder / key} is unreadable: {error}") from None
        if checksum(data) != key:
            raise ValueUnavailable(f"the file {self.folder / key} is damaged")
        return data

    def scan(self) -> Iterator[tuple[str, int, float]]:
        """Key, size and modification time of every file, half-written leftovers included."""
        for path in self.folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                yield path.name, status.st_size, status.st_mtime

    def remove(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

    def _write(self, key: str, pieces: list[Buffer]) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _sync_folder(self.folder.parent)
        descriptor, partial = tempfile.mkstemp(dir=self.folder, prefix="partial-")
        try:
            with open(descriptor, "wb") as file:
                for piece in pieces:
                    _stream(file, memoryview(piece))
                file.flush()
                os.fsync(descriptor)
            os.replace(partial, self.folder / key)
        finally:
            Path(partial).unlink(missing_ok=True)


def _stream(file: BinaryIO, data: memoryview) -> None:
    """Write, and have the disk start on each part instead of idling until the sync."""
    for start in range(0, len(data), _STRIDE):
        if file.write(data[start : start + _STRIDE]) == _STRIDE and hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError):  # Linux takes this hint as "write it out now".
                os.posix_fadvise(
                    file.fileno(), file.tell() - _STRIDE, _STRIDE, os.POSIX_FADV_DONTNEED
                )


def _read(path: Path) -> memoryview:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size >= MAP_FROM and len(_maps) < MOST_MAPS:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            _maps.add(mapped)
            return memoryview(mapped)
        data = bytearray(size)
        file.readinto(data)
        return memoryview(data)


def _sync_folder(folder: Path) -> None:
    if os.name != "posix":  # Windows cannot open a folder, and journals renames itself.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
