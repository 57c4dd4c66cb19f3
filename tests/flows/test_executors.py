import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import SETUP, until

import nbflow
from nbflow import context


def processes(method="fork", size=2):
    return ProcessPoolExecutor(size, mp_context=multiprocessing.get_context(method))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    folder = str(tmp_path_factory.mktemp("dask"))
    cluster = LocalCluster(threads_per_worker=2, local_directory=folder, **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def spawned():
    with processes("spawn") as pool:
        yield pool


@pytest.fixture
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    elif request.param == "spawn":
        yield request.getfixturevalue("spawned")
    else:
        with {"threads": ThreadPoolExecutor, "fork": processes}[request.param]() as pool:
            yield pool


def on(*kinds):
    return pytest.mark.parametrize("executor", kinds, indirect=True)


everywhere, elsewhere = on("threads", "fork", "spawn", "dask"), on("fork", "dask")


@pytest.fixture
def marks(tmp_path):
    """Counts executions in a file, where neither journal nor executor has a say."""
    file = str(tmp_path / "marks")

    def marks(*new):
        with open(file, "a") as stream:
            stream.writelines(f"{each}\n" for each in new)
        return Path(file).read_text().split()

    return marks


@pytest.fixture
def wait_for():
    """A closure travels by value, whereas a worker cannot import the harness."""

    def wait_for(condition):
        assert any(condition() or threading.Event().wait(0.01) for _ in range(3000))

    return wait_for


def mapping(step, items, executor, **options):
    """A workflow, and the list that holds what its last pass got."""
    got, pools = [], executor if isinstance(executor, list) else [executor]

    @nbflow.workflow
    def flow():
        got[:] = step.map(items, executor=pools[-1], **options)

    return flow, got


def states(run):
    return sorted(effect.state for effect in run.effects)


@everywhere
def test_results_are_of_the_live_classes_and_replay(executor, marks):
    @dataclass
    class Box:
        n: int

        def double(self):
            return Box(self.n * 2)

    method = Box.double

    @nbflow.step
    def double(box: Box, seen: list) -> Box:
        marks(os.getpid())
        seen.append(box.n)
        return box.double()

    got = []

    @nbflow.workflow
    def flow():
        seen = [[], []]
        got.append((double.map([Box(1), Box(2)], seen, executor=executor), seen))

    assert flow.start().status == "completed"
    assert (got, Box.double) == ([([Box(2), Box(4)], [[1], [2]])], method)
    assert (str(os.getpid()) in marks()) == isinstance(executor, ThreadPoolExecutor)
    assert (flow.start().status, got[-1][1], len(marks())) == ("completed", [[1], [2]], 2)


@everywhere
def test_the_context_the_log_and_retries_hold(executor, marks, capsys):
    @nbflow.step
    def rate():
        context.update(currency="EUR")
        return 3

    @nbflow.step(retries=1, backoff=0, key=lambda n: n)
    async def price(n):
        await asyncio.sleep(0)
        marks(context.idempotency_key)
        context.update(**{f"try{context.attempt}": n})
        context.authorize("read", "prices")
        nbflow.log("attempt", context.attempt)
        assert context.attempt == 2
        return [context.run_id, context.step, context.outputs["rate"], context.state["currency"]]

    @nbflow.workflow
    def flow() -> list:
        rate()
        return [*price.map([7], executor=executor)[0], sorted(context.state)]

    run = flow.start()
    assert run.result == [run.id, "price[7]", 3, "EUR", ["currency", "try2"]]
    assert (len(marks()), len(set(marks()))) == (2, 1)
    assert "attempt 1\nattempt 2\n" in capsys.readouterr().out


@elsewhere
def test_an_exception_that_does_not_unpickle_keeps_its_type_and_traceback(executor):
    class Declined(Exception):
        def __init__(self, card, why):
            super().__init__(f"{card}: {why}")
            self.card, self.lock = card, threading.Lock()

    @nbflow.step
    def charge(card):
        raise Declined(card, "no funds") from KeyError("balance")

    flow, got = mapping(charge, ["visa"], executor, settle=True)
    flow.start()
    [error] = got
    assert (type(error), str(error), error.card) == (Declined, "visa: no funds", "visa")
    shown = "".join(traceback.format_exception(error))
    assert 'in charge\n    raise Declined(card, "no funds")' in shown
    assert "KeyError: 'balance'" in shown


@elsewhere
def test_what_a_worker_cannot_do_is_refused(executor, marks):
    inner = nbflow.step(lambda: 1, name="inner")

    @nbflow.step(retries=1, backoff=0)
    def misuse(how) -> int:
        marks(how)
        ways = {"nest": inner, "path": nbflow.path, "lock": threading.Lock, "text": lambda: "x"}
        ways["model"] = lambda: nbflow.ai.generate("small", "Hello")
        ways["output"] = lambda: context.outputs["connect"]
        return ways[how]()

    @nbflow.workflow
    def flow() -> list[str]:
        nbflow.step(lambda: threading.Lock(), name="connect")()
        ways = ["nest", "path", "lock", "text", "model", "output"]
        return list(map(str, misuse.map(ways, executor=executor, settle=True)))

    nest, path, lock, text, model, output = flow.start().result
    assert "nbflow.ai is not available in another process" in model
    assert 'The output of "connect" cannot be sent' in output
    assert "a step cannot wait or call another step" in nest
    assert "nbflow.path is not available in another process" in path
    assert "ran, but its result cannot be brought back" in lock
    assert 'The result of "misuse" is not valid' in text
    assert marks().count("lock") == 1


@on("fork")
@pytest.mark.parametrize("kind", ["lock", "path", "unloadable"])
def test_what_cannot_be_sent_is_refused_before_any_attempt(executor, marks, kind):
    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_package_that_workers_lack",)

    @nbflow.step(ignore="thing")
    def use(thing):
        marks("ran")

    @nbflow.workflow
    def flow():
        items = {"lock": lambda: [1, threading.Lock()], "path": lambda: [1, nbflow.path("a")]}
        use.map(items.get(kind, lambda: [Unloadable()])(), executor=executor)

    run = flow.start()
    assert ("cannot load it" if kind == "unloadable" else "cannot be sent") in run.error
    assert (len(run.attempts), marks()) == (0, [])


def test_only_a_step_takes_an_executor_and_only_an_executor():
    child = nbflow.workflow(name="child")(lambda n: n)
    assert "takes no executor" in mapping(child, [1], Executor())[0].start().error
    step = nbflow.step(lambda n: n, name="same")
    assert "client.get_executor()" in mapping(step, [1], object())[0].start().error


@on("threads", "fork", "dask")
def test_a_timeout_stops_the_attempt_in_its_worker(executor, marks, wait_for):
    @nbflow.step(timeout=0.1)
    def hang(n):
        try:
            wait_for(bool)
        finally:
            marks("stopped")

    run = mapping(hang, [1], executor)[0].start()
    assert (run.status, states(run), marks()) == ("attention", ["timed_out"], ["stopped"])


@elsewhere
def test_a_failure_cancels_running_siblings_and_queued_ones_never_begin(executor, marks, wait_for):
    @nbflow.step
    def send(n):
        if len(marks(n)) < 2 or marks()[0] == str(n):
            wait_for(lambda: context.cancelled)
            return "partial"
        raise ValueError(n)

    run = mapping(send, range(6), executor)[0].start()
    assert (run.status, states(run), len(marks())) == ("failed", ["cancelled", "failed"], 2)


@elsewhere
def test_cancelling_the_run_reaches_the_worker(executor, marks, wait_for, journal):
    @nbflow.step
    def watch(n):
        marks("begun")
        wait_for(lambda: context.cancelled)
        marks("stopped")

    def cancel():
        until(marks)
        journal.runs()[0].cancel()

    with ThreadPoolExecutor(1) as person:
        cancelling = person.submit(cancel)
        run = mapping(watch, [1], executor)[0].start()
        cancelling.result()
    assert (run.status, marks()) == ("cancelled", ["begun", "stopped"])


@on("threads", "fork")
def test_an_executor_that_was_shut_down_begins_nothing(executor, journal):
    executor.shutdown()
    with pytest.raises(nbflow.NbflowError, match="its executor has stopped"):
        mapping(nbflow.step(lambda n: n, name="same"), [1, 2], executor)[0].start()
    assert [(run.status, len(run.attempts)) for run in journal.runs()] == [("idle", 0)]


def test_without_workers_a_map_fills_the_executor():
    together = threading.Barrier(12, timeout=30)
    meet = nbflow.step(lambda n: together.wait(), name="meet")
    with ThreadPoolExecutor(12) as pool:
        flow, got = mapping(meet, range(12), pool)
        flow.start()
    assert sorted(got) == list(range(12))


def test_a_worker_in_this_process_leaves_the_live_classes_alone():
    class Wrapped(Executor):
        def submit(self, function, *args):
            return pool.submit(function, *args)

    class Box:
        def open(self):
            return self

    method = Box.open
    with ThreadPoolExecutor() as pool:
        flow, got = mapping(nbflow.step(lambda n: Box(), name="make"), [1], Wrapped())
        flow.start()
    assert (type(got[0]), Box.open) == (Box, method)


def fatal(marks, **options):
    """A step whose first execution is killed after it has taken effect."""

    @nbflow.step(key=lambda n: n, backoff=0, **options)
    def pay(n):
        if len(marks(n)) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return context.attempt

    return pay


def test_a_broken_pool_leaves_only_the_begun_call_in_doubt(marks):
    with processes(size=1) as first, processes() as second:
        flow, got = mapping(fatal(marks), range(4), pools := [first], workers=4)
        run = flow.start()
        assert (run.status, states(run), len(marks())) == ("attention", ["unknown"], 1)
        pools.append(second)
        assert (run.resume().status, sorted(marks())) == ("attention", list("0123"))
        run.redo("pay")
        assert (run.resume().status, sorted(got)) == ("completed", [1, 1, 1, 2])


@pytest.mark.parametrize("options", [{"retries": 1}, {"pure": True}], ids=str)
def test_a_broken_pool_keeps_a_safe_repeat_for_the_next_pass(marks, journal, options):
    with processes(size=1) as first, processes(size=1) as second:
        flow, got = mapping(fatal(marks, **options), [0], pools := [first])
        with pytest.raises(nbflow.NbflowError, match="Resume the run with a"):
            flow.start()
        assert journal.runs()[0].status == "idle"
        pools.append(second)
        assert (flow.start().status, got) == ("completed", [2])


@pytest.mark.parametrize(
    ("options", "status", "executions", "attempt"),
    [
        ({}, "attention", 1, []),
        ({"retries": 1}, "completed", 2, [2]),
        ({"pure": True}, "completed", 2, [1]),
    ],
    ids=["once", "retry", "pure"],
)
def test_dask_repeats_no_step_silently(client, marks, options, status, executions, attempt):
    flow, got = mapping(fatal(marks, **options), [0], client.get_executor(retries=3))
    assert flow.start().status == status
    until(lambda: not any(client.processing().values()))
    assert (len(marks()), got) == (executions, attempt)


def test_dask_merges_no_equal_calls(client, marks):
    ping = nbflow.step(lambda n: len(marks(n)), name="ping")
    assert mapping(ping, [1, 1, 1], client.get_executor(pure=True))[0].start().status == "completed"
    assert marks() == ["1", "1", "1"]


DEFINITIONS = """
import multiprocessing, nbflow
from concurrent.futures import ProcessPoolExecutor
from pydantic import BaseModel

class Total(BaseModel):
    n: int

class Odd(Exception):
    pass

@nbflow.step
def halve(n: int) -> Total:
    nbflow.log("halving", n)
    if n % 2:
        raise Odd(n)
    return Total(n=n // 2)

def pool(method):
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(method))
"""


def test_steps_of_a_script(project):
    Path("job.py").write_text(f"""{DEFINITIONS}
@nbflow.workflow
def job() -> bool:
    with pool("spawn") as executor:
        total, odd = halve.map([4, 5], executor=executor, settle=True)
    return total == Total(n=2) and type(odd) is Odd

if __name__ == "__main__":
    print(job.start().result)
""")
    done = subprocess.run([sys.executable, "job.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["halving 4", "halving 5", "True"], done.stderr


def test_steps_of_a_notebook(project):
    kernel = project.kernel()
    kernel.ok(
        SETUP,
        DEFINITIONS,
        "forked, spawned = pool('fork'), pool('spawn')",
        "%%workflow w\nn: int = 4",
    )
    cell = "%%flow halves\ntotal, odd = halve.map([n, 5], executor=spawned, settle=True)"
    assert kernel.ok(cell).text.count("halving 4") == 1
    assert kernel.value("[total == Total(n=2), type(odd) is Odd]") == [True, True]
    assert "halving" not in kernel.ok(cell).text
    reply = kernel.run("%%flow more\nhalve.map([7], executor=forked)")
    assert (reply.text.count("halving 7"), "raise Odd(n)" in reply.text) == (1, True), reply.text
    kernel.ok("forked.shutdown(), spawned.shutdown()")
