"""`now`, `random` and `uuid`: read once, and the same on every later pass."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from nbflow.core import actions
from nbflow.effects.effect import by_position, identify
from nbflow.engine.context import active, flow_frame


def _reading(kind: str, read: Callable[[float, bytes], Any]) -> Any:
    """`read` takes the time and bytes that nobody can guess without the run's nonce."""
    inside = active()
    if inside and inside.task:  # the step's own record holds whatever it makes of this
        import os

        return read(inside.ledger.now(), os.urandom(32))
    frame = flow_frame(f"nbflow.{kind}")
    ledger, effect = frame.ledger, identify(frame, kind, None, by_position(frame))
    entropy = hashlib.sha256(f"{ledger.run.created.nonce}{effect}".encode()).digest()
    task = ledger.run.tasks.get(effect)
    if task is None or task.redo:
        ledger.commit(lambda run, now: actions.note(run, effect, kind, read(now, entropy), now))
    settled = ledger.run.tasks[effect].last.settled
    assert settled
    return json.loads(bytes(settled.record))


def now() -> datetime:
    """The time, in UTC, at which the first pass got here."""
    return datetime.fromtimestamp(_reading("now", lambda time, _: time), UTC)


def random() -> float:
    """A number in [0, 1)."""
    return float(_reading("random", lambda _, noise: (int.from_bytes(noise[:8]) >> 11) / 2**53))


def uuid() -> UUID:
    return UUID(_reading("uuid", lambda _, noise: noise[:16].hex()), version=4)
