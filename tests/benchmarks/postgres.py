"""The team journal beside DBOS on one server. Name rows to run only those: `postgres.py fan`."""

import subprocess
import sys
from functools import partial

from flows import QUIET, ROWS, measure, postgres
from timing import medians, table

TOOLS = ["nbflow on PostgreSQL", "dbos on PostgreSQL"]
FRAME = "the large frame"


def frame_in_nbflow(url, make):
    import nbflow

    @nbflow.step
    def load():
        return make()

    @nbflow.workflow
    def rows() -> int:
        return len(load())

    def work():
        return rows.options(journal=url).start().result

    nbflow.Journal(url)
    return work, work


def frame_in_dbos(url, make):
    from dbos import DBOS, SetWorkflowID

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    load = DBOS.step(name="load")(make)

    @DBOS.workflow()
    def rows():
        return len(load())

    def record():
        with SetWorkflowID("frame"):
            return rows()

    def restore():  # as a recovery would: it asks for the step's recorded output
        return len(DBOS.list_workflow_steps("frame")[0]["output"])

    DBOS.launch()
    return record, restore


def frame(tool, url):
    """In a process of its own. Prints the seconds to record, and to restore."""
    import os

    import values

    values.CURRENT[:] = [values.pandas_frame()]
    tools = {"nbflow": frame_in_nbflow, "dbos": frame_in_dbos}
    # Reached through the module's name, so that the frame is no input to be fingerprinted.
    for work in tools[tool](url, lambda: sys.modules["values"].CURRENT[0]):
        found = []
        print(values.seconds(lambda: found.append(work())), flush=True)  # noqa: B023
        assert found == [values.ROWS]
    os._exit(0)  # DBOS's threads take seconds to wind down


def frame_rows(database):
    times = []
    for tool in TOOLS:
        command = [sys.executable, __file__, "--frame", tool.split()[0], database()]
        times.append(map(float, subprocess.check_output(command, env=QUIET).split()))
    for verb, ours, theirs in zip(("record", "restore"), *times, strict=True):
        yield compared(f"{verb} {FRAME}", ours, theirs)


def compared(name, ours, theirs):
    return [name, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x"]


def rows(wanted, database):
    for name, (work, size, processes, rounds) in ROWS.items():
        if work != "resume" and any(word in name for word in wanted):
            each = {t: partial(measure, t, work, size, processes, database) for t in TOOLS}
            yield compared(name, *medians(each, rounds).values())
    if any(word in FRAME for word in wanted):
        yield from frame_rows(database)


def main(wanted=()):
    with postgres() as database:
        if database is None:
            return print("PostgreSQL is not installed, so there is nothing to measure.")
        table(["Seconds", "nbflow", "DBOS", "Lead"], rows(wanted or [""], database))


if __name__ == "__main__":
    frame(*sys.argv[2:]) if sys.argv[1:2] == ["--frame"] else main(sys.argv[1:])
