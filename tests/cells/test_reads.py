import pytest
from plain_shell import empty_shell, start_shell  # noqa: F401

from nbflow.values.analysis.reads import reads
from nbflow.values.analysis.source import parse

NOTEBOOK = """
import duckdb
import pandas as pd
from dataclasses import dataclass, field
from functools import cache, partial
df = pd.DataFrame({"a": [1, 2], "total": [3, 4]})
other = df.copy()
limit, total, rate_1, rate_2 = 1, 2, 3, 4
condition, name = "a > @limit", "other"
queries = {"all": "select * from other"}
def above(): return df.query("a > @limit")
def between(limit): return df.query("@limit < a < @total")
def inner(): return limit
def outer(): return inner()
def late(): return defined_by_the_step()
cached, held = cache(inner), {"f": partial(inner)}
def make(limit): return lambda: limit + total
closure = make(1)
exec("def sourceless(): return limit")
class Base:
    @property
    def size(self): return limit
class Model(Base): pass
model = Model()
@dataclass
class Row:
    a: int = field(default_factory=lambda: limit)
"""
READS = [
    ("absent + len([])", ""),
    ("In, Out, _, __name__, exit, open, get_ipython()", ""),
    ("outer()", "outer inner limit"),
    ("cached()", "cached limit"),
    ("held['f']()", "held limit"),
    ("closure()", "closure total"),
    ("sourceless()", "sourceless limit"),
    ("model.size", "model limit"),
    ("Row()", "Row limit"),
    ("for limit in (1, 2): outer()", "outer inner"),
    ("outer(); limit = 1; outer()", "outer inner limit"),
    ("def defined_by_the_step(): return total\nlate()", "late total"),
    ("def f(): return total", ""),
    ("df['total']; print('total', '@limit', 'from other'); x = 'total'", "df"),
    ("df.query('total > @limit')", "df limit"),
    ("df.query(f'{name} > @limit')", "df name limit"),
    ("df.query(condition)", "df condition limit"),
    ("df.query('a == \"me@total.org\"')", "df"),
    ("limit = 2; df.query('a > @limit')", "df"),
    ("df.eval('b = total * @limit')", "df limit"),
    ("above()", "above df limit"),
    ("limit = 2; above()", "above df"),
    ("between(2)", "between df total"),
    ("def f(limit): return df.query('a > @limit')\nf(1)", "df"),
    ("if 'limit' not in globals(): df.groupby('total')", "limit df"),
    ("rng.poisson(1); ax.set_ylabel('total (limit)')", ""),
    ("dmatrix('a + limit', df)", "df limit"),
    ("pd.eval('df.total + limit')", "pd df limit"),
    ("eval('limit')", "limit"),
    ("eval(name)", "name other"),
    ("globals()['limit']", "limit"),
    ("globals().get('limit')", "limit"),
    ("globals()[name]", "name other"),
    ("[globals()[f'rate_{n}'] for n in (1, 2)]", "rate_1 rate_2"),
    ("'{limit} total'.format(**globals())", "limit"),
    ("duckdb.sql('select total from df join other using (a) limit 1')", "duckdb df other"),
    ("duckdb.sql('select 1 FROM df as d, \"other\" o')", "duckdb df other"),
    ("duckdb.execute(queries['all'])", "duckdb queries other"),
    ("duckdb.sql(f'select * from {name}')", "duckdb name other"),
    ("sqlite.execute('select * from other')", ""),
    ("ols('total ~ a + I(a > limit)', data=df)", "df limit"),
    ("!echo {limit} $name total", "limit name"),
    ("%time outer()", "outer inner limit"),
]


def read(shell, cell, ignore=()):
    return reads(parse(cell, shell), shell.user_ns, ignore)


def changed(shell, cell, edit):
    before = read(shell, cell).digests
    shell.run(edit)
    after = read(shell, cell).digests
    return {name for name in before | after if before.get(name) != after.get(name)}


@pytest.mark.parametrize(("cell", "names"), READS)
def test_a_cell_reads_what_it_can_reach_and_no_more(shell, cell, names):
    shell.run(NOTEBOOK)
    assert set(read(shell, cell).digests) == set(names.split())


@pytest.mark.parametrize(
    ("cell", "edit", "names"),
    [
        ("above()", "limit = 2", {"limit"}),
        ("above()", "df.loc[1, 'a'] = 9", {"df"}),
        ("above()", "df = df.astype('int32')", {"df"}),
        ("above()", "df.describe(); df = df.copy(); total = 9", set()),
        ("outer()", "def inner(): return -limit", {"inner"}),
        ("outer()", "def inner():\n    'Doc.'\n    return limit  # Why.", set()),
        ("closure()", "closure = make(2)", {"closure"}),
        ("pd.isna(1)", "pd.DataFrame({'a': [1]}).to_csv()", set()),
    ],
)
def test_a_change_is_named(shell, cell, edit, names):
    shell.run(NOTEBOOK)
    assert changed(shell, cell, edit) == names


def test_an_ignored_name_is_left_out_with_what_only_it_leads_to(shell):
    shell.run(NOTEBOOK)
    found = read(shell, "outer() + total", ignore=["inner", "df"])
    assert (list(found.digests), found.ignored) == (["outer", "total"], ["inner"])


def test_secrets_within_reach_are_listed_and_may_rotate(shell):
    shell.run("""
        from pydantic import BaseModel, SecretBytes, SecretStr
        class Login(BaseModel):
            password: SecretStr
        token, unused = SecretStr("one"), SecretStr("unused")
        logins, hidden = {"a": [Login(password="second")]}, SecretBytes(b"third")
        def call(): return token
    """)
    found = read(shell, "call(), logins, hidden", ignore=["hidden"])
    assert found.secrets == ["second", "third", "one"]
    assert "second" not in repr(found)
    assert changed(shell, "call()", "token = SecretStr('rotated')") == set()


def test_a_variable_that_is_not_read_is_not_looked_at(shell):
    shell.run("""
        touched = []
        class Watched:
            def __getattribute__(self, name):
                touched.append(name)
                return super().__getattribute__(name)
        big, x = Watched(), 1
    """)
    assert list(read(shell, "x.query('@x > big')").digests) == ["x"]
    assert shell.user_ns["touched"] == []
