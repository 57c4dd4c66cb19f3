"""`run` and `resume`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

from nbflow.cells import notebook
from nbflow.cells.launch import Launch
from nbflow.cells.notebook import Notebook
from nbflow.cli import terminal
from nbflow.control import driving
from nbflow.core.errors import UsageError
from nbflow.engine import runs
from nbflow.engine.flow import Options
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal
from nbflow.runner.notebooks import Job


def advance(journal: Journal, args: Namespace) -> driving.Outcome:
    if args.command == "run":
        if args.new and args.run:
            raise UsageError("--new starts a fresh run and --run goes on with one. Choose one.")
        return _notebook(journal, args, notebook.read(Path(args.notebook).absolute()), args.run)
    ledger = runs.root(Ledger.open(journal, args.run))
    if not (ledger.run.opened and ledger.run.opened.module):
        return _notebook(journal, args, driving.source_of(ledger), ledger.run.id)
    if args.params or args.out or args.kernel:
        raise UsageError(
            f"Run {ledger.run.id} is of a function: -p, --out and --kernel do not apply."
        )
    with redirect_stdout(sys.stderr):  # stdout is for the report alone
        return driving.resume_function(ledger, Options(dict(args.answer), args.retry))


def _notebook(
    journal: Journal, args: Namespace, source: Notebook, run: str | None
) -> driving.Outcome:
    launch = Launch(
        journal=journal.location,
        params=dict(args.params),
        answers=dict(args.answer),
        run=run,
        new=getattr(args, "new", False),
        retry=args.retry,
        dry_run=getattr(args, "dry_run", False),
    )
    progress = terminal.Progress()
    try:
        return driving.run(Job(source, launch, args.kernel, args.out and Path(args.out)), progress)
    finally:
        progress.close()
