"""The same workflows in nbflow, DBOS and LangGraph: `contenders.py TOOL WORK COUNT PLACE`.

Each call is a process of its own, and prints the seconds that the work took.
Every tool syncs a step's result before the next step sees it.
"""

import sys
import time

BEGAN = time.perf_counter()
TOOL, WORK, COUNT, PLACE, *REST = sys.argv[1:]
COUNT = int(COUNT)


def with_nbflow():
    import nbflow

    @nbflow.step(pure=TOOL == "nbflow-pure")
    def add(n: int) -> int:
        return n + 1

    @nbflow.workflow
    def chain(steps: int, name: str, pause: bool) -> int:
        n = 0
        for _ in range(steps):
            n = add(n)
        if pause:
            nbflow.approval("go")
        return n

    @nbflow.workflow
    def spread(steps: int) -> int:
        return sum(add.map(range(steps)))

    def sequence(steps, name):
        return chain.options(journal=PLACE).start(steps, name, False).result

    def pause(steps):
        chain.options(journal=PLACE).start(steps, "paused", True).waits[0].approve()

    def resume(steps):
        return chain.options(journal=PLACE).start(steps, "paused", True).result

    return sequence, lambda steps: spread.options(journal=PLACE).start(steps).result, pause, resume


def with_dbos():
    import os

    from dbos import DBOS, SetWorkflowID

    url = PLACE if "://" in PLACE else f"sqlite:///{PLACE}/dbos.sqlite"
    if "://" not in PLACE:
        import sqlite3

        sqlite3.connect(f"{PLACE}/dbos.sqlite").execute("pragma journal_mode=wal").close()
    config = {"name": "bench", "system_database_url": url, "application_version": "1"}
    DBOS(config=config | {"log_level": "ERROR", "executor_id": "".join(REST) or "main"})

    @DBOS.step()
    def add(n):
        return n + 1

    @DBOS.step()
    async def add_async(n):
        return n + 1

    @DBOS.workflow()
    def chain(steps, pause):
        n = 0
        for _ in range(steps):
            n = add(n)
        if pause and WORK == "pause":
            report(0)
            os._exit(0)  # leaves the workflow pending, for the next process to recover
        return n

    @DBOS.workflow()
    async def spread(steps):
        import asyncio

        return sum(await asyncio.gather(*map(add_async, range(steps))))

    def sequence(steps, name, pause=False):
        with SetWorkflowID(name):
            return chain(steps, pause)

    def fan_out(steps):
        import asyncio

        return asyncio.run(spread(steps))

    def resume(steps):
        DBOS.launch()
        return DBOS.retrieve_workflow("paused").get_result(polling_interval_sec=0.005)

    if WORK != "resume":
        DBOS.launch()
    return sequence, fan_out, lambda steps: sequence(steps, "paused", True), resume


def with_langgraph():
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task
    from langgraph.types import Command, interrupt

    saver = SqliteSaver(
        sqlite3.connect(f"{PLACE}/graph.sqlite", timeout=60, check_same_thread=False)
    )
    saver.setup()

    @task
    def add(n):
        return n + 1

    @entrypoint(checkpointer=saver)
    def chain(job):
        n = 0
        for _ in range(job["steps"]):
            n = add(n).result()
        if job["pause"]:
            interrupt("go")
        return n

    @entrypoint(checkpointer=saver)
    def spread(steps):
        return sum(future.result() for future in [add(n) for n in range(steps)])

    def invoke(graph, given, name):
        return graph.invoke(given, {"configurable": {"thread_id": name}}, durability="sync")

    return (
        lambda steps, name: invoke(chain, {"steps": steps, "pause": False}, name),
        lambda steps: invoke(spread, steps, "spread"),
        lambda steps: invoke(chain, {"steps": steps, "pause": True}, "paused"),
        lambda steps: invoke(chain, Command(resume=True), "paused"),
    )


def report(seconds):
    print(seconds, flush=True)


def main():
    tools = {"nbflow": with_nbflow, "dbos": with_dbos, "langgraph": with_langgraph}
    sequence, fan_out, pause, resume = tools[TOOL.partition("-")[0]]()
    if WORK not in ("first", "pause", "resume"):
        sequence(1, f"warm-up{REST}")
    if REST:  # one of several processes, which all begin together
        print("ready", flush=True)
        input()
    work = {
        "first": lambda: sequence(1, "first") == 1,
        "sequence": lambda: sequence(COUNT, "sequence") == COUNT,
        "runs": lambda: all(sequence(3, f"run{REST}{n}") == 3 for n in range(COUNT)),
        "fan-out": lambda: fan_out(COUNT) == COUNT * (COUNT + 1) // 2,
        "pause": lambda: pause(COUNT) or True,
        "resume": lambda: resume(COUNT) == COUNT,
    }[WORK]
    began = BEGAN if WORK == "first" else time.perf_counter()
    assert work()
    report(time.perf_counter() - began)
    if TOOL == "dbos":
        __import__("os")._exit(0)  # its threads take seconds to wind down


if __name__ == "__main__":
    main()
