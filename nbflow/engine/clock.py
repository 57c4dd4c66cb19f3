"""The one clock, which tests replace."""

import threading
import time

from nbflow.journal import skew


def now() -> float:
    return time.time() + skew.seconds


def pause(seconds: float) -> float:
    """How long a pause really takes."""
    return seconds


def pass_time(woken: threading.Condition, seconds: float) -> None:
    """Waits for a timer while nothing else is going on."""
    woken.wait(pause(seconds))
