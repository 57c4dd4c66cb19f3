import os
from pathlib import Path

import pytest
from plain_shell import empty_shell, start_shell  # noqa: F401

from nbflow.cells.environment.files import MOST_FILES, Opened, changed, watch
from nbflow.values.analysis.source import parse


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "data/b.csv", "data/c d.csv", ".nbflow/tail", "font.ttf"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x\n1\n")
        os.utime(name, (10**9, 10**9))


def stamps(shell, cell):
    shell.run("import os, duckdb; from pathlib import Path; given = Path('data/c d.csv')")
    with Opened(parse(cell, shell), shell.user_ns) as opened:
        shell.run(cell)
    return opened.stamps()


@pytest.mark.parametrize(
    ("cell", "files"),
    [
        ("Path('a' + '.' + 'csv').read_text()", ["a.csv"]),
        ("len('a.csv')", ["a.csv"]),
        ("str(given)", ["data/c d.csv"]),
        ("Path('data') / 'b.csv'", ["data/b.csv"]),
        ("path = '.'.join(['a', 'csv'])", ["a.csv"]),
        ("duckdb.sql(\"from 'data/*.csv'\").fetchall()", ["data/b.csv", "data/c d.csv"]),
        ("Path('a.csv').read_text(); Path('a.csv').write_text('y')", []),
        ("Path('new.csv').write_text('y'); Path('new.csv').read_text()", []),
        ("duckdb.sql(\"copy (select 1) to 'a.csv'\"); Path('a.csv').read_text()", []),
        ("Path('t').touch(); os.replace('t', 'n' + 'ew'); Path('n' + 'ew').read_text()", []),
        ("[Path(p).read_bytes() for p in ('.nbflow/tail', 'font.ttf', os.__file__)]", []),
        ("'absent.csv', 'data', '', '\\0.csv', 'x' * 5000, os.devnull", []),
    ],
)
def test_a_step_stamps_the_data_that_it_read_and_did_not_write(shell, cell, files):
    assert sorted(stamps(shell, cell)) == [os.path.abspath(file) for file in files]


def test_a_file_that_is_changed_or_removed_is_named(shell):
    taken = stamps(shell, "'a.csv', 'data/b.csv', given")
    assert changed(taken) == []
    Path("a.csv").write_text("x\n2\n")
    Path("data/b.csv").unlink()
    assert sorted(changed(taken)) == [os.path.abspath("a.csv"), os.path.abspath("data/b.csv")]


def test_files_opened_after_a_step_are_not_its_own(shell):
    with pytest.raises(KeyError), Opened(parse("1", shell), {}) as opened:
        raise KeyError
    Path("a.csv").read_text()
    assert opened.stamps() == {}


def test_the_number_of_stamps_is_capped(shell):
    for number in range(MOST_FILES + 5):
        Path(f"data/{number}").touch()
    assert len(stamps(shell, "[p.read_text() for p in Path('data').iterdir()];")) == MOST_FILES


@pytest.mark.parametrize("path", ["data/b.csv", "data", "data/*.csv", "**/b.csv"])
def test_watching_follows_content_and_not_time(path):
    before = watch([path])
    Path("data/b.csv").touch()
    Path("a.csv").write_text("other")
    assert watch([path]) == before
    Path("data/b.csv").write_text("x\n2\n")
    assert watch([path]) != before


def test_a_watched_folder_notices_a_rename_but_not_the_journal():
    before = watch(["."])
    Path(".nbflow/tail").write_text("more")
    assert watch(["."]) == before
    Path("a.csv").rename("z.csv")
    assert watch(["."]) != before


def test_a_missing_path_differs_from_an_empty_one():
    Path("folder").mkdir()
    Path("file").touch()
    found = watch(["absent", "*.absent", "folder", "file"])
    assert found["absent"] == found["*.absent"] not in (found["folder"], found["file"])
