"""Models in real kernels, in `nbflow check`, and in notebooks/triage.ipynb."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, SETUP, WORKFLOW
from model_server import calling

IMPORTS = SETUP + "from nbflow import ai"
AGENT = """@ai.tool(approval=True)
def pay(amount: int) -> str:
    count("pay")
    return "paid"

clerk = ai.agent("m", tools=[pay])"""
CELLS = [
    IMPORTS,
    AGENT,
    WORKFLOW,
    "%%step ask\nfirst = ai.generate('m', 'in a step')",
    "%%flow one\nsecond = clerk('Pay.')",
    "%%flow two\nthird = clerk('Thanks.')",
]


def test_text_streams_once_and_a_replay_needs_no_pydantic_ai(server, project, journal, monkeypatch):
    kernel = project.kernel()
    streamed = kernel.ok(*CELLS[:4])
    assert streamed.own == [("stdout", "echo in a step\n")]
    assert streamed.outputs[0]["text"] == "echo"
    server.will(calling("pay", amount=40), "It is paid.")
    card = kernel.run(CELLS[4])
    assert (card.error, project.count("pay")) == ("Suspended", 0)
    assert '"amount": 40' in card.text
    project.approve()
    assert kernel.ok(CELLS[4]).own[0][1].startswith("It is paid.\n")
    kernel.ok(CELLS[5], CELLS[5], CELLS[4], CELLS[5])
    assert [len(request["messages"]) for request in server.requests] == [1, 1, 3, 5]

    monkeypatch.delenv("NBFLOW_AI")
    kernel = project.restart()
    kernel.ok(*CELLS, "import sys; assert 'pydantic_ai' not in sys.modules")
    assert kernel.value("[first, second, third]") == [
        "echo in a step",
        "It is paid.",
        "echo Thanks.",
    ]
    assert (len(server.requests), project.count("pay")) == (4, 1)
    assert journal.sql("SELECT sum(input_tokens) AS n FROM attempts") == [{"n": 28}]


@pytest.mark.parametrize(
    ("cell", "rule"),
    [
        ("ai.generate('m', 'a')", "effect-outside-flow"),
        ("nbflow.ai.code.submit('c', 'a')", "effect-outside-flow"),
        ("clerk('a')", "effect-outside-flow"),
        ("%%step a\nai.generate.map('m', ['a'])", "effect-in-step"),
        ("%%step a\nclerk('a')", "effect-in-step"),
        ("@ai.tool\ndef nap(): nbflow.sleep(1)", "effect-in-step"),
        ("%%flow a\nimport time\nai.generate('m', f'{time.time()}')", "unsteady-value"),
        ("%%step a\nai.generate('m', 'a')", None),
        ("%%flow a\nclerk(ai.generate('m', 'a'))", None),
    ],
)
def test_check_knows_the_effects(project, cell, rule):
    done = project.cli("check", project.write([IMPORTS, AGENT, WORKFLOW, cell]))
    assert (rule in done.text) if rule else (done.code == 0), done.text


def triage(project):
    """Runs the example up to its approval and past it. Returns the rows that it filed."""
    waiting = project.cli("run", "triage.ipynb")
    assert waiting.code == 75, waiting.text
    assert not (project.folder / "queues.csv").exists()
    project.approve()
    done = project.cli("resume", project.run_id)
    assert done.code == 0, done.text
    with open(project.folder / "queues.csv") as file:
        return list(csv.DictReader(file))


def configure(project, url, model):
    table = f'model = "{model}"\nbase_url = "{url}"\noutput = "native"'
    (project.folder / "pyproject.toml").write_text(f"[tool.nbflow.ai.models.local]\n{table}")


def test_the_example_stops_while_off_and_files_nothing_unapproved(server, project, monkeypatch):
    monkeypatch.delenv("NBFLOW_AI")
    shutil.copy(ROOT / "notebooks/triage.ipynb", project.folder)
    assert "nbflow.ai is off" in project.cli("run", "triage.ipynb").text
    configure(project, server.url, "tiny")
    server.usually = lambda request: json.dumps({"queue": "files"})
    assert [row["queue"] for row in triage(project)] == ["files"] * 12
    assert len(server.requests) == 13


@pytest.mark.slow
def test_the_example_with_a_real_model(project, journal):
    """MODEL_PYTHON names an interpreter that has torch and transformers."""
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    command = [os.environ.get("MODEL_PYTHON", sys.executable), ROOT / "tests/real_model.py", model]
    shutil.copy(ROOT / "notebooks/triage.ipynb", project.folder)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as real:
        url = real.stdout.readline().strip()
        assert url, "the model's server did not start"
        configure(project, url, model)
        rows = triage(project)
    replayed = project.cli("run", "triage.ipynb", "--json")  # the server has gone
    [usage] = journal.sql("SELECT count(model) AS calls, sum(input_tokens) AS n FROM attempts")
    print([(row["module"], row["queue"]) for row in rows], replayed.json["result"], usage)
    assert (replayed.code, len(rows), usage["calls"]) == (0, 12, 13)
    assert len({row["queue"] for row in rows}) > 1
    assert replayed.json["result"]["note"].strip()
