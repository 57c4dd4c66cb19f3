import ast

import pytest

from nbflow.values.fingerprints.syntax import tree_digest

GOLDEN = {
    "d2cea979f9f8991f5e419744812d681f": ("total = sum(x.amount for x in orders if x.paid)"),
    "90266b3e00031d49fdf6e04c2ac14dfa": (
        "def f(a, /, b=1, *c, d: int = 2, **e) -> str:\n    'Doc.'\n    return a"
    ),
    "37294ca91836c9e74045001ceb9dd893": (
        "@dataclass\nclass A(B, metaclass=M):\n    x: list[int] = field(default=None)"
    ),
    "fdacf36ccd28ec966443508ca8f4cba8": ("f'a{x!r:>{w}.2f}' 'b' f'{y}{z:}{{}}' f'{q=}'"),
    "dc37b9f2915cbd6df454f4469ab90f6c": (
        "[1, 1.0, 1j, True, None, ..., b'1', u'1', '\\U0001fae8\\ud800', 1e999, {**a, 1: 2}]"
    ),
    "f34e9baff60e078822833cbce72ae953": (
        "match p:\n    case [1, *r] | {'k': None, **r} if r: pass\n    case A(x=True): pass"
    ),
    "1a965b469b9f2214122a6a37404780d5": (
        "try:\n    import a.b as c\nexcept* E as e:\n    from . import d\nfinally:\n    del c"
    ),
    "98237c23d93a7b3536dcd5a5695d02b1": (
        "async def f():\n    async with a as b, c:\n        yield [await x async for x in y[::2]]"
    ),
}


def digest(text):
    return tree_digest(ast.parse(text))


@pytest.mark.parametrize(("golden", "text"), GOLDEN.items())
def test_digests_are_the_same_on_every_python(golden, text):
    assert digest(text) == golden


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = f(1,2)", "# why\n\nx = f(\n    1,\n    2,\n)  # two"),
        ("x = 'ab'", 'x = (u"a" "b")'),
        ("x = 1000", "x = 1_000"),
        ("f'a{x}b'", "'a' f'{x}' '' 'b'"),
        ("def f(): return 1", "def f():\n    'Doc.'\n    return 1"),
        ("class A:\n    'One.'\n    x = 1", "class A:\n    'Two.'\n    x = 1"),
        ("x = 1", "'About this cell.'\nx = 1"),
    ],
)
def test_comments_layout_and_docstrings_do_not_count(one, other):
    assert digest(one) == digest(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 1", "x = True"),
        ("x = 0", "x = None"),
        ("x = 'a'", "x = b'a'"),
        ("x = 'a'", "x = a"),
        ("x[1:]", "x[:1]"),
        ("f(a)(b)", "f(a, b)"),
        ("f'{x}'", "f'{x!r}'"),
        ("'shown'", "'also shown'"),
        ("def f(*, a=1, b): ...", "def f(*, a, b=1): ..."),
        ("if a:\n    b\n    c", "if a:\n    b\nc"),
    ],
)
def test_any_change_of_meaning_counts(one, other):
    assert digest(one) != digest(other)


def test_deep_trees_and_huge_numbers_have_digests():
    assert digest("+".join(["x"] * 1500)) != digest("0x" + "f" * 5000)
