"""Rate limits. What one request is told holds for every thread that uses the model."""

import threading
from collections.abc import Callable

from nbflow.ai.config import Model
from nbflow.engine import clock

_LOOK = 0.25  # how often a pause looks for cancellation
_until: dict[tuple[str, str | None], float] = {}
_lock = threading.Lock()


def hold(model: Model, seconds: float) -> None:
    with _lock:
        where = (model.model, model.base_url)
        _until[where] = max(_until.get(where, 0), clock.now() + seconds)


def sit_out(model: Model, cancelled: Callable[[], bool], at_least: float = 0) -> bool:
    """Waits until the model may be asked. False: the call was cancelled meanwhile."""
    where, earliest = (model.model, model.base_url), clock.now() + at_least
    while (left := max(_until.get(where, 0), earliest) - clock.now()) > 0:
        if cancelled():
            return False
        with (nothing := threading.Condition()):
            clock.pass_time(nothing, min(left, _LOOK))
    return True
