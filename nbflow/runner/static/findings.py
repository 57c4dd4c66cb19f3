"""What is wrong with a notebook, and the comment that silences it."""

import re
from dataclasses import dataclass

from nbflow.cells.notebook import Cell

_SILENCE = re.compile(r"#\s*nbflow:\s*ignore(?:\s*\[([^\]]*)\]|(?![\w\[-]))")


@dataclass(frozen=True, order=True)
class Finding:
    cell: int
    line: int  # in the cell, from 1
    code: str
    message: str  # the cause, then the fix


def magic_line(cell: Cell) -> int:
    """Blank lines may precede a cell magic, and anything may precede `%workflow`."""
    lines = enumerate(cell.text.split("\n"), 1)
    starts = (f"%%{cell.magic}", f"%{cell.magic}")
    return next((number for number, text in lines if text.lstrip().startswith(starts)), 1)


def at_magic(cell: Cell, code: str, message: str) -> Finding:
    return Finding(cell.number, magic_line(cell), code, message)


def silenced(finding: Finding, cell: Cell) -> bool:
    comment = _SILENCE.search("".join(cell.text.split("\n")[finding.line - 1 : finding.line]))
    if comment is None:
        return False
    return comment[1] is None or finding.code in comment[1].replace(",", " ").split()
