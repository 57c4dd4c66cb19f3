"""What a kernel can learn about the front end, and about the notebook that it is running."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbflow.cells import notebook
from nbflow.cells.notebook import Notebook
from nbflow.core.errors import UsageError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def request(shell: "InteractiveShell") -> dict[str, Any]:
    """The message that asked for the running cell. Empty outside a kernel."""
    return getattr(shell, "parent_header", None) or {}


def in_batch(shell: "InteractiveShell") -> bool:
    """Whether nbclient runs this kernel: then nobody is there, and each cell runs once."""
    history = getattr(shell.history_manager, "hist_file", None)
    return str(history) == ":memory:" and not request(shell).get("content", {}).get("allow_stdin")


class Saved:
    """Follows the saved copy of the notebook that declares a workflow."""

    def __init__(self, shell: "InteractiveShell", workflow: str) -> None:
        self._folder = Path(shell.starting_dir)
        self._workflow = workflow
        hint = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        self._file = self._folder / hint if hint and not in_batch(shell) else None
        self.ambiguous = False  # several files hold the same cells
        self._load()

    def notebook(self) -> Notebook | None:
        if _stamp(self._file) != self._stamp:
            self._load()
        return self._notebook

    def _load(self) -> None:
        if self._file and _stamp(self._file):
            self._notebook = self._read(self._file)
        else:
            self._notebook = self._search()
            self._file = self._notebook.path if self._notebook else self._file
        self._stamp = _stamp(self._file)

    def _read(self, path: Path) -> Notebook | None:
        with suppress(UsageError):
            if self._workflow in (found := notebook.read(path)).workflows:
                return found
        return None

    def _search(self) -> Notebook | None:
        """The front end's hint is missing, or stale after a rename."""
        found = list(filter(None, map(self._read, sorted(self._folder.glob("*.ipynb")))))
        outlines = {tuple(each.workflows[self._workflow]) for each in found}
        self.ambiguous = len(found) > 1
        return found[0] if len(outlines) == 1 else None


def _stamp(path: Path | None) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns if path else None
    return None
