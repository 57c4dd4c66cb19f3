"""A working folder, which knows what it was given and so what has changed in it."""

import os
import stat
import time
from pathlib import Path

from nbflow.core import events as ev
from nbflow.engine.files import folders
from nbflow.values.blobs import Blobs, copy_file

Stamp = tuple[int, int, int, int] | None

_TICK_NS = 3 * 10**9  # longer than the coarsest file system's


def stamp(path: Path) -> Stamp:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class Desk:
    def __init__(self, root: Path, blobs: Blobs) -> None:
        self.root, self._blobs = root, blobs
        self.laid: ev.Versions = {}
        self._stamps: dict[str, Stamp] = {}
        root.mkdir(parents=True, exist_ok=True)

    def touched(self, name: str) -> bool:
        return stamp(self.root / name) != self._stamps.get(name)

    def lay(self, name: str, key: str | None) -> None:
        """Puts a recorded version there, or none."""
        if self.laid.get(name) != key or self.touched(name):
            self.remove(name)
            if key:
                self._blobs.copy_to(key, self._room(name))
        self._hold(name, key)

    def copy(self, name: str, source: Path) -> str:
        self.remove(name)
        key = copy_file(source, target := self._room(name))
        status = source.stat()
        os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._hold(name, key)
        return key

    def take(self, name: str) -> str | None:
        """Stores what is there now."""
        folders.refuse_links(self.root, folders.checked(name))
        path = self.root / name
        key = self._blobs.put_file(path) if path.is_file() else None
        self._hold(name, key)
        return key

    def remove(self, name: str) -> None:
        if link := folders.link_in(self.root, name):
            (self.root / link).unlink()
        elif stamp(self.root / name):
            (self.root / name).unlink()
        self.laid[name] = self._stamps[name] = None

    def _room(self, name: str) -> Path:
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        folders.clear_away(path)
        return path

    def _hold(self, name: str, key: str | None) -> None:
        path, aged = self.root / name, time.time_ns() - _TICK_NS
        # Or a write of the same size within one tick of the clock would go unseen.
        if key and self.touched(name) and path.stat().st_mtime_ns > aged:
            os.utime(path, ns=(aged, aged))
        self.laid[name], self._stamps[name] = key, stamp(path)
