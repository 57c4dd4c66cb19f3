"""The table of settings that live in libraries: how each is read, and how it is written."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

Values = dict[str, Any]

_DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_NUMPY_PRINTING = {
    **{"edgeitems": 3, "threshold": 1000, "floatmode": "maxprec", "precision": 8, "sign": "-"},
    **{"suppress": False, "linewidth": 75, "nanstr": "nan", "infstr": "inf", "legacy": False},
}
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


@dataclass(frozen=True)
class Setting:
    """State in a module. A key that is absent counts as None."""

    module: str
    setters: str
    """A pattern for code that sets it on purpose."""
    read: Callable[[Any], Values]
    write: Callable[[Any, Values], object] | None = None
    """None for what is only named."""
    initial: Callable[[Any], Values] = lambda module: {}
    """What it held when the module had just been imported."""
    moved_by_imports: bool = False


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


def _set_random(random: Any, values: Values) -> None:
    version, state, gauss = values["state"]
    random.setstate((version, tuple(state), gauss))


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


def _environment(*, polars: bool) -> Values:
    # Polars keeps its Config in the environment, where its credentials may be too.
    config = sys.modules.get("polars.config")
    options = getattr(config, "_POLARS_CFG_ENV_VARS", ())
    if polars:
        return {key: os.environ.get(key) for key in options}
    return {key: os.environ[key] for key in os.environ if key not in options}


def _polars_config(polars: Any) -> Values:
    direct = polars.config._POLARS_CFG_DIRECT_VARS
    return _environment(polars=True) | {setter: get() for setter, get in direct.items()}


def _set_polars(polars: Any, values: Values) -> None:
    for key, value in values.items():
        if key.startswith("set_"):
            getattr(polars.Config, key)(value)
    environment = {key: value for key, value in values.items() if not key.startswith("set_")}
    polars.Config.load(json.dumps({"environment": environment, "direct": {}}))


def _filters(_: Any) -> Values:
    """Give each filter its place from the end, which adding one at the front leaves alone."""
    return {_filter_key(*entry): place for place, entry in enumerate(reversed(warnings.filters))}


def _filter_key(action: str, message: Any, category: Any, module: Any, line: int) -> str:
    message, module = (getattr(text, "pattern", text) or "" for text in (message, module))
    kind = f"{category.__module__}:{category.__qualname__}"
    return json.dumps([action, message, kind, module, line])


def _set_filters(_: Any, places: Values) -> None:
    filters: Any = warnings.filters
    filters[:] = [entry for entry in filters if _filter_key(*entry) not in places]
    for key in sorted((key for key in places if places[key] is not None), key=places.__getitem__):
        action, message, category, module, line = json.loads(key)
        with suppress(ImportError, AttributeError):  # Nothing can raise what is not defined.
            warnings.filterwarnings(action, message, resolve_name(category), module, line)


def _logging(_: Any) -> Values:
    loggers = list(logging.root.manager.loggerDict.items())
    levels = {name: log.level for name, log in loggers if type(log) is logging.Logger and log.level}
    handlers = [_basic_config(handler) for handler in logging.root.handlers]
    return {**levels, "root": logging.root.level, "root handlers": handlers or None}


def _basic_config(handler: logging.Handler) -> object:
    """Give the arguments with which basicConfig makes a handler, or else the handler."""
    formatter = handler.formatter
    if type(formatter) is not logging.Formatter:
        return handler
    styles: dict[type, str] = {logging.StrFormatStyle: "{", logging.StringTemplateStyle: "$"}
    style = styles.get(type(formatter._style), "%")
    layout = {"format": formatter._fmt, "datefmt": formatter.datefmt, "style": style}
    if type(handler) is logging.FileHandler:
        return layout | {"filename": handler.baseFilename}
    if type(handler) is logging.StreamHandler:
        stdout = handler.stream is sys.stdout or "stdout" in str(
            getattr(handler.stream, "name", "")
        )
        return layout | {"stream": "stdout" if stdout else "stderr"}
    return handler


def _set_logging(_: Any, values: Values) -> None:
    if "root handlers" in values:
        handlers: list[logging.Handler] = []
        for config in values.pop("root handlers") or ():
            file, stream = config.get("filename"), getattr(sys, config.get("stream", "stderr"))
            handlers.append(logging.FileHandler(file) if file else logging.StreamHandler(stream))
            layout = logging.Formatter(config["format"], config["datefmt"], config["style"])
            handlers[-1].setFormatter(layout)
        logging.basicConfig(handlers=handlers, force=True)
    for name, level in values.items():
        logging.getLogger(name).setLevel(level or logging.NOTSET)


def _decimal(context: Any) -> Values:
    traps = {f"trap {signal.__name__}": bool(on) for signal, on in context.traps.items()}
    return {name: getattr(context, name) for name in _DECIMAL} | traps


def _set_decimal(decimal: Any, values: Values) -> None:
    for key, value in values.items():
        if key in _DECIMAL:
            setattr(decimal.getcontext(), key, value)
        else:
            decimal.getcontext().traps[getattr(decimal, key.removeprefix("trap "))] = value


def _set_search_path(_: Any, values: Values) -> None:
    kept = [entry for entry in sys.path if entry not in values]
    sys.path[:] = kept
    for entry in sorted((entry for entry in values if values[entry]), key=values.__getitem__):
        sys.path.insert(values[entry] - 1, entry)


class Place(int):
    """A position, from 1, that equals any other: only coming and going count as a change."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int)

    __hash__ = None  # type: ignore[assignment]


