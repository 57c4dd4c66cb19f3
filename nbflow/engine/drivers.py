"""The sync and async drivers. All that differs between them is how they pause and time out.

The lifecycle is one coroutine. Under the sync driver it awaits nothing that suspends, so
`finish` runs it to its end without an event loop, inside a running one too.
"""

import _thread
import signal
import threading
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class TimedOut(Exception):
    """An attempt outlasted its timeout and was stopped."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"stopped after {seconds:g} s")


class Driver(Protocol):
    async def pause(self, seconds: float) -> None: ...

    def limit(self, seconds: float) -> AbstractAsyncContextManager[None]: ...


class Sync:
    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        fired = threading.Event()
        timer = threading.Timer(seconds, _interrupt, [fired])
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
                raise TimedOut(seconds).with_traceback(error.__traceback__) from None
            raise


def _interrupt(fired: threading.Event) -> None:
    fired.set()
    if hasattr(signal, "pthread_kill"):  # only a real signal wakes a blocked system call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


class Async:
    async def pause(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        import asyncio

        try:
            async with asyncio.timeout(seconds) as timeout:
                yield
        except TimeoutError as error:
            if timeout.expired():
                raise TimedOut(seconds).with_traceback(error.__traceback__) from None
            raise


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    coroutine.close()
    raise RuntimeError("A coroutine suspended under the sync driver.")
