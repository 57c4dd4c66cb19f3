"""A notebook with `%%step` on every cell shows and leaves what it does without, across restarts.

Each file in `notebooks/` is a notebook whose cells begin with `# %%`. The kernel restarts before a
cell marked `restart`, or with NBFLOW_TEST_EVERY_CUT=1 before every cell. One marked `plain` stays
plain, as the footer advises for a connection.
"""

import json
import os
import re
from pathlib import Path

import pytest
from harness import SETUP, WORKFLOW, Project

HERE = Path(__file__).parent
NOTEBOOKS = sorted(path.stem for path in HERE.glob("notebooks/*.txt"))
PORTRAIT = f"__import__('runpy').run_path({str(HERE / 'portrait.py')!r})['portrait'](globals())"
# Addresses, a Styler's ids and the place of a warning differ between any two kernels.
ACCIDENTS = re.compile(r"0x[0-9a-f]{6,}|T_[0-9a-f]{5}|ipykernel_\d+/\d+\.py:\d+")
# Handles on files that their cell has closed.
NOT_STORED = {"word_counts": {"f", "out", "reader", "source", "writer"}}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def read(notebook):
    text = (HERE / "notebooks" / f"{notebook}.txt").read_text(encoding="utf-8")
    _, *pieces = re.split(r"(?m)^# %% ?(\w*)\n", text)
    return pieces[::2], pieces[1::2]


def shown(kernel, cell):
    own = kernel.ok(cell).own
    return json.loads(ACCIDENTS.sub("", json.dumps(own)))


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "plain").mkdir()
    project = Project(tmp_path / "plain")
    yield project
    project.close()


@pytest.mark.parametrize("notebook", NOTEBOOKS)
def test_steps_and_restarts_make_no_difference(project, plain, notebook):
    marks, cells = read(notebook)
    kernel = plain.kernel(**ONE_THREAD)
    kernel.ok("import os")  # as SETUP does
    outputs = [shown(kernel, cell) for cell in cells]
    variables = kernel.value(PORTRAIT)
    plain.close()

    steps = [
        cell if mark == "plain" else f"%%step cell{n}\n{cell}"
        for n, (mark, cell) in enumerate(zip(marks, cells, strict=True))
    ]

    def run_until(kernel, end):
        kernel.ok(WORKFLOW)
        for step, expected in zip(steps[:end], outputs, strict=False):
            assert shown(kernel, step) == expected, step

    every = os.environ.get("NBFLOW_TEST_EVERY_CUT")
    cuts = [n for n, mark in enumerate(marks) if mark == "restart" or (every and n)]
    for seed, end in enumerate([*cuts, *[len(steps)] * (2 if every else 1)]):
        kernel = project.restart(PYTHONHASHSEED=str(seed), **ONE_THREAD)
        kernel.ok(SETUP)
        run_until(kernel, end)
    variables |= dict.fromkeys(NOT_STORED.get(notebook, ()), "missing")
    assert kernel.value(PORTRAIT) == variables
    run_until(kernel, len(steps))
    assert kernel.value(PORTRAIT) == variables
    attempts = project.json("sql", "select name from attempts")
    assert len(attempts) == len(steps) - marks.count("plain")
