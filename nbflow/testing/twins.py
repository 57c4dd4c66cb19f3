"""Gives the restarted run the chance values of the uninterrupted one, and compares the two."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import msgspec

from nbflow.core import events as ev
from nbflow.core import names
from nbflow.core.errors import Conflict
from nbflow.core.state import Run, Task
from nbflow.effects.outcomes import Outcome
from nbflow.engine.ledger import Ledger
from nbflow.journal import Journal

_ABSENT: Any = object()


class Unfaithful(AssertionError):
    """A run that was restarted after every step did not end as the uninterrupted one."""


def family(journal: Journal, run_id: str) -> Iterator[Run]:
    yield (run := Ledger.open(journal, run_id).run)
    for wait in run.waits.values():
        if wait.requested.child:
            yield from family(journal, wait.requested.child)


def align(straight: Journal, restarted: Journal, run_id: str) -> dict[tuple[str, str, str], float]:
    """Copies ids, nonces and readings of the clock. Returns when each answer was given."""
    answered_at: dict[tuple[str, str, str], float] = {}
    for run in family(straight, run_id):
        with suppress(Conflict):
            restarted.append(run.id, 0, [run.created], sync=False)
        twin = Ledger.open(restarted, run.id)
        for task in run.tasks.values():
            read = task.attempts and task.last.started.kind == "now"
            if read and task.last.settled and task.id not in twin.run.tasks:
                twin.add(task.last.started, task.last.settled, sync=False)
        for wait in run.waits.values():
            answered_at |= {(run.id, wait.name, answer.by): answer.at for answer in wait.answers}
    return answered_at


def differences(
    straight: Journal, restarted: Journal, run_id: str, varying: Collection[str]
) -> Iterator[str]:
    """In the order in which the uninterrupted run got to them."""
    one, other = (Ledger.open(journal, run_id).run for journal in (straight, restarted))
    where = f" of child run {run_id}" if one.created.parent else ""
    effects = list(one.order | other.order)
    # An effect that was never reached is a consequence, so those that both have come first.
    for effect in sorted(effects, key=lambda e: not (e in one.order and e in other.order)):
        if any(effect in run.tasks and run.tasks[effect].dropped for run in (one, other)):
            continue  # how far a cancelled step got is a matter of timing
        wait = one.waits.get(effect)
        if wait and wait.requested.child and effect in other.waits:
            if wait.state != "cancelled":
                yield from differences(straight, restarted, wait.requested.child, varying)
        elif (stop := other.stop) and stop.effect == effect and not one.stop:
            yield f'"{effect}"{where} stopped the run'
        yield from (f'"{effect}"{where} {how}' for how in _of_effect(one, other, effect, varying))
    if (status := one.status(False)) != other.status(False):
        yield f"the status{where} is {other.status(False)}, not {status}"
    if one.completed and other.completed and one.completed.digest != other.completed.digest:
        results = json.loads(one.completed.result), json.loads(other.completed.result)
        found = list(_of_json(*results, "result", varying))
        yield from (f"{how}{where}" for how in found)
        if not (found or varying):
            yield f"the digest{where} is {other.completed.digest}, not {one.completed.digest}"


def _state(run: Run, effect: str) -> str:
    found = run.waits.get(effect) or run.tasks.get(effect)
    return found.state if found else "not reached"


def _of_effect(one: Run, other: Run, effect: str, varying: Collection[str]) -> Iterator[str]:
    if (state := _state(one, effect)) != _state(other, effect):
        yield f"is {_state(other, effect)}, but was {state}"
    elif (wait := one.waits.get(effect)) and effect in other.waits:
        title, asked = wait.requested.title, other.waits[effect].requested.title
        if (
            wait.requested.kind == "approval"
            and asked != title
            and names.name(effect) not in varying
        ):
            yield f"asks {asked!r}, not {title!r}"
    elif (task := one.tasks.get(effect)) and (twin := other.tasks.get(effect)):
        if len(task.attempts) != len(twin.attempts):
            yield f"ran {len(twin.attempts)} times, not {len(task.attempts)}"
        if names.name(effect) not in varying:
            mine, theirs = _facts(task), _facts(twin)
            for verb, name in mine | theirs:
                if name not in varying and mine.get((verb, name)) != theirs.get((verb, name)):
                    yield f'{verb} "{name}"' if name else verb


def _facts(task: Task) -> dict[tuple[str, str], object]:
    """Digests of what a step was given and what it left."""
    facts: dict[tuple[str, str], object] = {
        ("was given another", label.removeprefix(names.ARGUMENT)): digest
        for label, digest in (task.fingerprint or {}).items()
        if label.startswith(names.ARGUMENT)
    }
    facts |= {("left another", name): digest for name, digest in task.values.items()}
    wrote = task.files.wrote if task.files else {}
    facts |= {("wrote another", name): key for name, key in wrote.items()}
    if task.state == "completed" and names.is_call(task.id) and task.last.started.kind == "step":
        record = task.last.settled.record if task.last.settled else ev.NOTHING
        left = msgspec.json.decode(record, type=Outcome | None) or Outcome()
        facts["returned another value", ""] = left.digest or (left.value and left.value.checksum)
    return facts


def _of_json(one: Any, other: Any, path: str, varying: Collection[str]) -> Iterator[str]:
    if isinstance(one, dict) and isinstance(other, dict):
        for key in (key for key in one | other if key not in varying):
            pair = one.get(key, _ABSENT), other.get(key, _ABSENT)
            yield from _of_json(*pair, f"{path}[{key!r}]", varying)
    elif isinstance(one, list) and isinstance(other, list):
        for index, pair in enumerate(zip_longest(one, other, fillvalue=_ABSENT)):
            yield from _of_json(*pair, f"{path}[{index}]", varying)
    elif (type(one), one) != (type(other), other) and path not in varying:
        yield f"{path} is {_shown(other)}, not {_shown(one)}"


def _shown(value: Any) -> str:
    return "absent" if value is _ABSENT else f"{value!r:.200}"
