"""An IPython shell without nbflow's magics, and a folder of modules, that leave nothing behind."""

import builtins
import importlib
import os
import sys
import warnings
from itertools import count
from textwrap import dedent

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


class Shell(InteractiveShell):
    def init_virtualenv(self):
        pass

    def run(self, text):
        self.run_cell(dedent(text), store_history=True).raise_error()
        return self.user_ns


@pytest.fixture(scope="module", name="started_shell")
def start_shell(tmp_path_factory):
    main, names = sys.modules["__main__"], set(vars(builtins))
    config = Config({"HistoryManager": {"enabled": False}})
    with warnings.catch_warnings():
        yield Shell(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    sys.modules["__main__"] = main
    for name in set(vars(builtins)) - names:
        delattr(builtins, name)


@pytest.fixture(name="shell")
def empty_shell(started_shell):
    started_shell.user_ns.clear()
    started_shell.user_ns["__name__"] = "__main__"
    started_shell.init_user_ns()
    return started_shell


class Modules:
    def __init__(self, folder):
        self.folder, self._times = folder, count(10**9, 10)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
        # Python takes a file of the same size and second for the one that it has compiled.
        os.utime(path, (next(self._times),) * 2)
        importlib.invalidate_caches()

    def forget(self):
        """Unload the modules, as a new kernel would have them."""
        places = {name: repr(getattr(m, "__spec__", "")) for name, m in list(sys.modules.items())}
        for name, place in places.items():
            if self.folder.name in place:
                del sys.modules[name]


@pytest.fixture(name="modules")
def module_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    modules = Modules(tmp_path)
    yield modules
    modules.forget()
