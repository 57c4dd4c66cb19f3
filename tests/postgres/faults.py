"""Workers and runs under kills, pauses and a crash of the server: `faults.py RUNS WORKERS SEED`."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import nbflow
from nbflow.core.errors import JournalError
from nbflow.journal import open_journal

FLOW = """
import os
import nbflow

def note(text):
    with open(os.path.join(os.path.dirname(__file__), "effects"), "a") as file:
        file.write(text + "\\n")

@nbflow.step(pure=True)
def price(n: int) -> bytes:
    return bytes([n % 256]) * 40_000

@nbflow.step
def pay(n: int, part: int) -> int:
    note(f"{n}/{part}")
    return part

@nbflow.workflow
def order(n: int) -> int:
    nbflow.approval("go")
    return len(price(n)) + sum(pay(n, part) for part in range(3))
"""
BEGIN = "import orders\nfor n in range({}): orders.order.start(n).waits[0].approve(str(n))"


class Crew:
    def __init__(self, folder, size):
        self._folder, self._env = folder, os.environ | {"NBFLOW_LEASE": "2"}
        self._everyone, self._logs = [], {}
        self.workers = [self._hire() for _ in range(size)]

    def _hire(self):
        with open(path := self._folder / f"{len(self._everyone)}.log", "w") as log:
            command = [sys.executable, "-m", "nbflow", "worker", "--jobs", "1"]
            worker = psutil.Popen(command, cwd=self._folder, env=self._env, stderr=log)
        self._everyone.append(worker)
        self._logs[worker.pid] = path
        return worker

    def log(self, worker):
        return self._logs[worker.pid].read_text()

    def supervise(self):
        """A worker may give up only if the server is away when it starts."""
        for number, worker in enumerate(self.workers):
            if worker.poll() is not None:
                assert self.log(worker).startswith("Cannot reach"), self.log(worker)
                self.workers[number] = self._hire()

    def signal(self, number, what):
        worker = self.workers[number]
        with suppress(psutil.NoSuchProcess):
            self._send(worker.children(recursive=True), what)  # first, while they are at work
            worker.suspend()  # or it might start a pass that is missed here
            self._send([*worker.children(recursive=True), worker], what)

    def _send(self, processes, what):
        self._everyone += processes
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(what)

    def kill(self, number):
        self.signal(number, signal.SIGKILL)
        self.workers[number].wait()
        self.workers[number] = self._hire()

    def dismiss(self):
        for number in range(len(self.workers)):
            self.signal(number, signal.SIGKILL)
        for process in self._everyone:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for worker in self.workers:
            worker.wait()


def ordeal(server, url, folder, runs, workers, seed, faults):
    """Returns how many runs ended in each status. NBFLOW_JOURNAL must be the URL."""
    (folder / "orders.py").write_text(FLOW)
    (effects := folder / "effects").touch()
    subprocess.run([sys.executable, "-c", BEGIN.format(runs)], cwd=folder, check=True)
    journal, chance, crew = open_journal(url), random.Random(seed), Crew(folder, workers)
    seen = {}  # what the server had acknowledged before it crashed

    def wait_for(condition):
        deadline = time.monotonic() + 60 + runs / 10
        while not condition():
            assert time.monotonic() < deadline, [crew.log(w)[-1000:] for w in crew.workers]
            crew.supervise()
            time.sleep(0.01)

    def left():
        time.sleep(0.1)
        with suppress(JournalError):
            return [r for r in journal.runs() if r.status != "completed" and is_open(r.run)]
        return True

    def is_open(run):
        return nbflow.Journal(url).run(run).status not in ("completed", "attention")

    try:
        paused = set()
        for turn, fault in enumerate(chance.sample(faults, len(faults)), 1):
            # By progress, so that each fault finds the workers busy on any machine.
            wait_for(lambda: effects.read_text().count("\n") >= 2.4 * runs * turn / len(faults))  # noqa: B023
            victim = chance.choice(sorted(set(range(workers)) - paused))
            if fault == "kill":
                crew.kill(victim)
            elif fault == "pause":
                for number in paused:
                    crew.signal(number, signal.SIGCONT)
                crew.signal(victim, signal.SIGSTOP)
                paused = {victim}
            else:
                seen |= {row.run: journal.read(row.run) for row in journal.runs(limit=50)}
                server.crash()
                server.start()
        wait_for(lambda: not left())  # the last to be paused is still frozen
        for number in paused:
            crew.signal(number, signal.SIGCONT)
        for worker in crew.workers:
            worker.terminate()
        for worker in crew.workers:
            worker.wait(60)
    finally:
        crew.dismiss()
    return judge(journal, url, runs, seen, Counter(effects.read_text().split()))


def judge(journal, url, runs, seen, done):
    assert set(done.values()) == {1}, "an effect was repeated"
    assert all(journal.read(run)[: len(events)] == events for run, events in seen.items())
    assert journal.sql("SELECT count(DISTINCT comment) FROM decisions")[1] == [(runs,)]
    twice = (
        "SELECT 1 FROM attempts WHERE state = 'completed' GROUP BY run, name HAVING count(*) > 1"
    )
    assert journal.sql(twice)[1] == []
    # Each body ran only after its start was acknowledged, so none of those starts may be lost.
    starts = "SELECT inputs ->> 'n', count(*) FROM runs JOIN attempts USING (run) "
    started = dict(journal.sql(starts + "WHERE name LIKE '%pay%' GROUP BY 1")[1])
    statuses = Counter()
    for row in journal.runs():
        run, n = nbflow.Journal(url).run(row.run), str(row.inputs["n"])
        paid = sum(done[f"{n}/{part}"] for part in range(3))
        assert paid <= started.get(n, 0)
        assert run.status == "attention" or (run.result, paid) == (40_003, 3)
        statuses[run.status] += 1
    assert statuses.total() == runs
    return statuses


def main(runs=1000, workers=4, seed=1):
    from cluster import running

    with running() as server, tempfile.TemporaryDirectory() as folder:
        os.environ |= {"NBFLOW_JOURNAL": (url := server.database()), "XDG_STATE_HOME": folder}
        faults = ["kill"] * 8 + ["pause"] * 4 + ["crash"] * 2
        print(dict(ordeal(server, url, Path(folder), runs, workers, seed, faults)))
        print(nbflow.Journal().sql("SELECT state, count(*) FROM attempts GROUP BY state"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
