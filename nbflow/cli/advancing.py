"""`run` and `resume`."""

import sys
from argparse import Namespace
from contextlib import closing, redirect_stdout
from pathlib import Path

from nbflow.cells import notebook
from nbflow.cells.launch import Launch
from nbflow.cli import terminal
from nbflow.control import driving
from nbflow.control.waiting import Vigil
from nbflow.core.errors import UsageError
from nbflow.engine import runs
from nbflow.engine.flow import Options
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal


def advance(journal: Journal, args: Namespace) -> driving.Outcome:
    with closing(terminal.Progress()) as progress:
        return (_run if args.command == "run" else _resume)(journal, args, progress)


def _run(journal: Journal, args: Namespace, progress: terminal.Progress) -> driving.Outcome:
    from nbflow.runner.notebooks import Job

    if args.new and args.run:
        raise UsageError("--new starts a fresh run and --run goes on with one. Choose one.")
    source, launch = notebook.read(Path(args.notebook).absolute()), _launch(journal, args, args.run)
    return driving.run(Job(source, launch, args.kernel, args.out and Path(args.out)), progress)


def _resume(journal: Journal, args: Namespace, progress: terminal.Progress) -> driving.Outcome:
    ledger = runs.root(Ledger.open(journal, args.run))
    if not (ledger.run.opened and ledger.run.opened.module):
        launch = _launch(journal, args, ledger.run.id)
        return driving.resume(ledger, launch, progress, args.kernel, args.out and Path(args.out))
    if args.params or args.out or args.kernel:
        raise UsageError(
            f"Run {ledger.run.id} is of a function: -p, --out and --kernel do not apply."
        )
    vigil = Vigil(journal, progress) if args.wait else None
    with redirect_stdout(sys.stderr):  # stdout is for the report alone
        return driving.resume_function(ledger, Options(dict(args.answer), args.retry), vigil)


def _launch(journal: Journal, args: Namespace, run: str | None) -> Launch:
    return Launch(
        journal=journal.location,
        params=dict(args.params),
        answers=dict(args.answer),
        run=run,
        new=getattr(args, "new", False),
        retry=args.retry,
        dry_run=getattr(args, "dry_run", False),
        wait=args.wait,
    )
