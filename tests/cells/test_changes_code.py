"""Imports, functions and classes come back without running the step."""

import importlib.util
import inspect
import linecache

import pytest
from plain_shell import empty_shell, module_folder, start_shell  # noqa: F401
from stepping import empty_kernel  # noqa: F401

from nbflow.core.errors import ValueUnavailable
from nbflow.values.digest import digest

IMPORTS = "import abc, contextlib, dataclasses, enum, functools, typing, pydantic; rate = 2"
DEFINITIONS = {
    "function": "def f(x=1, *, y=0): return x * rate + y",
    "private": "def _f(): return rate\nf = lambda: _f()",
    "twin lambdas": "g, f = lambda: 0, lambda: rate",
    "closure": """
        def make(n):
            def f(k=1): return f(0) if k else n * rate
            return f
        f = make(1)
    """,
    "cached": "@functools.lru_cache(3)\ndef f(): return rate",
    "partial": "f = functools.partial(lambda n: n * rate, 1)",
    "dispatched": """
        @functools.singledispatch
        def g(x): return 0
        @g.register
        def _(x: int): return rate
        f = lambda: g(1)
    """,
    "decorated": """
        def twice(g):
            @functools.wraps(g)
            def wrapper(): return g() and g()
            return wrapper
        @twice
        def f(): return rate
    """,
    "class": """
        class Base(abc.ABC):
            def get(self): return rate
        class C(Base):
            class Inner: pass
            @property
            def value(self): return super().get()
        c, inner = C(), C.Inner()
        f = lambda: isinstance(c, C) and type(inner) is C.Inner and c.value
    """,
    "dataclass": """
        one = 1
        @dataclasses.dataclass(frozen=True, slots=True)
        class P:
            n: int = one
            tags: tuple = dataclasses.field(default_factory=tuple)
        p = P()
        f = lambda: p == P(1) and p.n * rate
    """,
    "generic": """
        T = typing.TypeVar("T")
        class G(typing.Generic[T]): pass
        g = G[int]()
        f = lambda: isinstance(g, G) and rate
    """,
    "parameter specification": """
        P = typing.ParamSpec("P")
        def f(*args: P.args): return rate
    """,
    "frame subclass": """
        from pandas import DataFrame
        class Sales(DataFrame): pass
        sales = Sales({"x": [1]})
        f = lambda: type(sales) is Sales and rate
    """,
    "enum": """
        class E(enum.Enum):
            A = enum.auto()
            def get(self): return rate
        e = {E.A: E.A}
        f = lambda: e[E(1)] is E.A and E.A.get()
    """,
    "named tuple": """
        class N(typing.NamedTuple):
            n: int = 1
        n = N()
        f = lambda: type(n) is N and n.n * rate
    """,
    "pydantic": """
        class Line(pydantic.BaseModel):
            n: int = pydantic.Field(1, gt=0)
            @pydantic.field_validator("n")
            @classmethod
            def scale(cls, n): return n * rate
        class Order(pydantic.BaseModel):
            lines: list[Line]
        order = Order(lines=[{}])
        f = lambda: type(order.lines[0]) is Line and Order(lines=[{"n": 1}]).lines[0].n
    """,
}
WITH_BYTECODE = {
    "context manager": """
        @contextlib.contextmanager
        def scope(): yield rate
        f = lambda: scope().__enter__()
    """,
    "without source": "f = eval('lambda: rate')",
    "made by a function": """
        def make():
            @dataclasses.dataclass
            class C:
                n: int
                def get(self): return self.n * rate
            return C
        C = make(); c = C(1)
        f = lambda: c == C(1) and c.get()
    """,
}


def forget_cells():
    for filename in [name for name in linecache.cache if name.startswith("<ipython")]:
        del linecache.cache[filename]


@pytest.mark.parametrize("name", DEFINITIONS | WITH_BYTECODE)
def test_definitions_see_the_live_namespace_and_keep_their_digests(kernel, monkeypatch, name):
    kernel.plain(IMPORTS)
    step = kernel.step((DEFINITIONS | WITH_BYTECODE)[name])
    assert step.changes.missing == {}
    forget_cells()
    if name in DEFINITIONS:  # As after an upgrade of Python.
        monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"next")
    kernel.restart(IMPORTS, step, "rate = 5")
    assert {n: digest(kernel.names[n]) for n in step.changes.digests} == step.changes.digests
    assert kernel.run("f()") == 5


def test_bytecode_of_another_python_is_refused(kernel, monkeypatch):
    step = kernel.step("f = eval('lambda: 1')")
    monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"next")
    with pytest.raises(ValueUnavailable, match="another Python version"):
        kernel.restart(step)


def test_a_closure_of_another_cell_has_its_source_and_nothing_else_of_that_cell(kernel):
    kernel.plain("password = 'hunter2'\ndef make(n):\n  return lambda: n")
    step = kernel.step("f = make(1)")
    forget_cells()
    kernel.restart(step)
    assert inspect.getsource(kernel.names["f"]).strip() == "return lambda: n"
    assert "hunter2" not in "".join(linecache.getlines(kernel.names["f"].__code__.co_filename))


def test_no_effect_in_a_definition_is_repeated(kernel, capsys):
    step = kernel.step("""
        def noisy(thing): print("effect"); return thing
        @noisy
        def f(x=noisy(1)): return x
        class C:
            n = noisy(2)
        @noisy
        class D: pass
    """)
    capsys.readouterr()
    kernel.restart(step)
    assert kernel.run("f(), C.n, D.__name__") == (1, 2, "D")
    assert capsys.readouterr().out == ""


def test_what_was_set_on_a_class_later_comes_back(kernel):
    made = kernel.step("class C:\n  seen = []\nC.seen.append(1); C.get = lambda self: self.seen")
    changed = kernel.step("C.seen.append(2); c = C()")
    kernel.restart(made, changed)
    assert kernel.run("c.get(), type(c) is C") == ([1, 2], True)


def test_instances_belong_to_the_live_class_of_a_plain_cell_or_earlier_step(kernel):
    plain = "class A:\n  def get(self): return {}"
    kernel.plain(plain.format(1))
    steps = kernel.step("class B(A): pass"), kernel.step("found = {'k': [A(), B()]}")
    kernel.restart(plain.format(2), *steps)
    assert kernel.run("[type(x) for x in found['k']] == [A, B] and found['k'][1].get()") == 2
    assert digest(kernel.names["found"]) != steps[1].changes.digests["found"]
    with pytest.raises(ValueUnavailable, match=r'"found".*needs "A"'):
        kernel.restart(steps[1])


def test_rewinding_an_instance_keeps_its_live_class(kernel):
    first = kernel.step("class C: pass\nc = C(); c.n = 1")
    kernel.plain("holder = [c]")
    kernel.step("c.n = 2")
    kernel.replay(first, only=["c"])
    assert kernel.run("type(c) is C, holder[0].n") == (True, 1)


def test_imported_names_are_imported_again(kernel, modules):
    modules.write("shop/__init__.py", "")
    modules.write("shop/prices.py", "import threading; lock = threading.Lock(); RATES = {}")
    modules.write("shop/tax.py", "VAT = [20]")
    step = kernel.step("import shop.tax, json as _json\nfrom shop.prices import *")
    assert step.changes.groups == [] and step.changes.unstored == {}
    modules.forget()
    kernel.restart(step)
    assert kernel.run("lock is shop.prices.lock, shop.tax.VAT, _json.dumps(1)") == (True, [20], "1")
