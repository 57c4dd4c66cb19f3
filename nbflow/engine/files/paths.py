"""The paths that `nbflow.path` gives. Using one tells the workspace which attempt needs it."""

import os
import sys
import threading
from pathlib import Path, PosixPath, PurePath, WindowsPath

from nbflow.core.errors import UsageError
from nbflow.engine.context import Frame, active
from nbflow.engine.files import folders
from nbflow.engine.files.workspace import Use, Workspace
from nbflow.values.codecs import register_codec

if sys.platform == "win32":
    _Native = WindowsPath
else:
    _Native = PosixPath

_creating = threading.Lock()


def workspace(frame: Frame) -> Workspace:
    assert frame.flow
    known = frame.flow.known
    with _creating:
        known.workspace = known.workspace or Workspace(frame.ledger, known.stack)
    return known.workspace


def use_of(frame: Frame) -> Use | None:
    with _creating:
        if frame.task and frame.use is None:
            frame.use = Use(frame.task.id)
    return frame.use or (frame.flow.known.showing if frame.flow else None)


def _reach(frame: Frame, name: str) -> Path:
    space = workspace(frame)
    if not (frame.task or frame.branch or space.owned()):
        # A plain cell holds no lock, and must not clear the folder under another driver.
        with frame.ledger.journal.lock(frame.ledger.run.id, _waiting):
            space.own()
    return space.reach(name, use_of(frame))


def _waiting(holder: str) -> None:
    print(f"Waiting for {holder}, which is using the run's files.", file=sys.stderr, flush=True)


class RunPath(_Native):
    """Stands for a name in the files of whichever run is open, so a fork can inherit it."""

    def _text(self) -> str:
        return super().__str__()

    def _place(self) -> tuple[Frame, str] | None:
        if (frame := active()) is None or frame.flow is None:
            return None
        top = folders.private(frame.ledger.journal, "").parts
        inside = self.parts[len(top) :]
        if self.parts[: len(top)] != top or inside[1:2] != ("work",):
            return None
        return frame, folders.checked(PurePath(*inside[2:]))

    def __fspath__(self) -> str:
        place = self._place()
        return str(_reach(*place)) if place else self._text()

    def __str__(self) -> str:
        if (place := self._place()) and not place[0].task:
            workspace(place[0]).spelled.add(place[1])
        return self.__fspath__()

    def __repr__(self) -> str:
        place = self._place()
        return f"nbflow.path({place[1]!r})" if place else f"Path({self._text()!r})"

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        """Does not bring in a folder's files only to find that it exists."""
        place = self._place()
        if not (place and exist_ok and workspace(place[0]).is_folder(place[1])):
            super().mkdir(mode, parents, exist_ok)


def _frame() -> Frame:
    if (frame := active()) and frame.relay:
        raise UsageError(
            "nbflow.path is not available in another process. Return the data and write it in "
            "another step, or map this one on threads."
        )
    if frame is None or frame.flow is None:
        raise UsageError(
            "nbflow.path needs a run. Run the %%workflow cell first, or call it in a workflow."
        )
    return frame


def path(name: str | os.PathLike[str] = "") -> Path:
    """A path in the run's private copy of its files folder. Without a name, the folder."""
    frame = _frame()
    place = name._place() if isinstance(name, RunPath) else None
    name, space = place[1] if place else folders.checked(name), workspace(frame)
    if not space.is_folder(name) and frame.task:
        _reach(frame, name)  # now, since a thread that the step starts does not know the step
    return RunPath(space.root, name)


def _encode(value: RunPath) -> bytes:
    place = value._place()
    if place and place[0].flow and (showing := place[0].flow.known.showing) and not place[0].task:
        showing.named.add(place[1])
    return os.fsencode(f"+{place[1]}" if place else f"-{value._text()}")


def _decode(data: bytes) -> RunPath:
    text = os.fsdecode(data)
    return RunPath(workspace(_frame()).root, text[1:]) if text[0] == "+" else RunPath(text[1:])


register_codec(RunPath, name="nbflow.path", encode=_encode, decode=_decode)
