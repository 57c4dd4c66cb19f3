import importlib
import json
import os.path

import pytest
from plain_shell import empty_shell, module_folder, start_shell  # noqa: F401

from nbflow.values.fingerprints.code import code_digest

IMPORTS = """
import enum, functools
from dataclasses import dataclass, field
from typing import *
from pydantic import BaseModel, Field, field_validator
"""
VALIDATED = "class x(BaseModel):\n a: int\n b: int\n @field_validator('%s')\n def v(c, v): return v"
EDITS = [
    ("def x(): return %s", "1", "2"),
    ("x = lambda: %s", "1", "2"),
    ("_, x, _ = lambda: 0, lambda: %s, lambda: 0", "1", "2"),
    ("x = (lambda a: lambda b: a %s b)(1)", "+", "-"),
    ("@functools.cache\ndef x(): return %s", "1", "2"),
    ("@functools.lru_cache(%s)\ndef x(): return 1", "1", "2"),
    ("@functools.singledispatch\ndef x(a): ...\nx.register(int, lambda a: %s)", "1", "2"),
    ("def d(f): return functools.wraps(f)(lambda: f())\n@d\ndef x(): return %s", "1", "2"),
    ("exec('def x(): return %s')", "1", "2"),
    ("exec('class x:\\n def __init__(self): self.a = %s')", "1", "2"),
    ("class x:\n def f(self): return %s", "1", "2"),
    ("class x:\n @property\n def f(self): return %s", "1", "2"),
    ("class x:\n @%s\n def f(a): return 1", "staticmethod", "classmethod"),
    ("class x:\n class y:\n  def f(self): return %s", "1", "2"),
    ("class b:\n def f(self): return %s\nclass x(b): pass", "1", "2"),
    ("@dataclass\nclass x:\n a: %s", "int", "str"),
    ("@dataclass\nclass x:\n %s: int", "a", "b"),
    ("@dataclass\nclass x:\n a: int = %s", "1", "2"),
    ("@dataclass\nclass x:\n a: list = field(default_factory=lambda: [%s])", "1", "2"),
    ("@dataclass(frozen=%s)\nclass x:\n a: int", "True", "False"),
    ("class x(enum.Enum):\n A = %s", "1", "2"),
    ("class x(NamedTuple):\n a: int = %s", "1", "2"),
    ("class x(TypedDict, total=%s):\n a: int", "True", "False"),
    ("class x(BaseModel):\n a: int = %s", "1", "2"),
    ("class x(BaseModel):\n a: int = Field(5, gt=%s)", "1", "2"),
    ("class x(BaseModel):\n a: Literal[%s]", "1", "'1'"),
    ("class x(BaseModel, extra='%s'):\n a: int", "allow", "forbid"),
    ("class y(BaseModel):\n a: %s\nclass x(BaseModel):\n y: list[y]", "int", "str"),
    ("class x(BaseModel):\n next: Optional['x'] = None\n a: %s", "int", "str"),
    (VALIDATED, "a", "b"),
]


@pytest.mark.parametrize(("cell", "one", "other"), EDITS)
def test_an_edit_is_noticed_and_a_comment_is_not(shell, cell, one, other):
    shell.run(IMPORTS)
    first = code_digest(shell.run(cell % one)["x"])
    assert first is not None
    assert code_digest(shell.run(cell % other)["x"]) != first
    assert code_digest(shell.run("# Again.\n\n" + cell % one)["x"]) == first


def test_a_lambda_is_not_changed_by_its_neighbours(shell):
    cell = "a, b, c = lambda: 1, lambda v: v if v else 2, lambda: lambda: 3"
    together = [code_digest(shell.run(cell)[name]) for name in "abc"]
    apart = shell.run("a = lambda: 1\nb = lambda v: v if v else 2\nc = lambda: lambda: 3")
    assert together == [code_digest(apart[name]) for name in "abc"]
    assert code_digest(apart["c"]()) == code_digest(shell.run("d = lambda: 3")["d"])


def test_digests_of_definitions_are_the_same_on_every_python(shell):
    shell.run(IMPORTS)
    names = shell.run("""
        @dataclass(order=True)
        class Order:
            items: list[str] | None
            note: Optional[str] = None
            def size(self): return len(self.items)
        class Colour(enum.Enum):
            RED = enum.auto()
        class Pair(NamedTuple):
            a: int = 1
    """)
    found = [code_digest(names[name])[:12] for name in ("Order", "Colour", "Pair")]
    assert found == ["faa7362a2de8", "a26a7e3382d0", "0dc01a8448a1"]


@pytest.mark.parametrize(
    "library",
    [json, json.dumps, json.JSONEncoder, os.path.join, len, int, pytest.skip, code_digest],
)
def test_library_code_has_no_digest(library):
    assert code_digest(library) is None


def test_a_function_digests_alike_in_a_cell_and_in_a_module(shell, modules):
    text = "import math\ndef f(x):\n    return math.floor(x)\n"
    modules.write("helpers.py", text)
    assert code_digest(importlib.import_module("helpers").f) == code_digest(shell.run(text)["f"])


def test_a_module_edited_after_its_import_digests_as_the_code_that_is_loaded(modules):
    modules.write("helpers.py", "def edited(): return 1\ndef moved(): return 5")
    old = importlib.import_module("helpers")
    modules.write("helpers.py", "def moved():\n    return 5\n\ndef edited(): return 2")
    stale = [code_digest(code) for code in (old.moved, old.edited, old)]
    modules.forget()
    new = importlib.import_module("helpers")
    fresh = [code_digest(code) for code in (new.moved, new.edited, new)]
    assert [a == b for a, b in zip(stale, fresh, strict=True)] == [True, False, False]
