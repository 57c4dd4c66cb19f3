"""The library calls that read the clock or draw at random."""

import ast

from nbflow.runner.static.facts import argument

_CLOCK = "Use nbflow.now() in flow code or nbflow.context.started_at"
_RANDOM = "Seed it"
_UNIQUE = "Use nbflow.uuid() or nbflow.random() in flow code"

_TIMERS = ("time", "monotonic", "perf_counter", "process_time")
_CLOCKS = {
    *(f"time.{name}{unit}" for name in _TIMERS for unit in ("", "_ns")),
    *(
        f"{owner}.{name}"
        for owner in ("datetime.datetime", "datetime.date", "pandas.Timestamp", "arrow", "pendulum")
        for name in ("now", "utcnow", "today")
    ),
    "timeit.default_timer",
}
# These read the clock unless they are given a time, as the argument of this number.
_DEFAULT_TO_NOW = {"localtime": 1, "gmtime": 1, "ctime": 1, "asctime": 1, "strftime": 2}
_PARSE_NOW = {"pandas.Timestamp", "pandas.to_datetime", "numpy.datetime64"}
_UNSEEDABLE = {
    *("uuid.uuid1", "uuid.uuid4", "uuid.uuid6", "uuid.uuid7", "os.urandom", "random.SystemRandom"),
    *(f"secrets.token_{form}" for form in ("bytes", "hex", "urlsafe")),
    *("secrets.choice", "secrets.randbelow", "secrets.randbits", "secrets.SystemRandom"),
}
_GENERATORS = {
    *("Random", "default_rng", "RandomState", "SeedSequence"),
    *("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"),
}


def has_seed(call: ast.Call) -> bool:
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(not (isinstance(node, ast.Constant) and node.value is None) for node in given)


class Readings:
    """Remembers which of the global generators have been seeded so far."""

    def __init__(self) -> None:
        self._seeded: dict[str, bool] = {}

    def fix_for(self, path: str, call: ast.Call, *, steady: bool) -> str | None:
        """What to do instead, if this call of an import varies. `steady` is about its arguments."""
        module, _, name = path.rpartition(".")
        if path in _CLOCKS or (module == "time" and len(call.args) < _DEFAULT_TO_NOW.get(name, 0)):
            return _CLOCK
        if path in _PARSE_NOW and call.args:
            return _CLOCK if getattr(call.args[0], "value", None) in ("now", "today") else None
        if path in _UNSEEDABLE:
            return _UNIQUE
        if module not in ("random", "numpy.random") or name == "Generator":
            return None
        if name in ("seed", "setstate", "set_state"):
            self._seeded[module] = steady and has_seed(call)
            return None
        seeded = has_seed(call) if name in _GENERATORS else self._seeded.get(module)
        return None if seeded else _RANDOM

    def fix_for_method(self, call: ast.Call) -> str | None:
        """A table's `sample` is told from others by its arguments."""
        if getattr(call.func, "attr", "") != "sample" or self._seeded.get("numpy.random"):
            return None
        counted = len(call.args) == 1 and isinstance(call.args[0], ast.Constant)
        if not (counted or argument(call, "n") or argument(call, "frac")):
            return None
        return None if argument(call, "random_state") or argument(call, "seed") else _RANDOM
