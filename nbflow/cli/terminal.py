"""Text for a terminal. Whatever came from a user is made printable first."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from nbflow.control import terms
from nbflow.control.models import Advice, Report, Request
from nbflow.core.words import printable, uncoloured

if TYPE_CHECKING:
    from nbflow.cells.notebook import Cell


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def emit(value: Any) -> None:
    # Through msgspec, which knows dates and decimals and writes NaN as null.
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [
        [printable("" if cell is None else str(cell), lines=False) for cell in row]
        for row in (headings, *rows)
    ]
    widths = [min(max(map(len, column)), 80) for column in zip(*lines, strict=True)]
    say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def advise(advice: Sequence[Advice]) -> None:
    width = max((len(way.label) for way in advice), default=0) + 1
    for way in advice:
        say(f"{way.label + ':':<{width}}  {way.command}")


def _terms(request: Request) -> None:
    about = [("About", request.description)] if request.description else []
    rows = [*about, *terms.labels(request), *terms.facts(request)]
    rows += [(f"Field {field.name}", field.summary) for field in terms.fields(request.form)]
    width = max((len(label) for label, _ in rows), default=0) + 1
    for label, text in rows:
        say(printable(f"  {label + ':':<{width}}  {text}", lines=False))


def report(shown: Report, evidence: dict[str, str]) -> None:
    if shown.run:
        say(f"Run {shown.run}: {shown.status}")
    in_full = {request.id: request for request in shown.requests}
    for wait in shown.waits[:10]:
        say(f"\n{wait.name}: {printable(wait.title, lines=False)}")
        if request := in_full.get(wait.id):
            _terms(request)
        if text := evidence.get(wait.id, "").rstrip():
            say(textwrap.indent(uncoloured(text), "  | ", lambda line: True))
    if len(shown.waits) > 10:
        say(f"\n{len(shown.waits) - 10} more are waiting. See: nbflow inbox")
    for problem in shown.problems:
        say(problem)
    if shown.question and shown.question.detail:
        say(f"\n{shown.question.detail.rstrip()}\n")
    if shown.error:
        say(shown.error)
    if shown.digest:
        say(f"Result: {json.dumps(shown.result, ensure_ascii=False)}\nDigest: {shown.digest}")
    if shown.advice:
        say()
        advise(shown.advice)


class Progress:
    """Prints and footers go to stderr. On a terminal, so does the cell that is running."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._status = ""
        self._midline = False

    def began(self, cell: "Cell", total: int) -> None:
        what = f"{cell.magic} {cell.name}" if cell.magic else cell.text.strip().splitlines()[0]
        status = f"[{cell.number}/{total}] {printable(what, lines=False)}"
        self._status = status[: shutil.get_terminal_size().columns - 1]
        self._write("\n" if self._midline else "")

    def printed(self, text: str) -> None:
        self._write("\r".join(map(printable, uncoloured(text).split("\r"))))

    def said(self, text: str) -> None:
        self._write(("\n" if self._midline else "") + printable(text) + "\n")

    def close(self) -> None:
        self._status = ""
        self._write("\n" if self._midline else "")

    def _write(self, text: str) -> None:
        erase = "\r\x1b[K" if self._terminal and not self._midline else ""
        self._midline = not text.endswith("\n") if text else self._midline
        status = self._status if self._terminal and not self._midline else ""
        print(erase + text + status, end="", file=sys.stderr, flush=True)
