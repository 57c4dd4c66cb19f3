"""`worker`."""

import sys
from argparse import Namespace

from nbflow.cli import terminal
from nbflow.control.models import PassInfo
from nbflow.control.worker import Worker
from nbflow.core.words import printable, span
from nbflow.journal import Journal


def work(journal: Journal, args: Namespace) -> None:
    passes: list[PassInfo] = []

    def passed(info: PassInfo) -> None:
        at = info.ended_at.astimezone().isoformat(timespec="seconds")
        why = f": {info.error}" if info.error else ""
        _log(f"{at} {info.run} {info.status} after {span(info.seconds)}{why}")
        if args.json:
            passes.append(info)

    if not args.once:
        _log(f"Watching {journal.location}. Ctrl-C stops the worker.")
    Worker(journal, passed, _log, jobs=args.jobs, once=args.once).work()
    if args.json:
        terminal.emit([info.model_dump() for info in passes])


def _log(text: str) -> None:
    print(printable(text, lines=False), file=sys.stderr, flush=True)
