"""What a stop has to say on a throw-away machine."""

import html
import os
from contextlib import suppress

from nbflow.control.models import Report
from nbflow.core.words import printable


def keep_the_journal(report: Report) -> str | None:
    """For a run that waits in a journal which nobody has chosen to keep."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if report.status != "waiting" or not in_ci or os.environ.get("NBFLOW_JOURNAL"):
        return None
    return (
        "This machine's journal must be kept, or the next job starts over and repeats the steps.\n"
        f"Save it:     nbflow export {report.run} --out run.nbflow\n"
        "Restore it:  nbflow import run.nbflow\n"
        "Or point NBFLOW_JOURNAL at a folder that outlives the job, or at a postgresql:// URL."
    )


def summarise(report: Report) -> None:
    """Adds the stop to GitHub's job summary. It is one block of HTML, in which text stays text."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")) or report.run is None:
        return
    parts = [f"<h3>Run {_text(report.run)}: {report.status}</h3>"]
    parts += [f"<p>{_text(report.error)}</p>"] if report.error else []
    if report.waits:
        cells = ((wait.id, wait.kind, wait.name, wait.title) for wait in report.waits[:100])
        rows = "".join(f"<tr><td>{'</td><td>'.join(map(_text, row))}</td></tr>" for row in cells)
        parts.append(f"<table><tr><th>Request<th>Kind<th>Name<th>Title</tr>{rows}</table>")
    parts += [f"<p>{way.label}: <code>{_text(way.command)}</code></p>" for way in report.advice]
    # The stop itself matters more than its summary.
    with suppress(OSError), open(path, "a", encoding="utf-8") as summary:
        summary.write("".join(parts) + "\n\n")


def _text(text: str) -> str:
    return html.escape(printable(text, lines=False))
