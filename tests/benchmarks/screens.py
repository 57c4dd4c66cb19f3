"""The inbox and the panel on a large journal, and what an open card costs."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil
from journal import created, seconds, step
from timing import command, table

from nbflow.core import events as ev
from nbflow.journal import Journal, open_journal

sys.path.append(str(Path(__file__).parent.parent))
from harness import PAYMENT, SETUP, WORKFLOW, Kernel

ROUNDS, WATCHED = 3, 20


def waiting_journal(location: Path, runs: int = 10_000, events: int = 100) -> Journal:
    """That many runs of that many events, each of which waits for an approval."""
    journal = open_journal(str(location))
    done = [event for number in range(events // 2 - 1) for event in step(number)]
    for number in range(runs):
        run = f"bench-{number:06x}"
        wait = ev.Requested(
            at=time.time(),
            effect="review",
            request=f"{run}.{number:08x}",
            fingerprint={},
            title=f"Pay invoice {number}?",
            terms=ev.Terms(priority="" if number % 10 else "high", tags=["suppliers"]),
        )
        journal.append(run, 0, [created(run), *done, wait], sync=False)
    journal.flush()
    return journal


def first_and_again(folder: Path, before: list[str], cell: str) -> str:
    """From the request to the last message, in a new kernel. A browser's drawing is not in it."""
    times = []
    for _ in range(ROUNDS):
        with closing(Kernel(folder, {})) as kernel:
            kernel.ok(*before)
            times.append([seconds(lambda: kernel.ok(cell)) for _ in range(2)])
    first, again = map(statistics.median, zip(*times, strict=True))
    return f"{first:.2f} s, then {again:.2f} s"


def open_card(folder: Path) -> float:
    """The share of a core that the whole kernel uses."""
    with closing(Kernel(folder, {})) as kernel:
        assert kernel.run_all(PAYMENT).error == "Suspended"
        process = psutil.Process(kernel.manager.provisioner.process.pid)
        time.sleep(5)  # for the journal's move after the last commit
        before = sum(process.cpu_times()[:2])
        time.sleep(WATCHED)
        return (sum(process.cpu_times()[:2]) - before) / WATCHED


def measurements(folder: Path) -> Iterator[tuple[str, str]]:
    journal = waiting_journal(folder / ".nbflow")
    yield "inbox widget, first page", first_and_again(folder, [SETUP], "%nbflow inbox")
    took = statistics.median(command("nbflow", "inbox", cwd=folder) for _ in range(ROUNDS))
    yield "`nbflow inbox`, whole process", f"{took:.2f} s"
    yield "kernel with an open card", f"{open_card(folder):.2%} of a core"
    [run] = journal.runs(workflow="demo")
    effects = [event for number in range(10_000) for event in step(number)]
    journal.append(run.run, len(journal.read(run.run)), effects)
    journal.flush()
    yield "panel of 10,000 effects", first_and_again(folder, [SETUP, WORKFLOW], "%nbflow")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table(["10,000 waiting runs, a million events", "Measured"], measurements(Path(folder)))


if __name__ == "__main__":
    main()
