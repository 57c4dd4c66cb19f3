"""Values through a real kernel's restart, and between the tries of a step."""

from harness import SETUP, WORKFLOW

FRAME = """import numpy as np, pandas as pd
def make(rows=4_000_000):
    numbers = np.arange(rows)
    frame = pd.DataFrame({f"x{n}": numbers * (n + 0.5) for n in range(15)}, copy=False)
    frame["kind"] = pd.Categorical.from_codes(numbers % 3, ["a", "b", "c"])
    frame["at"] = pd.DatetimeIndex(numbers.astype("M8[s]"), tz="UTC").tz_convert("Asia/Tokyo")
    return frame
"""


def test_a_frame_of_500_mb_comes_back_equal_and_writable(project):
    cells = [SETUP, FRAME, WORKFLOW, "%%step load\ncount('load')\ndf = make()"]
    project.kernel().ok(*cells)
    kernel = project.restart()
    kernel.ok(*cells)
    assert kernel.value("int(df.memory_usage().sum())") > 500e6
    assert kernel.value("df.equals(make())")
    kernel.ok("df.loc[0, ['x3', 'kind', 'at']] = [-1.0, 'c', df['at'][1]]")
    assert kernel.value("[df.x3[0], df.kind[0], df['at'][0].second]") == [-1, "c", 1]
    assert project.count("load") == 1


def test_nested_instances_belong_to_a_plain_cells_class(project):
    kind = "class Leg:\n    def __init__(self, *legs): self.legs = legs"
    cells = [SETUP, kind, WORKFLOW, "%%step plan\ncount('plan')\ntrips = {'a': [Leg(Leg())]}"]
    project.kernel().ok(*cells)
    kernel = project.restart()
    kernel.ok(*cells)
    assert kernel.value("isinstance(trips['a'][0].legs[0], Leg)")
    assert project.count("plan") == 1


def test_a_retry_starts_from_what_plain_cells_made(project):
    made = """import types, numpy as np, pandas as pd
results, df, rng = [], pd.DataFrame({"x": [1]}), np.random.default_rng(0)
state = types.SimpleNamespace(seen={"rows": results}, totals=np.zeros(1))
inner, old = state.seen, {1}
"""
    flaky = """%%step flaky --retries 1
results.append(nbflow.context.attempt)
df["x"] *= 2
state.totals += 1
state.seen[nbflow.context.attempt] = rng.random()
old.remove(1)
del old
assert nbflow.context.attempt == 2
"""
    kernel = project.kernel()
    kernel.ok(SETUP, made, WORKFLOW, flaky)
    assert kernel.value("[results, df.x.tolist(), state.totals.tolist()]") == [[2], [2], [1]]
    assert kernel.value("inner == {'rows': [2], 2: np.random.default_rng(0).random()}")
    assert kernel.value("state.seen is inner and inner['rows'] is results")
