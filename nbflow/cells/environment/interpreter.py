"""The settings of Python itself and of its standard library."""

import json
import logging
import os
import re
import sys
import warnings
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from nbflow.cells.environment.setting import Setting, Values

_DECIMAL = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def _search_path(_: Any) -> Values:
    """Count each entry, and say whether it comes before the standard library."""
    path = list(map(str, sys.path))
    front = path[: path.index(_STANDARD_LIBRARY)] if _STANDARD_LIBRARY in path else path
    return {entry: [path.count(entry), entry in front] for entry in path}


def _set_search_path(_: Any, values: Values) -> None:
    front = [entry for entry, value in values.items() if value and value[1]]
    back = [entry for entry, value in values.items() if value and not value[1]]
    sys.path[:] = [*front, *(entry for entry in sys.path if entry not in values), *back]


def _directory(_: Any) -> Values:
    try:
        return {"path": os.getcwd()}
    except FileNotFoundError:
        return {}


def _names_folder(folder: str, code: str) -> bool:
    name = re.escape(os.path.basename(folder))
    return bool(name and re.search(rf"""["'/\\ ]{name}/?["']""", code))


def _set_random(random: Any, values: Values) -> None:
    version, state, gauss = values["state"]
    random.setstate((version, tuple(state), gauss))


def _environment(_: Any) -> Values:
    # Polars keeps its Config here, which is replayed as a setting of its own.
    polars = getattr(sys.modules.get("polars.config"), "_POLARS_CFG_ENV_VARS", ())
    return {key: value for key, value in os.environ.items() if key not in polars}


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


def _names_filter(key: str, code: str) -> bool:
    action, message, category, module, _ = json.loads(key)
    kind = "" if category == "builtins:Warning" else category.partition(":")[2]
    return all(part in code for part in (action, message, kind, module))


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


INTERPRETER_SETTINGS = {
    "sys.path": Setting(
        "sys",
        r"\bsys\.path\b|addsitedir",
        _search_path,
        _set_search_path,
        sets=_names_folder,
        moved_by_imports=True,
    ),
    "working directory": Setting(
        "os",
        r"chdir|'cd'",
        _directory,
        lambda m, values: m.chdir(values["path"]),
        sets=lambda key, code: _names_folder(_directory(os).get(key, ""), code),
    ),
    "random": Setting(
        "random",
        r"(?<![.\w])random\.seed\b",
        lambda m: {"state": m.getstate()},
        _set_random,
        sets=lambda key, code: True,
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
        sets=_names_filter,
        moved_by_imports=True,
    ),
    "logging": Setting(
        "logging",
        "basicConfig|dictConfig|setLevel|addHandler",
        _logging,
        _set_logging,
        sets=lambda key, code: ("basicConfig" if key.startswith("root") else key) in code,
        moved_by_imports=True,
    ),
    "os.environ": Setting(
        "os",
        r"\benviron\b|dotenv|'(set_)?env'",
        _environment,
        sets=lambda key, code: re.search(rf"""["']{re.escape(key)}["']\] *=(?!=)""", code),
        moved_by_imports=True,
    ),
    "locale": Setting(
        "locale", "setlocale", lambda m: {"LC_ALL": m.setlocale(m.LC_ALL)}, moved_by_imports=True
    ),
}
