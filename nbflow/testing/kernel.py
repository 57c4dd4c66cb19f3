"""Carries a test's plan into a kernel, and the kernel's notes back, through two files."""

import pickle
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from nbflow.core.errors import UsageError
from nbflow.engine import probe
from nbflow.testing.bench import Bench, Note
from nbflow.testing.script import Call, Plan
from nbflow.testing.world import World, replaced
from nbflow.values.analysis.nested import secrets_in

_PLAN, _NOTES = "plan.pickle", "notes.pickle"
_for_life = ExitStack()


class Packed(bytes):
    """A value from a kernel. It is loaded only if the test looks at it."""


def prelude(world: World, plan: Plan, module: ModuleType | None) -> str:
    """The code that sets a kernel up. The test's `module` goes by value: no kernel imports it."""
    with ExitStack() as stack:
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            (world.root / _PLAN).write_bytes(cloudpickle.dumps(plan))
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(
                f"The mocks cannot be sent to the notebook's kernel: {error}. "
                "Open files and connections inside the mock."
            ) from None
    (world.root / _NOTES).write_bytes(b"")
    arguments = (str(world.root), world.ahead, [str(entry) for entry in sys.path])
    return f"__import__('importlib').import_module({__name__!r}).install{arguments!r}"


def install(root: str, ahead: float, path: list[str]) -> None:
    world, mutex, told = World(Path(root), ahead), threading.Lock(), set[str]()
    with replaced(sys, "path", sys.path + path):  # for the mocks, and not for the notebook
        plan = pickle.loads((world.root / _PLAN).read_bytes())

    def write(entry: object) -> None:
        with mutex, (world.root / _NOTES).open("ab") as file:
            pickle.dump(entry, file)

    def note(entry: Note) -> None:
        if isinstance(entry, Call):
            entry = replace(entry, inputs={n: _pack(v) for n, v in entry.inputs.items()})
        write(entry)

    def tell_steps(*_: object) -> None:
        if new := probe.steps - told:
            told.update(new)
            write(new)

    sys.modules["IPython"].get_ipython().events.register("post_run_cell", tell_steps)
    _for_life.enter_context(world.entered())
    _for_life.enter_context(Bench(plan, note).installed())


def notes(world: World) -> tuple[list[Note], set[str]]:
    """Also the names of the kernel's function steps."""
    found = []
    # A kernel that was killed may have left half a note.
    with (world.root / _NOTES).open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            found.append(pickle.load(file))
    steps = {name for entry in found if isinstance(entry, set) for name in entry}
    return [entry for entry in found if not isinstance(entry, set)], steps


def _pack(value: Any) -> Packed | str:
    with suppress(Exception):
        if not any(secrets_in([value])):
            return Packed(cloudpickle.dumps(value))
    return f"<{type(value).__name__}>"


def unpack(call: Call) -> Call:
    def load(value: Any) -> Any:
        try:
            return pickle.loads(value) if isinstance(value, Packed) else value
        except Exception as error:
            return f"<not loadable in the test: {error}>"

    return replace(call, inputs={name: load(value) for name, value in call.inputs.items()})
