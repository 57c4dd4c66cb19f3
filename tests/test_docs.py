"""Executes the examples in the README and the docs.

A page's `python` blocks are the cells of a notebook, and `<!-- notebook: NAME -->` begins another.
`<!-- file: NAME -->` saves the next block as a file. In a `console` block each `$` line is run, and
the lines below it must occur in its output. A notebook that no command names runs in a kernel.
"""

import re
import shlex

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- (notebook|file): (\S+) -->\n)?```(\w+)\n(.*?)^```", re.M | re.S)
EXAMPLES = [page for page in PAGES if re.search("^```(python|console)", page.read_text(), re.M)]


def run_commands(project, block):
    for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
        line, *expected = example.splitlines()
        code = re.search(r"# exit (\d+)$", line)
        if "REQUEST" in line:
            line = line.replace("REQUEST", project.json("inbox")[0]["id"])
        if "RUN" in line:
            line = line.replace("RUN", project.run_id)
        program, *words = shlex.split(line, comments=True)
        done = project.cli(*words) if program == "nbflow" else project.shell(*words, module=program)
        assert done.code == (int(code[1]) if code else 0), done.text
        for text in expected:
            assert text in done.text


def run_in_kernel(project, cells):
    kernel = project.restart()
    for cell in cells:
        while (reply := kernel.run(cell)).error == "Suspended":
            project.approve()
        assert reply.error is None, reply.text


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_examples_work(project, page):
    notebooks, name, commands = {}, "page.ipynb", ""
    for kind, target, language, block in BLOCK.findall(page.read_text()):
        name = target if kind == "notebook" else name
        if kind == "file":
            (project.folder / target).write_text(block)
        elif language == "python":
            notebooks.setdefault(name, []).append(block)
            project.write(notebooks[name], name)
        elif language == "console":
            run_commands(project, block)
            commands += block
    for name, cells in notebooks.items():
        if name not in commands:
            run_in_kernel(project, cells)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
