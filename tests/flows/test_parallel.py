import asyncio
import sys
import threading

import psutil
import pytest
from harness import until

import nbflow

DAY = 86400


def until_cancelled():
    until(lambda: nbflow.context.cancelled)


def test_a_map_keeps_order_and_its_limit_and_matches_in_any_order():
    together, ran, items = threading.Barrier(3, timeout=30), [], [1, 2, 3, 4, 5, 5]

    @nbflow.step
    def double(n, by):
        together.wait()
        ran.append(threading.get_ident())
        return n * by

    @nbflow.workflow
    def flow() -> list[int]:
        return double.map(items, workers=3, by=2)

    assert (flow.start().result, len(set(ran))) == ([2, 4, 6, 8, 10, 10], 3)
    items[:] = [7, 8, 9, *items[::-1]]
    assert (flow.start().result[:4], len(ran)) == ([14, 16, 18, 10], 9)


def test_the_first_failure_stops_the_rest_and_a_retry_finishes_them():
    ran, broken = [], {2}

    @nbflow.step(ignore="broken")
    def send(n):
        assert n not in broken
        ran.append(n)

    @nbflow.workflow
    def flow():
        send.map(range(5), workers=1)

    run = flow.start()
    assert (run.status, run.resume().status, ran) == ("failed", "failed", [0, 1])
    broken.clear()
    assert (run.resume(retry=True).status, ran) == ("completed", [0, 1, 2, 3, 4])


def test_going_past_a_failed_gather_gives_up_its_siblings_for_good():
    ran, begun = [], threading.Event()

    @nbflow.step
    def send(n):
        ran.append(n)
        if n == 0:
            begun.set()
            until_cancelled()
            return "partial"
        begun.wait(30)
        raise ValueError(n)

    @nbflow.workflow
    def flow() -> str:
        try:
            return send.map(range(4), workers=2)[0]
        except ValueError as error:
            return f"gave up at {error}"

    run = flow.start()
    assert (run.result, run.resume().result, sorted(ran)) == (
        "gave up at 1",
        "gave up at 1",
        [0, 1],
    )
    assert sorted(effect.state for effect in run.effects) == [*["cancelled"] * 3, "failed"]


def test_settling_all_returns_failures_in_their_places():
    ran = []

    @nbflow.step(pure=True)
    def invert(n):
        ran.append(n)
        return 1 / n

    @nbflow.workflow
    def flow() -> list[str]:
        return list(map(str, nbflow.gather([invert.submit(n) for n in (1, 0, 2)], settle=True)))

    assert flow.start().result == flow.start().result == ["1.0", "division by zero", "0.5"]
    assert len(ran) == 3


def test_a_failure_that_nobody_asked_about_fails_the_run():
    @nbflow.workflow
    def flow():
        nbflow.step(lambda: 1 / 0, name="forgotten").submit()

    assert '"forgotten:' in flow.start().error


def test_a_race_is_journaled_and_a_loser_that_goes_on_is_recorded():
    over, ran, begun = threading.Event(), [], threading.Event()

    @nbflow.step
    def quote(who):
        ran.append(who)
        begun.set() if who == "slow" else begun.wait(30)
        assert who == "fast" or over.wait(30)
        return who

    @nbflow.workflow
    def flow() -> str:
        winner = nbflow.race(quote.submit("slow"), quote.submit("fast"))
        over.set()
        return winner.result()

    run = flow.start()
    assert (run.result, run.resume().result, len(ran)) == ("fast", "fast", 2)
    assert [effect.state for effect in run.effects] == ["completed"] * 2


@pytest.mark.parametrize(("days", "expected"), [(2, "approved"), (4, "late")])
def test_a_deadline_wins_its_race_while_nobody_is_awake(skip, days, expected):
    @nbflow.workflow
    def flow() -> str:
        review, late = nbflow.approval.submit("review"), nbflow.sleep.submit("3d")
        return "late" if nbflow.race(review, late) is late else "approved"

    run = flow.start()
    review, _ = run.waits
    skip(days * DAY)
    if expected == "late":
        with pytest.raises(nbflow.NbflowError, match="cancelled"):
            review.approve()
    else:
        review.approve()
    skip(5 * DAY)
    assert run.resume().result == expected


def test_a_rejection_that_wins_a_race_cannot_pass_for_approval():
    paid = []

    @nbflow.workflow
    def flow():
        review = nbflow.approval.submit("review")
        if nbflow.race(review, nbflow.sleep.submit("3d")) is review:
            nbflow.step(lambda: paid.append(1), name="pay")()

    assert (flow.options(answers={"review": "reject"}).start().status, paid) == ("rejected", [])


