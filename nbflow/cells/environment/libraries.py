"""The settings of the data libraries. None of them is imported here."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from nbflow.cells.environment.setting import Setting, Values

_THEME = r"style\.use|\bset_(theme|style|context|palette)\b|\b(sns|seaborn)\.set\b"
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_NUMPY_PRINTING = {
    "edgeitems": 3,
    "floatmode": "maxprec",
    "infstr": "inf",
    "legacy": False,
    "linewidth": 75,
    "nanstr": "nan",
    "precision": 8,
    "sign": "-",
    "suppress": False,
    "threshold": 1000,
}


def _numpy_state(random: Any) -> Values:
    return {"state": _listed(random.get_state(legacy=False))}


def _numpy_first_state(random: Any) -> Values:
    # A generator keeps the entropy that it started from until somebody seeds it.
    entropy = random.get_bit_generator().seed_seq
    return _numpy_state(random.RandomState(random.MT19937(entropy))) if entropy else {}


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _rc(params: Any) -> Values:
    # Through dict, because asking rcParams for the backend chooses one.
    values = {key: list(v) if type(v) is list else v for key, v in dict.items(params)}
    return values | {"backend": None, "interactive": None, "backend_fallback": None}


def _pandas_options(tree: Values, prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _pandas_options(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _pandas_defaults(pandas: Any) -> Values:
    return {key: option.defval for key, option in pandas._config.config._registered_options.items()}


def _polars_config(polars: Any) -> Values:
    direct = polars.config._POLARS_CFG_DIRECT_VARS
    environment = {key: os.environ.get(key) for key in polars.config._POLARS_CFG_ENV_VARS}
    return environment | {setter: get() for setter, get in direct.items()}


def _set_polars(polars: Any, values: Values) -> None:
    for key, value in values.items():
        if key.startswith("set_"):
            getattr(polars.Config, key)(value)
    environment = {key: value for key, value in values.items() if not key.startswith("set_")}
    polars.Config.load(json.dumps({"environment": environment, "direct": {}}))


LIBRARY_SETTINGS = {
    "numpy.random": Setting(
        "numpy.random",
        r"\b(np|numpy)\.random\.seed\b",
        _numpy_state,
        lambda m, values: m.set_state(values["state"]),
        _numpy_first_state,
        sets=lambda key, code: True,
    ),
    "numpy print options": Setting(
        "numpy",
        "set_printoptions",
        lambda m: m.get_printoptions(),
        lambda m, values: m.set_printoptions(**values),
        lambda m: _NUMPY_PRINTING,
    ),
    "numpy error handling": Setting(
        "numpy",
        "seterr",
        lambda m: m.geterr(),
        lambda m, values: m.seterr(**values),
        lambda m: _NUMPY_ERRORS,
        sets=lambda key, code: True,
    ),
    "matplotlib rcParams": Setting(
        "matplotlib",
        rf"rcParams|\.rc\b|{_THEME}",
        lambda m: _rc(m.rcParams),
        lambda m, values: m.rcParams.update(values),
        lambda m: _rc(m.rcParamsOrig),
        sets=lambda key, code: all(p in code for p in key.split(".")) or re.search(_THEME, code),
    ),
    "pandas options": Setting(
        "pandas",
        r"set_option|\.options\.",
        lambda m: dict(_pandas_options(m._config.config._global_config)),
        lambda m, values: [m.set_option(key, value) for key, value in values.items()],
        _pandas_defaults,
    ),
    "scikit-learn config": Setting(
        "sklearn",
        "set_config",
        lambda m: m.get_config(),
        lambda m, values: m.set_config(**values),
        lambda m: m._config._global_config,
    ),
    "polars Config": Setting(
        "polars",
        r"Config\.set_|\b(pl|polars)\.Config\b",
        _polars_config,
        _set_polars,
        lambda m: {
            "set_fmt_float": "mixed",
            "set_thousands_separator": "",
            "set_decimal_separator": ".",
            "set_trim_decimal_zeros": False,
        },
        sets=lambda key, code: "Config.set_" in code,
        moved_by_imports=True,
    ),
}
