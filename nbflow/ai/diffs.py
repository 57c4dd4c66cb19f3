"""What changed in a folder, as a unified diff."""

import difflib
import hashlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_LARGEST_TEXT = 1 << 20
_CHUNK = 1 << 20

# By name: a text file's text, or any other file's hash.
Snapshot = dict[str, str | bytes]


def snapshot(root: Path) -> Snapshot:
    files = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    regular = (file for file in files if file.is_file() and not file.is_symlink())
    return {file.relative_to(root).as_posix(): _content(file) for file in regular}


def _content(file: Path) -> str | bytes:
    if file.stat().st_size <= _LARGEST_TEXT and b"\0" not in (data := file.read_bytes()):
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def holds(file: Path, texts: Collection[str]) -> bool:
    """Whether the file's bytes contain one of the texts."""
    if not (wanted := [os.fsencode(text) for text in texts if text]):
        return False
    overlap, window = max(map(len, wanted)), b""
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            window = window[-overlap:] + chunk
            if any(each in window for each in wanted):
                return True
    return False


def changed(before: Snapshot, after: Snapshot) -> list[str]:
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def diff(before: Snapshot, after: Snapshot) -> str:
    names = changed(before, after)
    return "".join(line for n in names for line in _lines(n, before.get(n), after.get(n)))


def _lines(name: str, old: str | bytes | None, new: str | bytes | None) -> Iterator[str]:
    a = "/dev/null" if old is None else f"a/{name}"
    b = "/dev/null" if new is None else f"b/{name}"
    if isinstance(old, bytes) or isinstance(new, bytes):
        yield f"Binary files {a} and {b} differ\n"
    elif not (old or new):
        yield f"--- {a}\n+++ {b}\n"
    else:
        for line in difflib.unified_diff(_split(old), _split(new), a, b):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _split(text: str | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text or "")
