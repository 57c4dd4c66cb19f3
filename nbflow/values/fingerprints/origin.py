"""Tell the user's own code from a library's."""

import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType

_INSTALLED = {"site-packages", "dist-packages"}


@lru_cache(maxsize=4096)
def is_library_file(filename: str) -> bool:
    """Whether a file belongs to Python, an installed package or nbflow."""
    path = Path(os.path.realpath(filename))
    return not _INSTALLED.isdisjoint(path.parts) or not _library_folders().isdisjoint(path.parents)


def is_own(obj: object) -> bool:
    """Whether a function, class or module comes from a notebook cell or the project's files."""
    if isinstance(obj, FunctionType):
        return _is_own_function(obj)
    if isinstance(obj, type):
        return _is_own_class(obj)
    return isinstance(obj, ModuleType) and _is_own_module(obj)


def _is_own_function(function: FunctionType) -> bool:
    # Not by __module__, which functools.wraps copies onto a library's wrapper.
    filename = function.__code__.co_filename
    if filename.startswith("<"):
        home = function.__globals__.get("__file__")
        return not filename.startswith("<frozen") and not (home and is_library_file(home))
    return not is_library_file(filename)


def _is_own_class(cls: type) -> bool:
    name = str(cls.__module__)
    module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
    return name == "__main__" or (module is not None and _is_own_module(module))


def _is_own_module(module: ModuleType) -> bool:
    # Not through getattr, which makes a lazy module load.
    attributes = object.__getattribute__(module, "__dict__")
    if filename := attributes.get("__file__"):
        return str(filename).endswith(".py") and not is_library_file(filename)
    return any(not is_library_file(folder) for folder in attributes.get("__path__", ()))


@cache
def _library_folders() -> frozenset[Path]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [site.getusersitepackages(), os.path.abspath(f"{__file__}/../../..")]
    return frozenset(Path(os.path.realpath(folder)) for folder in folders)
