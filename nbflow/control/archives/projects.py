"""An archive's paths are relative to the project, and must stay inside the one that takes it."""

import os
from pathlib import Path, PurePath

from msgspec.structs import replace

from nbflow.control.archives.container import Flaw
from nbflow.core import events as ev
from nbflow.core.state import Run
from nbflow.engine.files import folders
from nbflow.journal import Journal, places
from nbflow.journal.layout import DEFAULT
from nbflow.journal.locate import marked_root


def origin(run: Run) -> Path:
    """The project that a root run belongs to."""
    here = Path.cwd()
    home = Path(run.opened.home) if run.opened and run.opened.home else here
    return marked_root(home) or (here if home.is_relative_to(here) else home)


def destination(journal: Journal, run: Run) -> Path:
    """The journal's own project if it has the run's code, or else the one around here."""
    own, code = journal.folder.parent, run.opened and run.opened.path
    if journal.folder.name == DEFAULT and os.path.exists(own / (code or "")):
        return own
    return marked_root(Path.cwd()) or Path.cwd()


def leaving(event: ev.Event, project: Path) -> ev.Event:
    if not isinstance(event, ev.Opened):
        return event
    opened = places.moved(event, lambda path: places.relative(path, project) or ".")
    if event.path and opened.path == ".":
        # As for an installed package, which is then imported by its name alone.
        depth = (event.module or "").count(".") + 1 + event.path.endswith("__init__.py")
        return replace(opened, path="/".join(PurePath(event.path).parts[1:][-depth:]))
    return opened


def arriving(event: ev.Event, project: Path) -> ev.Event:
    if not isinstance(event, ev.Opened):
        return event

    def place(path: str) -> str:
        if PurePath(path).anchor or not _is_inside(project / path, project):
            raise Flaw(f"it has the path {ascii(path)[:80]}, which leads out of the project")
        return places.absolute(path, project)

    opened = places.moved(event, place)
    files = Path(opened.home or project, opened.files_dir or "")
    if opened.files_dir and (opened.files_dir[0] == "~" or not _is_inside(files, project)):
        # Only the workflow's code may name such a folder, and it does so on every pass.
        return replace(opened, files_dir=None)
    return opened


def _is_inside(path: Path, project: Path) -> bool:
    if "\0" in str(path):
        return False
    name = places.relative(os.path.realpath(path), project.resolve())
    return name is not None and not folders.is_reserved(name)
