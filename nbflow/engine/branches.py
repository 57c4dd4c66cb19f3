"""Async flow code: its asyncio tasks are branches, and the run suspends when all are blocked."""

import asyncio
import contextvars
import heapq
import itertools
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nbflow.engine.context import current

if TYPE_CHECKING:
    from nbflow.engine.flow import Flow
    from nbflow.engine.handles import Handle

_GRACE = 1.0  # seconds for a branch that waits on something else than an effect, such as a lock
_TURNS = 10  # of the loop, for a result to travel up through gathers and task groups


class Branches:
    def __init__(self, flow: "Flow") -> None:
        self._flow, self._loop = flow, asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._parents: dict[asyncio.Future[Any], asyncio.Task[Any] | None] = {}
        self._parked: dict[asyncio.Task[Any] | None, asyncio.Future[None]] = {}
        self._line: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._tickets = itertools.count()
        self._workers: set[asyncio.Task[None]] = set()
        self._moved_at = time.monotonic()
        if not isinstance(self._loop.get_task_factory(), _Factory):
            self._loop.set_task_factory(_Factory(self._loop.get_task_factory()))

    def here(self) -> bool:
        return asyncio._get_running_loop() is self._loop

    def wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed, after a second interrupt
            self._loop.call_soon_threadsafe(self._woken.set)

    def _moved(self) -> None:
        self._moved_at = time.monotonic()
        self._woken.set()

    def adopt(self, task: asyncio.Future[Any]) -> None:
        self._parents[task] = asyncio.current_task()
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Future[Any]) -> None:
        del self._parents[task]
        self._moved()

    def work(self, worker: Coroutine[Any, Any, None]) -> None:
        task = asyncio.Task(worker, loop=self._loop)  # past the factory: it is no branch
        self._workers.add(task)
        task.add_done_callback(self._workers.discard)

    def would_stall(self) -> bool:
        """Whether blocking this thread would stop async steps that are under way."""
        return self.here() and any(not worker.done() for worker in self._workers)

    async def park(self, handle: "Handle[Any]") -> None:
        self._flow.proceed()
        task, settled = asyncio.current_task(), self._loop.create_future()

        def release() -> None:
            if not settled.done():
                settled.set_result(None)

        def tell(_: object) -> None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(release)

        handle.watch(tell)
        self._parked[task] = settled
        self._moved()
        try:
            await settled
        finally:
            del self._parked[task]
            self._moved_at = time.monotonic()

    async def line_up(self, settled_at: float) -> None:
        """Lets branches past what has ended in the order of its ending, as on the first pass.

        Or one with news could overtake another's replay, and its new calls be taken for those.
        """
        frame = current.get()
        if len(self._parents) < 2 or not (frame and frame.branch):
            return
        self._flow.proceed()
        if not self._line:
            self._let_past(_TURNS)
        turn = self._loop.create_future()
        heapq.heappush(self._line, (settled_at, next(self._tickets), turn))
        await turn

    def _let_past(self, turns: int) -> None:
        if turns:
            self._loop.call_soon(self._let_past, turns - 1)
            return
        if not (turn := heapq.heappop(self._line)[2]).done():
            turn.set_result(None)
        self._moved()
        if self._line:
            self._let_past(_TURNS)

    async def rest(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._woken.set)
        await self._woken.wait()
        timer.cancel()
        self._woken.clear()

    async def supervise(
        self, code: Callable[[], Awaitable[Any]], context: contextvars.Context
    ) -> Any:
        async def guarded() -> tuple[Any, BaseException | None]:
            try:
                return await code(), None
            except BaseException as error:  # an interrupt would otherwise stop the whole loop
                return None, error

        root = asyncio.Task(guarded(), loop=self._loop, context=context)
        self.adopt(root)
        try:
            await self._until_stopped(root)
        finally:
            left = list(self._parents)
            for task in left:
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)
        value, error = root.result()
        if error is not None:
            raise self._flow.halt or error
        return value

    async def _until_stopped(self, root: asyncio.Task[Any]) -> None:
        flow = self._flow
        while not root.done() and flow.halt is None:
            if self._line:
                await self.rest(0.05)
                continue
            flow.look()
            seconds = flow.patience()
            if seconds is None and await self._all_blocked():
                flow.suspend()
            else:
                await self.rest(0.05 if seconds is None else seconds)

    async def _all_blocked(self) -> bool:
        before = self._moved_at
        for _ in range(_TURNS):
            await asyncio.sleep(0)
        moving = self._moved_at != before or self._line
        if moving or not self._parked or self._flow.patience() is not None:
            return False
        leaves = self._parents.keys() - set(self._parents.values())
        return leaves <= self._parked.keys() or time.monotonic() - before > _GRACE


class _Factory:
    """Gives each task that flow code creates a branch of its own, named by where it was made."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __call__(self, loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> Any:
        frame = current.get()
        branches = frame.flow.branches if frame and frame.flow and not frame.task else None
        if frame and frame.branch and branches:
            context = options["context"] = options.get("context") or contextvars.copy_context()
            context.run(current.set, replace(frame, branch=frame.branch.fork()))
        if self._inner:
            task = self._inner(loop, coro, **options)
        else:
            task = asyncio.Task(coro, loop=loop, **options)
        if branches:
            branches.adopt(task)
        return task
