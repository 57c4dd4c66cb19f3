"""A project folder, real kernels in it, and the command line."""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import KernelManager

from nbflow import cli

ROOT = Path(__file__).parent.parent
WIDGET = "application/vnd.jupyter.widget-view+json"
CLICK = {"method": "custom", "content": {"event": "click"}}

# Executions are counted in a file, where the journal has no say.
SETUP = """%load_ext nbflow
import os, nbflow
def count(name, _log=os.path.abspath("executions.txt")):
    with open(_log, "a") as file:
        print(name, file=file)
"""
WORKFLOW = "%%workflow demo --key month\nmonth: int = 7"
LOAD = "%%step load --pure\ncount('load')\ntotal = 100"
REVIEW = '%%approval review "Pay {total}?"\nprint("the total is", total)'
PAY = "%%step pay\ncount('pay')\nreceipt = f'paid {total}'\nprint(receipt)"
RESULT = "%%result str\nreceipt"
PAYMENT = [SETUP, WORKFLOW, LOAD, REVIEW, PAY, RESULT]


def until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def edited(cells, old, new):
    assert any(old in cell for cell in cells)
    return [cell.replace(old, new) for cell in cells]


@dataclass
class Reply:
    error: str | None = None
    message: str = ""
    outputs: list = field(default_factory=list)

    @property
    def text(self):
        parts = []
        for output in self.outputs:
            parts.append(output.get("text") or output.get("data", {}).get("text/plain", ""))
            parts += output.get("traceback", [])
        return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(parts))

    @property
    def html(self):
        return "".join(output.get("data", {}).get("text/html", "") for output in self.outputs)

    @property
    def own(self):
        """What the user's code showed, as (type, content), with adjacent prints joined."""
        shown = []
        for output in self.outputs:
            if "nbflow" in output.get("metadata", {}):
                continue
            kind = output.get("name", output["type"])
            content = output.get("text") or output.get("data") or output.get("ename")
            if "text" in output and shown and shown[-1][0] == kind:
                content = shown.pop()[1] + content
            shown.append((kind, content))
        return shown