def _directory(_: Any) -> Values:
    try:
        return {"path": os.getcwd()}
    except FileNotFoundError:
        return {}


# In the order of restoring: the first two decide what the others can import.
SETTINGS = {
    "sys.path": Setting(
        "sys",
        r"sys\W+path|addsitedir",
        lambda _: {str(entry): Place(place) for place, entry in enumerate(sys.path, 1)},
        _set_search_path,
        moved_by_imports=True,
    ),
    "working directory": Setting("os", r"chdir|\bcd\b", _directory, lambda _, v: os.chdir(**v)),
    "random": Setting("random", r"\bseed\b", lambda m: {"state": m.getstate()}, _set_random),
    "numpy.random": Setting(
        "numpy.random",
        r"\bseed\b",
        _numpy_state,
        lambda m, values: m.set_state(values["state"]),
        _numpy_first_state,
    ),
    "numpy print options": Setting(
        "numpy",
        "set_printoptions",
        lambda m: m.get_printoptions(),
        lambda m, values: m.set_printoptions(**values),
        lambda _: _NUMPY_PRINTING,
    ),
    "numpy error handling": Setting(
        "numpy", "seterr", lambda m: m.geterr(), lambda m, v: m.seterr(**v), lambda _: _NUMPY_ERRORS
    ),
    "matplotlib rcParams": Setting(
        "matplotlib",
        r"\brc|style|\bset(_theme|_context|_palette)?\b",
        lambda m: _rc(m.rcParams),
        lambda m, values: m.rcParams.update(values),
        lambda m: _rc(m.rcParamsOrig),
    ),
    "pandas options": Setting(
        "pandas",
        "option",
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
        "polars", "Config", _polars_config, _set_polars, lambda _: {"set_fmt_float": "mixed"}, True
    ),
    "decimal context": Setting(
        "decimal",
        "[gs]etcontext",
        lambda m: _decimal(m.getcontext()),
        _set_decimal,
        lambda m: _decimal(m.DefaultContext),
    ),
    "warnings filters": Setting(
        "warnings",
        "filterwarnings|simplefilter|resetwarnings|disable_warnings",
        _filters,
        _set_filters,
        moved_by_imports=True,
    ),
    "logging": Setting(
        "logging",
        "basicConfig|dictConfig|setLevel|addHandler",
        _logging,
        _set_logging,
        moved_by_imports=True,
    ),
    "os.environ": Setting(
        "os", r"environ|dotenv|_?env\b", lambda _: _environment(polars=False), moved_by_imports=True
    ),
    "locale": Setting("locale", "setlocale", lambda m: {"LC_ALL": m.setlocale(m.LC_ALL)}),
}