def test_a_run_suspends_only_when_every_branch_is_blocked():
    ran = []

    @nbflow.step
    async def work(name):
        await asyncio.sleep(0.01)
        ran.append(name)
        return name

    async def reviewed(name):
        reference = nbflow.uuid()
        await work(name)
        await nbflow.approval.submit("review", f"{name} {reference}")
        return await work(f"{name} paid")

    async def free():
        await asyncio.sleep(0.02)
        return [await work(n) for n in range(3)]

    @nbflow.workflow
    async def flow() -> list:
        return await asyncio.gather(reviewed("a"), free(), reviewed("b"))

    run = flow.start()
    assert (run.status, set(ran)) == ("waiting", {"a", "b", 0, 1, 2})
    a, b = sorted(run.waits, key=lambda wait: wait.title)
    b.approve()
    assert (run.resume().waits, ran[5:]) == ([a], ["b paid"])
    a.approve()
    assert (run.resume().result, len(ran)) == (["a paid", [0, 1, 2], "b paid"], 7)


def test_sync_and_async_steps_mix_in_either_kind_of_flow():
    @nbflow.step
    async def fetch(n):
        return n + 1

    @nbflow.step
    def store(n):
        return n * 2

    @nbflow.workflow
    def plain() -> list:
        return [fetch(1), fetch.map([2, 3]), store(4)]

    @nbflow.workflow
    async def awaiting() -> list:
        async with asyncio.TaskGroup() as group:
            first = group.create_task(fetch(1))
        return [first.result(), await fetch.map.submit([2, 3]), await store.submit(4)]

    async def inside_a_loop():
        return [plain.start().result, (await awaiting.start_async()).result]

    assert asyncio.run(inside_a_loop()) == [[2, [3, 4], 8]] * 2


def test_another_process_cancels_a_step_that_cooperates(project, journal):
    ran = []

    @nbflow.step
    def crunch():
        assert project.shell("cancel", nbflow.context.run_id).code == 0
        until_cancelled()

    @nbflow.workflow
    def flow():
        try:
            crunch()
        finally:
            nbflow.step(lambda: ran.append(1), name="after")()

    run = flow.start()
    assert (run.status, [a.state for a in run.attempts], ran) == ("cancelled", ["cancelled"], [])


KILLED = """
import os, time, nbflow

@nbflow.step(retries=1)
def send(n):
    while n in (0, 2) and not os.path.exists("go"):
        time.sleep(0.01)
    with open("executions.txt", "a") as log:
        print(n, file=log)
    return n

@nbflow.workflow
def flow() -> int:
    return sum(send.map(range(4), workers=4))

if __name__ == "__main__":
    flow.start()
"""


def test_a_killed_map_goes_on_with_the_rest_in_another_process(project, journal):
    (project.folder / "script.py").write_text(KILLED)
    process = project.spawn(module="script")
    until(lambda: [e.state for run in journal.runs() for e in run.effects].count("completed") == 2)
    process.kill()
    process.communicate()
    (project.folder / "go").touch()
    done = project.shell("resume", project.run_id, "--json")
    assert (done.code, done.json["result"]) == (0, 6), done.text
    assert [project.count(str(n)) for n in range(4)] == [1] * 4


def test_a_command_is_recorded_and_never_goes_through_a_shell():
    echo = [
        sys.executable,
        "-c",
        "import sys; print(sys.argv[1], input()); sys.exit(3)",
        "$HOME; ls",
    ]

    @nbflow.workflow
    def flow(check: bool) -> list:
        done = nbflow.command(echo, input="typed", check=check)
        return [done.returncode, done.stdout]

    run = flow.start(False)
    assert run.result == run.resume().result == [3, "$HOME; ls typed\n"]
    assert len(run.attempts) == 1
    assert "exited with 3" in flow.start(True).error
    assert (
        "list of arguments" in nbflow.workflow(lambda: nbflow.command("ls"), name="s").start().error
    )


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_a_commands_whole_process_group_ends(project, how):
    pid = project.folder / "pid"
    program = ["sh", "-c", "sleep 600 & echo $! > pid.new; mv pid.new pid; wait"]

    @nbflow.workflow
    def flow():
        running = nbflow.command.submit(program, timeout=0.5 if how == "timeout" else None)
        until(pid.exists)
        running.cancel() if how == "cancel" else running.result()

    assert flow.start().status == {"timeout": "attention", "cancel": "completed"}[how]

    def gone():
        try:
            return psutil.Process(int(pid.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert until(gone)


ORPHAN = """
import nbflow

@nbflow.workflow
def flow():
    script = "echo start; until [ -e go ]; do sleep .01; done; echo end"
    script = f"({script}) >> executions.txt"
    nbflow.command(["sh", "-c", script], retries=1)

flow.start()
"""


def test_a_command_is_not_retried_while_its_orphaned_attempt_is_alive(project):
    (project.folder / "script.py").write_text(ORPHAN)
    with project.spawn(module="script") as first:
        until(lambda: project.count("start"))
        first.kill()
    second = project.spawn(module="script")
    assert "Waiting for the last attempt" in second.stderr.readline()
    (project.folder / "go").touch()
    second.communicate(timeout=60)
    assert (project.folder / "executions.txt").read_text().split() == ["start", "end"] * 2
