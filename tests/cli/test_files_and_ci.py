"""Input and answer files, replay checks, and stops on a CI machine."""

import json

import jupytext
import pytest
from harness import LOAD, PAY, PAYMENT, SETUP, WORKFLOW, edited

from nbflow.cells import papermill
from nbflow.core.errors import UsageError
from nbflow.engine import documents

INPUTS = {"country": "NO", "day": "2027-01-02", "note": "café", "limits": [1, 2.5]}
SAVED = {
    "in.json": json.dumps(INPUTS, ensure_ascii=False, indent=1),
    "in.YML": "country: NO\nday: 2027-01-02\nnote: café\nlimits: [1, 2.5]\n",
    "in.toml": 'country = "NO"\nday = 2027-01-02\nnote = "café"\nlimits = [1, 2.5]\n',
}
FORM = "from pydantic import BaseModel\nclass Form(BaseModel):\n    iban: str"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, encoding):
    (tmp_path / name).write_text(SAVED[name], encoding=encoding, newline="\r\n")
    assert documents.read(tmp_path / name) == INPUTS


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
BAD = {
    "twice.json": (b'{"a": 1, "a": 2}', '"a" is given twice'),
    "twice.yaml": (b"a: 1\na: 2", "duplicate key"),
    "tabs.yaml": (b"a:\n\tb: 1", "line 2"),
    "code.yaml": (b"a: !!python/name:os.system", "constructor"),
    "list.json": (b"[1]", "table of names"),
    "empty.toml": (b"", "table of names"),
    "nan.json": (b'{"a": NaN}', "not JSON compliant"),
    "latin.toml": (b'a = "caf\xe9"', "UTF-8"),
    "deep.json": (b'{"a":' + b"[" * 100_000, "nested deeper"),
    "loop.yaml": (b"a: &a [*a]", "nested deeper"),
    "aliases.yaml": (ALIASES.encode(), "aliases expand"),
    "big.json": (b" " * 2**21, "over 1 MiB"),
    "in.txt": (b"{}", "must end in"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    (tmp_path / name).write_bytes(BAD[name][0])
    with pytest.raises(UsageError, match=f"{name}.*{BAD[name][1]}"):
        documents.read(tmp_path / name)


def test_files_give_inputs_forms_and_events_and_the_output_holds_no_form_or_secret(
    project, monkeypatch
):
    monkeypatch.setenv("TOKEN", "tok-77aa")
    secret = "from pydantic import SecretStr\nkey = SecretStr(os.environ['TOKEN'])"
    cells = [SETUP, FORM, secret, WORKFLOW + "\nfee: int = 0", "print(key.get_secret_value())"]
    cells += [
        '%%approval review "Pay?" --form Form',
        "%%flow hear\ngot = nbflow.event('paid', correlate=month)",
    ]
    cells += ["%%result list\n[month, fee, len(review.payload.iban), got]"]
    (project.folder / "in.toml").write_text("month = 3\nfee = 1")
    answers = "review: {action: Approve, form: {iban: %s}}\n"
    answers += "events:\n- {name: paid, correlate: 3, data: ok}"
    words = ["--input", "in.toml", "-p", "fee=2", "--answers", "a.yaml", "--out", "out.ipynb"]
    (project.folder / "a.yaml").write_text(answers % "[]")
    refused = project.run(cells, *words)
    assert (refused.code, "iban: must be string" in refused.err, project.status) == (
        2,
        True,
        "waiting",
    )
    (project.folder / "a.yaml").write_text(answers % "XX4711")
    assert project.run(cells, *words).json["result"] == [3, 2, 6, "ok"]
    saved = (project.folder / "out.ipynb").read_text()
    assert ("XX4711" in saved, "tok-77aa" in saved, "Approved" in saved) == (False, False, True)


def test_replay_only_checks_a_change_against_history_and_writes_nothing(project):
    run = project.run(PAYMENT, "--answer", "review=approve").json["run"]
    history = project.json("log", run)
    assert project.run(edited(PAYMENT, "total = 100", "total = (100)"), "--replay-only").code == 0
    for cells, code, expected in [
        (edited(PAYMENT, "100", "900"), 1, '"load" would execute, as its code changed'),
        (edited(PAYMENT, "paid", "sent"), 4, "its code changed"),
        (edited(PAYMENT, "str\nreceipt", "str\nreceipt * 2"), 1, "result would differ"),
        (edited(PAYMENT, "= 7", "= 8"), 1, "no run of these inputs"),
    ]:
        done = project.run(cells, "--replay-only")
        assert (done.code, expected in done.json["error"]) == (code, True), done.text
    assert (project.json("log", run), project.count("load"), len(project.json("runs"))) == (
        history,
        1,
        1,
    )


def test_a_jupytext_script_is_the_same_run_as_its_notebook(project):
    clean = project.run([SETUP, WORKFLOW, LOAD, PAY]).json
    text = jupytext.writes(jupytext.read("demo.ipynb"), "py:percent")
    # One magic is typed as in a notebook, and the others as jupytext writes them.
    text = text[text.index("# %%\n") :].replace("# %load_ext", "%load_ext")
    (project.folder / "demo.PY").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert (project.json("run", "demo.PY"), project.count("pay")) == (clean, 1)
    assert project.json("resume", clean["run"]) == clean


@pytest.mark.parametrize("tagged", [None, 1])
def test_papermills_parameters_and_the_environments_answers_arrive(project, monkeypatch, tagged):
    path = project.folder / project.write(edited(PAYMENT, "total = 100", "total = month"))
    if tagged:
        notebook = json.loads(path.read_text())
        notebook["cells"][tagged]["metadata"] = {"tags": ["parameters"]}
        path.write_text(json.dumps(notebook))
    monkeypatch.setenv("NBFLOW_ANSWERS", "review=approve")
    done = project.shell(path, "out.ipynb", "-p", "month", 8, "-p", "other", 1, module="papermill")
    assert done.code == 0, done.text
    [run] = project.json("sql", "select inputs, result from runs where status = 'completed'")
    assert (json.loads(run["inputs"]), run["result"]) == ({"month": 8}, '"paid 8"')


def test_a_wait_in_ci_says_to_keep_the_journal_and_writes_a_summary(project, monkeypatch):
    summary = project.folder / "summary.md"
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    cells = edited(PAYMENT, "Pay {total}?", "Pay <b>{total}</b>?")
    assert "nbflow export" in project.run(cells).err
    assert "nbflow export" in project.shell("execute", "demo.ipynb", module="jupyter").text
    assert "nbflow export" not in project.run(cells, "--journal", project.journal).err
    assert summary.read_text().count(f"<td>{project.request}</td>") == 3
    assert "Pay &lt;b&gt;100" in summary.read_text()


@pytest.mark.parametrize("line", ["mnth = 9", "Month = 9", "month = float('inf')"])
def test_a_parameter_that_would_leave_an_input_at_its_default_is_refused(line):
    with pytest.raises(UsageError, match="Parameter"):
        papermill.inputs_among(papermill.parameters(f"# Parameters\n{line}"), ["month"])
