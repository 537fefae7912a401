import os
from pathlib import Path

import pytest

from replay.errors import OutputError
from replay.system import outputs
from replay.system.outputs import Guard, note_input, output_folder, write_text


def contents(folder):
    return {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("*") if f.is_file()}


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("linked", ["input", "output"])
def test_an_input_is_known_under_any_name(tmp_path, link, linked):
    given, output = tmp_path / "in", tmp_path / "out.json"
    real, other = (output, given) if linked == "input" else (given, output)
    real.write_text("precious")
    link(real, other)
    with Guard():
        note_input(given)
        with pytest.raises(OutputError, match="replace an input"):
            write_text(output, "new")
    with Guard(output), pytest.raises(OutputError, match="replace an input"):
        note_input(given)
    assert contents(tmp_path) == {"in": "precious", "out.json": "precious"}


def test_a_file_that_is_read_while_its_draft_is_written_survives(tmp_path):
    (tmp_path / "a").write_text("precious")
    with Guard(), pytest.raises(OutputError), outputs.atomic_output(tmp_path / "a"):
        note_input(tmp_path / "a")
    assert contents(tmp_path) == {"a": "precious"}


def test_what_an_earlier_job_read_may_be_replaced(tmp_path):
    (tmp_path / "a").write_text("old")
    with Guard():
        note_input(tmp_path / "a")
    with Guard():
        write_text(tmp_path / "a", "new")
    assert contents(tmp_path) == {"a": "new"}


def test_a_folder_that_fails_never_appears(tmp_path):
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path / "deep" / "out") as draft:
        (draft / "first").write_text("1")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def used(tmp_path):
    (tmp_path / "out" / "part").mkdir(parents=True)
    for name in ("out/result", "out/difference", "out/part/graph", "out/mine", "outside"):
        (tmp_path / name).write_text("old")
    return tmp_path / "out"


def test_a_folder_loses_stale_files_and_keeps_all_others(used):
    with output_folder(used, ["difference", "part/graph", "absent", "../outside"]) as draft:
        (draft / "result").write_text("new")
    assert contents(used.parent) == {"out/result": "new", "out/mine": "old", "outside": "old"}
    assert not (used / "part").exists()


@pytest.mark.parametrize("read", ["result", "difference"])
def test_a_folder_that_would_lose_an_input_stays_as_it_was(used, read):
    before = contents(used)
    with Guard(), pytest.raises(OutputError, match="replace an input"):
        note_input(used / read)
        with output_folder(used, ["difference"]) as draft:
            (draft / "result").write_text("new")
    assert contents(used) == before


def test_a_folder_is_put_back_if_a_move_fails(used):
    before = contents(used)
    with pytest.raises(OutputError, match="not written"), output_folder(used) as draft:
        (draft / "result").write_text("new")
        (draft / "mine").mkdir()  # The folder has a file of this name.
        (draft / "mine" / "graph").write_text("new")
    assert contents(used) == before


def test_an_empty_name_is_not_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for check in (outputs.check_output, outputs.check_output_folder):
        with pytest.raises(OutputError, match="empty"):
            check("")
    with output_folder(".") as draft:
        (draft / "result").write_text("new")
    assert os.listdir() == ["result"] and Path.cwd() == tmp_path
