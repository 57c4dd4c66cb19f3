"""Which recorded call a call in flow code is, and whether a new one can be trusted to be new."""

from collections.abc import Iterable

from nbflow.core import events as ev
from nbflow.core import names
from nbflow.core.decide import Call, Execute, Replay, Verdict, compare, decide, stop, unknown
from nbflow.core.state import Run, Task


class Calls:
    """The calls that one pass over one piece of flow code has met."""

    def __init__(self, run: Run, cell: str, strays: Iterable[Task] = ()) -> None:
        """`strays` are tasks of other cells that have left the notebook."""
        self._run, self._prefix = run, f"{cell}/" if cell else ""
        self.cell = cell
        self._counts: dict[str, int] = {}
        self._known: set[str] = set()  # groups that have touched the world before
        # Recorded, and not met again yet: by group, and by whether they have a key.
        self._unmet: dict[tuple[str, bool], dict[str, Task]] = {}
        for task in run.tasks.values():
            if task.touches_world:
                group = names.group(task.id)
                if group != task.id and group.rpartition("/")[0] == cell:
                    self._known.add(group)
                    self._expect(group, task)
        for task in strays:
            self._expect(names.group(task.id), task)

    def _expect(self, group: str, task: Task) -> None:
        if not task.dismissed:
            self._unmet.setdefault((group, names.is_keyed(task.id)), {})[task.id] = task

    def keyed(self, name: str, key: str) -> str:
        return f"{self._prefix}{name}[{key}]"

    def counted(self, name: str, arguments: str) -> str:
        effect = f"{self._prefix}{name}:{arguments}"
        count = self._counts[effect] = self._counts.get(effect, 0) + 1
        return effect if count == 1 else f"{effect}#{count}"

    def meet(self, effect: str) -> None:
        if not self._unmet:
            return
        if tasks := self._unmet.get(kind := (names.group(effect), names.is_keyed(effect))):
            tasks.pop(effect, None)
            if not tasks:
                del self._unmet[kind]

    def rivals(self, call: Call) -> Iterable[Task]:
        """The recorded calls, not met again so far, that this new one may really be."""
        if call.pure or not self._unmet:
            return ()
        task, group = self._run.tasks.get(call.effect), names.group(call.effect)
        if task and (task.redo or task.touches_world):
            return ()
        if group not in self._known:
            return (task for tasks in self._unmet.values() for task in tasks.values())
        # Two keys tell two calls apart; nothing else does.
        kinds = (False,) if names.is_keyed(call.effect) else (False, True)
        return (task for keyed in kinds for task in self._unmet.get((group, keyed), {}).values())

    def question(self, call: Call, now: float) -> ev.Stopped:
        """For a call that still has rivals when nothing else can go on."""
        first, *_ = rivals = list(self.rivals(call))
        group = names.group(first.id)
        others = [task.id for task in rivals if names.group(task.id) == group]
        if group != names.group(call.effect):
            text = f'is new, while "{group}" has not been met. It may be that step renamed.'
            return stop(self._run, call, now, "renamed", text, others=others)
        if call.kind == "model":
            text = (
                f'is a new request to a model, while {len(others)} recorded, such as "{first.id}", '
                "went unmet. Its prompt, model or options may have changed, and sending it costs "
                "again."
            )
            return stop(self._run, call, now, "arguments", text, others=others)
        text = (
            f'is a new call, while {len(others)} recorded, such as "{first.id}", went unmet. It '
            "may be that call with other arguments. Arguments must be the same on every pass "
            "(see nbflow.uuid and nbflow.now), or the step needs a key."
        )
        return stop(self._run, call, now, "arguments", text, others=others)


def decide_call(run: Run, call: Call, now: float) -> Verdict:
    """The table in `decide`, and what flow code has since built on."""
    task = run.tasks.get(call.effect)
    if task and (task.caught or task.dropped) and not task.redo:
        if task.caught:
            return compare(run, task, call, now)
        if task.state != "completed" and (call.pure or not task.in_doubt):
            return Replay(task)
        if task.in_doubt:
            return unknown(run, call, now)
        if isinstance(verdict := decide(run, call, now), Execute):
            return Replay(task)
        return verdict
    return decide(run, call, now)


def decide_hosted(run: Run, call: Call, now: float, *, lost: bool) -> Verdict | None:
    """Where a host executes the tasks. None: it still has this one, unless it has `lost` them."""
    task = run.tasks.get(call.effect)
    if task and task.state == "running" and not lost:
        return None
    if task and task.state == "failed" and not (task.redo or task.caught or task.dropped):
        used = task.last.started.retry
        return Execute(used + 1) if used < call.retries else Replay(task)
    return decide_call(run, call, now)
