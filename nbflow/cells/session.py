"""nbflow's state in one kernel: its journal, and the pass that the cells belong to."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbflow.cells import frontend, launch, notebook, papermill
from nbflow.cells.frontend import Saved
from nbflow.cells.namespace.trail import Trail
from nbflow.cells.notebook import MAGIC, Notebook
from nbflow.core import actions, gate, names
from nbflow.core import events as ev
from nbflow.core.decide import Call
from nbflow.core.errors import (
    BadScript,
    CellFailed,
    JournalError,
    PermissionDenied,
    Refused,
    Rejected,
    Suspended,
    UsageError,
    WaitCancelled,
)
from nbflow.core.place import Place
from nbflow.engine.context import current
from nbflow.engine.documents import answers_from_environment
from nbflow.engine.failures import describe
from nbflow.engine.files import evidence
from nbflow.engine.flow import Flow, Options
from nbflow.engine.ledger import Ledger
from nbflow.engine.rehearsal import rehearsal
from nbflow.journal import Journal, locate, open_journal
from nbflow.values.analysis.nested import secrets_in
from nbflow.values.analysis.reads import reads
from nbflow.values.analysis.source import Source, parse

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


_NO_FAILURES = (
    BadScript,
    Suspended,
    Rejected,
    WaitCancelled,
    Refused,
    JournalError,
    KeyboardInterrupt,
)


class Session:
    def __init__(self, shell: "InteractiveShell") -> None:
        self.shell = shell
        self.trail = Trail(shell.user_ns)
        self.current: Pass | None = None
        self.held = ExitStack()  # under `nbflow run`, the run's lock until the kernel ends
        self._location: str | None = None
        self._rehearsal: Journal | None = None
        self.reopen: Callable[[], object] | None = None  # runs the workflow cell's opening again
        self._outdated = False  # by parameters that came after the workflow cell
        self.secrets: set[str] = set()  # every secret's text that a cell has bound
        self._before: dict[str, int] = {}
        self._read: tuple[Source, dict[str, str]] | None = None

    @property
    def launch(self) -> launch.Launch | None:
        """Not kept: IPython's configuration may load nbflow before the runner has spoken."""
        return launch.current

    @property
    def journal(self) -> Journal:
        if self._location is None:
            # Found once, from where the kernel began, so that a chdir cannot move it.
            told, start = self.launch, Path(self.shell.starting_dir)
            self._location = told.journal if told else locate(None, start)
            if told and told.replay_only:
                self._rehearsal = rehearsal(open_journal(self._location))
        return self._rehearsal or open_journal(self._location)

    def require(self, magic: str) -> "Pass":
        if (frame := current.get()) and frame.task:
            raise UsageError(f"A step cannot hold a %%{magic}. Move it to a cell of its own.")
        if self._outdated and self.reopen:
            self._outdated = False
            self.reopen()
        if self.current is None:
            raise UsageError(f"%%{magic} needs a workflow. Run a %%workflow NAME cell first.")
        actions.require_live(self.current.ledger.refresh())
        return self.current

    def evaluate(self, text: str, where: str) -> Any:
        """A type that a magic's line names."""
        try:
            return eval(text, self.shell.user_ns)
        except Exception as error:
            raise UsageError(
                f"{where} cannot find {text}: {error}. Define it in a cell above."
            ) from None

    def parameters(self) -> dict[str, Any]:
        """papermill's, whose cell may have run before nbflow was loaded."""
        if self.launch or not (self.shell.history_manager and frontend.in_batch(self.shell)):
            return {}
        cells = map(papermill.parameters, self.shell.history_manager.input_hist_raw)
        return {name: value for found in cells for name, value in found.items()}

    def may_suspend(self, source: Source) -> None:
        """Notes what a cell is about to read, if it may have to be executed a second time."""
        if self.launch and self.launch.wait:
            self._read = source, reads(source, self.shell.user_ns).digests

    def park(self, cell: str) -> None:
        """Lets go of the run while it waits. Raises unless the cell would do the same again."""
        self.held.close()
        if not (self.current and self._read):
            raise Refused("The run was suspended outside a flow or approval cell.")
        (source, before), flow = self._read, self.current.flow
        if not before.items() <= reads(source, self.shell.user_ns).digests.items():
            raise Refused("The cell has changed a value that it reads.")
        waits = flow.ledger.run.pending.values()
        if any(wait.requested.child and names.cell(wait.name) != cell for wait in waits):
            raise Refused("Only the cell that began a child run can go on with it.")

    def unpark(self) -> None:
        assert self.current
        self.held.enter_context(self.current.driving())

    def before_cell(self, info: Any) -> None:
        self._read = None
        self._before = {name: id(value) for name, value in self.shell.user_ns.items()}
        if self.current:
            deleted = frontend.request(self.shell).get("metadata", {}).get("deletedCells", [])
            self.current.forget_cells(deleted)

    def after_cell(self, result: Any) -> None:
        if result is None:
            return
        namespace, text = self.shell.user_ns, result.info.raw_cell
        bound = {n: v for n, v in namespace.items() if self._before.get(n) != id(v)}
        self.secrets.update(secrets_in(bound.values()))
        if self.current and papermill.parameters(text) and self.parameters():
            self._outdated = True
        if error := result.error_in_exec or result.error_before_exec:
            self._note_failure(error)
        if (magic := MAGIC.match(text)) and magic[1] in ("step", "approval"):
            return
        # Whatever a plain cell binds is new input, even if it equals what a step left.
        self.trail.forget([*bound, *(self._before.keys() - namespace.keys())])
        if any(name in text for name in self.trail.tracked()):
            self.trail.forget(self._binds(text))

    def _note_failure(self, error: BaseException) -> None:
        """Under a runner any cell's error fails the run. By hand it is just an experiment."""
        harmless = isinstance(error, _NO_FAILURES) and not isinstance(error, PermissionDenied)
        if harmless or not (self.current and frontend.in_batch(self.shell)):
            return
        cause = error.__cause__ if isinstance(error, CellFailed) else error
        stop = self.current.ledger.run.stop
        if cause and not (stop and (stop.message == str(error) or self.current.told)):
            failure = describe(cause, self.secrets)
            self.current.ledger.commit(lambda run, now: actions.fail(run, failure, now))

    def _binds(self, text: str) -> frozenset[str]:
        with suppress(SyntaxError, ValueError):
            return parse(text, self.shell).binds
        return frozenset()

    def maker(self, name: str) -> str:
        """The plain cell that last bound a variable, as the user knows it."""
        history = self.shell.history_manager.input_hist_raw if self.shell.history_manager else []
        for count, text in reversed(list(enumerate(history))):
            if name in text and name in self._binds(text):
                return f"cell [{count}]"
        return "the cell that makes it"


