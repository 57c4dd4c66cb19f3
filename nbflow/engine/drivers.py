"""The sync and async drivers. All that differs between them is how they pause and time out.

The lifecycle is one coroutine. Under the sync driver it awaits nothing that suspends, so
`finish` runs it to its end without an event loop, inside a running one too.
"""

import signal
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol, TypeVar

from nbflow.core.errors import TimedOut
from nbflow.engine import clock

T = TypeVar("T")


def timed_out(seconds: float) -> TimedOut:
    return TimedOut(f"stopped after {seconds:g} s")


class Driver(Protocol):
    async def pause(self, seconds: float) -> None: ...

    def limit(self, seconds: float) -> AbstractAsyncContextManager[None]: ...


class Sync:
    async def pause(self, seconds: float) -> None:
        time.sleep(clock.pause(seconds))

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        fired = threading.Event()
        timer = threading.Timer(seconds, _interrupt, [fired, threading.current_thread()])
        timer.daemon = True
        try:
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()  # so that a late interrupt lands here and nowhere else
        except KeyboardInterrupt as error:
            if fired.is_set():
                raise timed_out(seconds).with_traceback(error.__traceback__) from None
            raise


def _interrupt(fired: threading.Event, thread: threading.Thread) -> None:
    fired.set()
    by_signal = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if thread is threading.main_thread() and by_signal and hasattr(signal, "pthread_kill"):
        signal.pthread_kill(thread.ident or 0, signal.SIGINT)  # this also wakes a blocked call
    else:
        import ctypes

        ident, error = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)


class Async:
    async def pause(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(clock.pause(seconds))

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        import asyncio

        try:
            async with asyncio.timeout(seconds) as timeout:
                yield
        except TimeoutError as error:
            if timeout.expired():
                raise timed_out(seconds).with_traceback(error.__traceback__) from None
            raise


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    coroutine.close()
    raise RuntimeError("A coroutine suspended under the sync driver.")