class Kernel:
    """Talks to a kernel as JupyterLab does, widgets included."""

    def __init__(self, folder, env):
        self._private = tempfile.TemporaryDirectory()
        self.manager = KernelManager(transport="ipc", ip=f"{self._private.name}/k")
        self.manager.start_kernel(cwd=str(folder), env=os.environ | env)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        self.widgets = {}
        self._replies = {}
        self._idle = set()

    def send(self, code, **metadata):
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        return self._post("execute_request", content, metadata)

    def _post(self, kind, content, metadata=None):
        message = self.client.session.msg(kind, content, metadata=metadata)
        self.client.shell_channel.send(message)
        self._replies[message["msg_id"]] = Reply()
        return message["msg_id"]

    def _pump(self):
        message = self.client.get_iopub_msg(timeout=120)
        kind, content = message["msg_type"], message["content"]
        parent = message["parent_header"].get("msg_id")
        if kind == "status" and content["execution_state"] == "idle":
            self._idle.add(parent)
        elif kind in ("comm_open", "comm_msg"):
            self.widgets.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))
        elif parent not in self._replies:
            pass
        elif kind == "clear_output":
            self._replies[parent].outputs.clear()
        elif kind == "update_display_data":
            for output in (o for reply in self._replies.values() for o in reply.outputs):
                if output.get("transient") == content["transient"]:
                    output["data"] = content["data"]
        elif kind in ("stream", "display_data", "execute_result", "error"):
            self._replies[parent].outputs.append({"type": kind} | content)

    def wait(self, request):
        while request not in self._idle:
            self._pump()
        while (message := self.client.get_shell_msg(timeout=60))["parent_header"][
            "msg_id"
        ] != request:
            pass
        reply = self._replies[request]
        reply.error = message["content"].get("ename")
        reply.message = message["content"].get("evalue", "")
        return reply

    def wait_for_text(self, request, text):
        while text not in self._replies[request].text:
            assert request not in self._idle, self._replies[request].text
            self._pump()

    def run(self, code, **metadata):
        return self.wait(self.send(code, **metadata))

    def run_all(self, cells):
        """Stops at the first error, as Run All does. Returns the last cell's reply."""
        for cell in cells:
            if (reply := self.run(cell)).error:
                break
        return reply

    def ok(self, *cells):
        reply = self.run_all(cells)
        assert reply.error is None, f"{reply.error}: {reply.message}\n{reply.text}"
        return reply

    def value(self, expression):
        return json.loads(self.ok(f"print(__import__('json').dumps({expression}))").text)

    def parts(self, reply):
        """The widgets now on show in a cell, by id."""
        todo = [o["data"][WIDGET]["model_id"] for o in reply.outputs if WIDGET in o.get("data", {})]
        for model in todo:
            todo += [c.removeprefix("IPY_MODEL_") for c in self.widgets[model].get("children", [])]
        return {model: self.widgets[model] for model in todo}

    def button(self, reply, label):
        [model] = (m for m, state in self.parts(reply).items() if state.get("description") == label)
        return model

    def _tell(self, model, data):
        request = self._post("comm_msg", {"comm_id": model, "data": data})
        while request not in self._idle:
            self._pump()

    def press(self, model):
        self._tell(model, CLICK)

    def press_meanwhile(self, model):
        """While a cell runs, when the kernel reports no status for it."""
        self._post("comm_msg", {"comm_id": model, "data": CLICK})

    def click(self, reply, label, comment=None):
        """Returns what the card then says under its buttons."""
        if comment:
            [box] = (m for m, s in self.parts(reply).items() if s["_model_name"] == "TextModel")
            self._tell(box, {"method": "update", "state": {"value": comment}})
        self.press(self.button(reply, label))
        states = self.parts(reply).values()
        return "".join(state["value"] for state in states if state["_model_name"] == "HTMLModel")

    def kill(self):
        """kill -9 of the kernel alone, not of its children."""
        process = self.manager.provisioner.process
        process.send_signal(signal.SIGKILL)
        process.wait()

    def close(self):
        if self.manager.has_kernel:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)
            self._private.cleanup()


@dataclass
class Exit:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.journal = folder / ".nbflow"
        self.kernels = []

    def kernel(self, **env):
        self.kernels.append(Kernel(self.folder, env))
        return self.kernels[-1]

    def restart(self, **env):
        self.close()
        return self.kernel(**env)

    def close(self):
        while self.kernels:
            self.kernels.pop().close()

    def write(self, cells, name="demo.ipynb", kernel="python3"):
        blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        notebook = {
            "cells": [blank | {"id": f"c{n}", "source": cell} for n, cell in enumerate(cells)],
            "metadata": {"kernelspec": {"name": kernel, "display_name": "", "language": "python"}},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        (self.folder / name).write_text(json.dumps(notebook))
        return name

    def cli(self, *words):
        """In this process, which saves an interpreter's start. Kernels are real all the same."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = cli.main(list(map(str, words)))
        return Exit(code, out.getvalue(), err.getvalue())

    def spawn(self, *words, module="nbflow", **how):
        command = [sys.executable, "-m", module, *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder}
        return subprocess.Popen(command, text=True, **pipes | how)

    def shell(self, *words, **how):
        process = self.spawn(*words, **how)
        out, err = process.communicate(timeout=300)
        return Exit(process.returncode, out, err)

    def run(self, cells, *words):
        return self.cli("run", self.write(cells), "--json", *words)

    def json(self, *words):
        done = self.cli(*words, "--json")
        assert done.code == 0, done.text
        return done.json

    @property
    def run_id(self):
        return self.json("runs")[0]["run"]

    @property
    def status(self):
        return self.json("status", self.run_id)["status"]

    @property
    def request(self):
        [wait] = self.json("inbox")
        return wait["id"]

    def approve(self, *words):
        self.json("approve", self.request, *words)

    def count(self, name):
        log = self.folder / "executions.txt"
        return log.read_text().split().count(name) if log.exists() else 0
