"""Asks JupyterLab or Notebook 7 to run cells, where ipylab is installed on both sides."""

from typing import Any


def isolate(widget: Any) -> None:
    """Keeps a widget's messages from firing the shell's end-of-cell hooks.

    They can arrive while a cell is running, and would make it show its half-drawn figures.
    """
    widget.comm.handle_msg = widget._handle_msg


class Bridge:
    def __init__(self) -> None:
        self._ready = False
        try:
            from ipylab import JupyterFrontEnd
        except ImportError:
            return
        self._app = app = JupyterFrontEnd()
        for part in (app, app.shell, app.commands, app.sessions, app.menu, app.toolbar):
            isolate(part)
        app.on_ready(lambda: setattr(self, "_ready", True))

    def run(self, *, below: bool) -> bool:
        """Only for a click's callback: it acts on the active cell, which the click has set."""
        if self._ready:
            self._app.commands.execute("notebook:run-all-below" if below else "notebook:run-cell")
        return self._ready
