"""Lanes that hand their calls to a `concurrent.futures` executor."""

import asyncio
import contextvars
import inspect
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

from nbflow.core.decide import Call
from nbflow.core.errors import UsageError
from nbflow.effects.contracts import Contract
from nbflow.effects.gather import MAX_WORKERS, WORKERS
from nbflow.effects.outcomes import CallBody
from nbflow.effects.remote import cluster
from nbflow.effects.remote.calls import RemoteBody, RemoteHandle, unsendable
from nbflow.effects.remote.desks import Desk, SocketDesk
from nbflow.effects.remote.errand import Errand, executor_failed
from nbflow.effects.remote.parcels import Table
from nbflow.effects.remote.worker import Order, nbflow_step
from nbflow.engine import probe, tasks
from nbflow.engine.drivers import Async, Driver, Sync, finish
from nbflow.engine.flow import Flow
from nbflow.engine.handles import Handle
from nbflow.engine.lanes import Job, Lane
from nbflow.values.plain import IMMUTABLE


def lane_on(executor: object, flow: Flow, name: str, workers: int | None, is_async: bool) -> Lane:
    if not isinstance(executor, Executor):
        raise UsageError(
            f"executor= takes a concurrent.futures executor, not a {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor()."
        )
    workers = workers or min(_capacity(executor) or WORKERS, MAX_WORKERS)
    if probe.current or flow.options.delegate:  # a test's mocks and a host's commands are here
        return Lane(flow, workers, is_async, held=True)
    if isinstance(executor, ThreadPoolExecutor):
        return ThreadLane(flow, workers, executor, name, is_async)
    return RemoteLane(flow, workers, executor, is_async)


def _dask_client(executor: Any) -> Any:
    module = sys.modules.get("distributed.cfexecutor")
    return executor._client if module and isinstance(executor, module.ClientExecutor) else None


def _capacity(executor: Executor) -> int:
    """0 if it is not known. Executors have no public way to tell."""
    if client := _dask_client(executor):
        with suppress(Exception):  # a replay needs no cluster
            return sum(client.nthreads().values())
    return getattr(executor, "_max_workers", 0)


class ThreadLane(Lane):
    """The whole task runs in the pool's thread, so all is as in any other map."""

    def __init__(
        self, flow: Flow, workers: int, pool: ThreadPoolExecutor, name: str, is_async: bool
    ) -> None:
        super().__init__(flow, workers, False, held=True)
        self._pool, self._name, self._in_loop = pool, name, is_async

    def add(self, job: Job) -> None:
        async def whole() -> None:
            await job(Async() if self._in_loop else Sync())

        def run() -> None:
            asyncio.run(whole()) if self._in_loop else finish(whole())

        async def hand_over(_: Driver) -> None:
            try:
                self._pool.submit(contextvars.copy_context().run, run).result()
            except Exception as trouble:
                self._flow.obstacles.append(executor_failed(self._name, trouble))

        super().add(hand_over)


class RemoteLane(Lane):
    """Each of its threads attends to one call in a worker."""

    remote = True

    def __init__(self, flow: Flow, workers: int, executor: Executor, is_async: bool) -> None:
        super().__init__(flow, workers, False, held=True)
        self._executor, self._client, self._in_loop = executor, _dask_client(executor), is_async
        self._ready = False

    def add(self, job: Job) -> None:
        if not self._ready:
            self._ready = True
            with suppress(Exception):  # each call reports an executor that has stopped
                if self._client:
                    cluster.subscribe(self._client)
                elif isinstance(self._executor, ProcessPoolExecutor):
                    self._executor.submit(int)  # it forks now, before our threads hold any lock
        super().add(job)

    def submit(
        self, call: Call, local: CallBody, function: Callable[..., Any], contract: Contract
    ) -> Handle[Any]:
        arguments = dict(local.arguments)
        bound = inspect.BoundArguments(contract.signature, arguments)
        mutable = {
            name: value
            for name, value in arguments.items()
            if type(value) not in IMMUTABLE and name not in call.ignore
        }
        order = Order(function, bound.args, bound.kwargs, mutable, call.timeout, self._in_loop)
        body = RemoteBody(local, call, order, contract.kinds["return"].check, self._send)
        return tasks.submit(self._flow, call, cast(tasks.Work, body), self, RemoteHandle)

    def _send(self, step: str, order: Order) -> Errand:
        table = Table()
        try:
            parcel = table.send(order)
        except Exception as trouble:
            raise unsendable(step, trouble) from None
        desk: Desk = cluster.ClusterDesk(self._client) if self._client else SocketDesk()
        # Dask would otherwise hash each call, to merge it with an equal one.
        options: dict[str, Any] = {"pure": False} if self._client else {}
        try:
            future = self._executor.submit(nbflow_step, parcel, desk.line, **options)
        except Exception as trouble:
            desk.close()
            raise executor_failed(step, trouble) from None
        return Errand(step, table, desk, future)
