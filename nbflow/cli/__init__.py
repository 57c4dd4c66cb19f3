"""The terminal face."""

import json
import os
import sys
from collections.abc import Sequence

from nbflow.cli import parser
from nbflow.core.errors import JournalError, NbflowError, UsageError, ValueUnavailable
from nbflow.core.words import printable

_REPORT = {"run": None, "workflow": None, "status": None, "result": None, "digest": None}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = parser.build().parse_args(words)
        from nbflow.cli import commands

        code = commands.execute(arguments)
        sys.stdout.flush()
        return code
    except NbflowError as error:
        print(printable(str(error)), file=sys.stderr)
        if "--json" in words:
            reports = {"run", "resume", "status"} & set(words[:2])
            print(json.dumps((_REPORT | {"waits": []} if reports else {}) | {"error": str(error)}))
        broken = isinstance(error, JournalError | ValueUnavailable)
        return 1 if broken else 2
    except BrokenPipeError:  # as in `nbflow log RUN | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130


def in_notebook(words: list[str], journal: str, run: str | None) -> None:
    """`%nbflow`: the same commands, where the run may be left out."""
    from nbflow.cli import commands

    try:
        arguments = parser.build(current_run=True).parse_args(words)
    except SystemExit:  # --help
        return
    arguments.journal = arguments.journal or journal
    if getattr(arguments, "run", "") is None and arguments.command != "run":
        if run is None:
            raise UsageError("No run is open. Run the %%workflow cell, or name a run.")
        arguments.run = run
    commands.execute(arguments)
