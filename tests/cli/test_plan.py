"""`nbflow plan`."""

import re

import pytest
from harness import LOAD, PAYMENT, ROOT, SETUP, WORKFLOW


def nodes(project, cells):
    plan = project.json("plan", project.write([SETUP, WORKFLOW, *cells]))
    return {node["name"]: node for node in plan["nodes"]}


def test_inputs_have_types_defaults_and_keys(project):
    cell = (
        '%%workflow w --key a --version 2\n"""Doc."""\na: int = Field(7, gt=0)\nb: str\n'
        "c: list[int] = Field(default_factory=list)\nd: int = Field(..., gt=0)"
    )
    plan = project.json("plan", project.write(["%load_ext nbflow", cell]))
    assert (plan["workflow"], plan["version"], plan["nodes"]) == ("w", "2", [])
    assert [(i["name"], i["type"], i["default"], i["key"]) for i in plan["inputs"]] == [
        ("a", "int", "7", True),
        ("b", "str", None, False),
        ("c", "list[int]", "list()", False),
        ("d", "int", None, False),
    ]


def test_the_example_has_its_dependencies_and_gates(project):
    plan = project.json("plan", ROOT / "notebooks/vouchers.ipynb")
    load, price, review, pay, result = plan["nodes"]
    assert (load["pure"], load["writes"], load["needs"]) == (True, ["flights"], {})
    assert list(price["needs"]) == ["input:min_delay", "input:month", "step:load"]
    assert (review["needs"], review["timeout"]) == ({"step:price": ["due", "total"]}, 3 * 86400)
    assert (price["gates"], pay["gates"]) == ([], ["approval:review"])
    assert result["needs"]["approval:review"] == ["review"]


@pytest.mark.parametrize(
    "plain",
    [
        "x = total * 2",
        "def x(): return inner()\ndef inner(): return total",
        "def get(): return total\nx = get()",
        "x = []\nx.append(total)",
        "x = frame.assign(a=lambda f: f.a * total)",
        "x = frame.query('a > @total')",
        "x = duckdb.sql('select * from total')",
    ],
)
def test_data_is_followed_through_plain_cells(project, plain):
    assert list(nodes(project, [LOAD, plain, "%%step use\nx"])["use"]["needs"]) == ["step:load"]


def test_a_value_comes_from_its_last_writer_unless_that_may_be_skipped(project):
    cells = [
        LOAD,
        "%%step a\ntotal += 1",
        '%%step b --if "month > 1"\ntotal = 0',
        "%%step c\ntotal",
    ]
    found = nodes(project, cells)
    assert (found["b"]["condition"], list(found["b"]["needs"])) == ("month > 1", ["input:month"])
    assert list(found["c"]["needs"]) == ["step:a", "step:b"]


def test_a_flow_cell_lists_its_effects_and_gates_what_follows(project):
    functions = (
        "@nbflow.step(name='pay', pure=True)\ndef send(x): ...\n"
        "@nbflow.workflow\ndef child(x):\n    if x > 9:\n        nbflow.approval('big', 'Pay?')\n"
        "def rest(): nbflow.sleep('3d')"
    )
    flow = "%%flow go\nchild.map([1])\nif month: send(1)\nelse: rest()"
    found = nodes(project, [functions, flow, "%%step after"])
    effects = found["go"]["effects"]
    assert [(e["kind"], e["name"], e["line"], e["conditions"], e["repeated"]) for e in effects] == [
        ("workflow", "child", 2, [], True),
        ("step", "pay", 3, ["month"], False),
        ("sleep", "3d", 4, ["not month"], False),
    ]
    assert [(e["name"], e["conditions"]) for e in effects[0]["effects"]] == [("big", ["x > 9"])]
    assert found["after"]["gates"] == ["flow:go"]


def test_text_stays_text_in_mermaid(project):
    title = '<b>A</b> & "B" `c` | #1; %% $$x$$ fa:fa-car _é_'
    done = project.cli(
        "plan", project.write(["%load_ext nbflow", WORKFLOW, f"%%approval end '{title}'"])
    )
    label = re.fullmatch(r' +n2\{\{"approval end<br>(.*)"\}\}', done.out.splitlines()[-1])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == title
    assert not set(re.sub(r"#\d+;", "", label)) & set('<>&"`|#;%$:_')


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([SETUP], "exactly one %%workflow"),
        ([*PAYMENT[:5], LOAD], "Cells 3 and 6"),
        ([WORKFLOW, "%%step a\nx = ("], "Cell 2 of demo.ipynb, line 2"),
    ],
)
def test_a_broken_notebook_has_no_plan(project, cells, message):
    done = project.cli("plan", project.write(cells), "--json")
    assert done.code == 2
    assert message in done.json["error"]
