"""The notebook face."""

from typing import TYPE_CHECKING

import nbflow
from nbflow.magics.batch import Ending
from nbflow.magics.cells import CellMagics
from nbflow.magics.syntax import Syntax
from nbflow.magics.tracebacks import install

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: "InteractiveShell") -> None:
    if "CellMagics" in shell.magics_manager.registry:  # %reload_ext must not lose the pass
        return
    magics = CellMagics(shell)
    shell.register_magics(magics)
    Syntax(shell).install()
    install(shell)
    shell.events.register("pre_run_cell", magics.session.before_cell)
    shell.events.register("post_run_cell", magics.session.after_cell)
    shell.events.register("post_run_cell", Ending(magics.session).after_cell)
    shell.user_ns.setdefault("nbflow", nbflow)
