"""Ctrl-C and SIGTERM as requests, not exceptions."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def caught(react: Callable[[int], object] = lambda count: None) -> Iterator[list[int]]:
    """Yields the signals received so far. `react` is told how many that is, as each arrives."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        react(len(received))

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
