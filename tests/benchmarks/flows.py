"""Function workflows beside DBOS and LangGraph. Name rows to run only those: `flows.py fan`."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from timing import medians, table

SCRIPT = Path(__file__).with_name("contenders.py")
QUIET = os.environ | {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1"}
TOOLS = ["nbflow", "nbflow-pure", "langgraph", "dbos", "dbos on PostgreSQL"]
# what, count, processes, rounds
ROWS = {
    "1,000 steps in sequence": ("sequence", 1000, 1, 3),
    "10,000 steps in sequence": ("sequence", 10_000, 1, 1),
    "300 three-step runs": ("runs", 300, 1, 3),
    "300 three-step runs, four processes": ("runs", 75, 4, 1),
    "fan-out of 1,000": ("fan-out", 1000, 1, 3),
    "resume after 1,000 steps": ("resume", 1000, 1, 1),
    "resume after 10,000 steps": ("resume", 10_000, 1, 1),
    "import to first finished step": ("first", 1, 1, 3),
}


@contextmanager
def postgres():
    """A throw-away server on a private socket. Yields a maker of databases, or None."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        yield None
        return
    programs, numbers = Path(found[-1]).parent, count()
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, "postgres")

        def call(program, *words):
            subprocess.run(
                [programs / program, *words], check=True, capture_output=True, cwd=folder, **owner
            )

        def database():
            call("createdb", "-h", folder, "-U", "bench", name := f"b{next(numbers)}")
            return f"postgresql://bench@/{name}?host={folder}"

        call("initdb", "-D", "data", "-U", "bench", "--no-sync")
        call("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -h ''", "start")
        try:
            yield database
        finally:
            call("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def launch(tool, *words):
    command = [sys.executable, SCRIPT, tool.split()[0], *map(str, words)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=QUIET
    )


def seconds(process):
    return float(process.communicate()[0])


def measure(tool, work, size, processes, database):
    with tempfile.TemporaryDirectory() as folder:
        place = database() if "PostgreSQL" in tool else folder
        if work == "resume":
            seconds(launch(tool, "pause", size, place))
        if processes == 1:
            return seconds(launch(tool, work, size, place))
        team = []
        for n in range(processes):  # one by one, so that the first has made the schema
            team.append(launch(tool, work, size, place, n))
            team[-1].stdout.readline()
        for process in team:
            print(file=process.stdin, flush=True)
        return max(map(seconds, team))


def peak_megabytes(steps):
    with tempfile.TemporaryDirectory() as folder:
        process = launch("nbflow", "sequence", steps, folder)
        took = float(process.stdout.readline())
        return took, os.wait4(process.pid, 0)[2].ru_maxrss / 1000


def row(name, database):
    work, size, processes, rounds = ROWS[name]
    tools = TOOLS if database else TOOLS[:-1]
    found = medians(
        {t: partial(measure, t, work, size, processes, database) for t in tools}, rounds
    )
    best = min(took for tool, took in found.items() if not tool.startswith("nbflow"))
    cells = [
        f"{took:.3f}" + f" ({best / took:.1f}x)" * tool.startswith("nbflow")
        for tool, took in found.items()
    ]
    return [name, *cells]


def main():
    wanted = sys.argv[1:] or [""]
    headings = [
        "Seconds",
        "nbflow",
        "nbflow, pure steps",
        "LangGraph",
        "DBOS, SQLite",
        "DBOS, PostgreSQL",
    ]
    with postgres() as database:
        table(headings, (row(name, database) for name in ROWS if any(w in name for w in wanted)))
    if any(word in "memory" for word in wanted):
        took, peak = peak_megabytes(100_000)
        print(f"100,000 steps in sequence: {took:.1f} s, with a peak of {peak:.0f} MB until exit.")


if __name__ == "__main__":
    main()
