"""The one clock, which tests replace."""

import time


def now() -> float:
    return time.time()