class Pass:
    """One trip down the notebook, from its workflow cell."""

    def __init__(self, session: Session, ledger: Ledger, saved: Saved | Notebook) -> None:
        self.ledger = ledger
        self.place = Place()
        launch = session.launch
        options = (
            Options(launch.answers, launch.retry) if launch else Options(answers_from_environment())
        )
        self.flow = Flow(ledger, replace(options, progress=not frontend.in_batch(session.shell)))
        self.flow.known.secrets = session.secrets
        self.told = False  # flow code has stopped the run, and recorded why
        self.result: tuple[str, str] | None = None
        self._shell = session.shell
        self._saved: Saved | Notebook | None = saved
        self._cells: dict[str, tuple[str | None, str]] = {}  # by name: the cell's id and text

    def driving(self) -> AbstractContextManager[None]:
        run = self.ledger.run.id

        def waiting(holder: str) -> None:
            print(f"Waiting for {holder}, which is driving run {run}.", file=sys.stderr, flush=True)

        return self.ledger.journal.lock(run, waiting)

    def changed_files(self, call: Call, now: float) -> ev.Stopped | None:
        """Stops a step if an approval above it showed a file that has changed since."""
        run, place, sees = self.ledger.run, self.place, self.flow.known.stack.sees
        cell = names.cell(call.effect)
        for name, wait in () if call.pure else run.waits.items():
            if not (wait.requested.files and wait.passed):
                continue
            if wait.requested.gate and name in gate.behind(run, place, call):
                sees.setdefault(name, partial(gate.shows, run, place, name, wait.requested.after))
            elif wait.requested.gate or name not in sees or names.cell(name) == cell:
                continue
            if not place.above(cell, names.cell(name)) and (
                what := evidence.changed(self.flow, wait)
            ):
                return gate.tampered(run, call, now, name, what)
        return None

    def look(self) -> Notebook | None:
        """Brings the outline up to date with the saved notebook."""
        saved = self._saved.notebook() if isinstance(self._saved, Saved) else self._saved
        self.place.outline = saved.workflows[self.ledger.run.created.workflow] if saved else []
        return saved

    def arrive(self, name: str, text: str) -> None:
        """Checks that this is the only cell of its name, and one of this workflow's."""
        saved, batch = self.look(), frontend.in_batch(self._shell)
        if saved and batch and isinstance(self._saved, Saved) and not _holds(saved, name, text):
            self._saved = None  # nbclient is running some other notebook than that file
            saved = self.look()
        if saved:
            self._check_saved(saved, name)
        cell_id = frontend.request(self._shell).get("metadata", {}).get("cellId")
        self.forget_cells([cell_id] if cell_id else [], but=name)  # it may have been renamed
        first_id, first_text = self._cells.setdefault(name, (cell_id, text))
        if (cell_id and first_id and cell_id != first_id) or (
            batch and not saved and text != first_text
        ):
            raise UsageError(
                f'Two cells are named "{name}". Rename one of them. '
                "If you have replaced the cell, run the %%workflow cell again."
            )

    def _check_saved(self, saved: Notebook, name: str) -> None:
        workflow = self.ledger.run.created.workflow
        saved.require_unique_names(workflow)
        owners = [w for w, cells in saved.workflows.items() if name in (n for _, n in cells)]
        if owners and workflow not in owners:
            raise UsageError(
                f'"{name}" belongs to workflow "{owners[0]}", but "{workflow}" is open. '
                "Run that workflow's cell first."
            )

    def forget_cells(self, ids: list[str], but: str = "") -> None:
        for name in [n for n, (cell_id, _) in self._cells.items() if cell_id in ids and n != but]:
            del self._cells[name]
            self.place.tried.discard(name)
            self.place.blocked.discard(name)


def _holds(saved: notebook.Notebook, name: str, text: str) -> bool:
    def squeezed(source: str) -> str:
        return "".join(source.split())

    return any(c.name == name and squeezed(c.text).endswith(squeezed(text)) for c in saved.cells)
