import re
import shlex
import shutil
import subprocess
import sys

import pytest

from replay.cli import cli as commands
from tests.support import ROOT, SEGMENT, cli, cli_json, page_commands


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "replay", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"numpy", "pandas", "rich", "pyperf"} & set(done.stderr.split())


@pytest.mark.parametrize("name", commands.commands)
def test_the_manual_names_every_option(name):
    manual = (ROOT / "docs" / "commands.md").read_text()
    shared, *sections = manual.split("\n## replay ")
    (own,) = (section for section in sections if section.startswith(f"{name}\n"))
    documented = set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", shared + own))
    options = [p.opts for p in commands.commands[name].params if p.param_type_name == "option"]
    assert [names for names in options if documented.isdisjoint(names)] == []


def test_the_commands_of_the_walkthrough_parse():
    typed = [shlex.split(line) for line in page_commands(ROOT / "docs" / "walkthrough.md")]
    ours = [words[1:] for words in typed if words[0] == "replay"]
    assert len(ours) > 5
    for name, *arguments in ours:
        commands.commands[name].make_context(name, arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        ["capture", "--dsn", "host=db", "password=hunter2", "-o", "t"],
        ["trial", "--dsn", "host=db", "password", "=", "hunter2"],
        ["advise", "postgresql://app:hunter2@db/shop"],
        ["profile", "host=db password=hunter2"],
    ],
)
def test_a_misplaced_password_is_not_echoed(arguments):
    said = cli(*arguments, status=2).stderr
    assert "after --dsn, in quotes" in said and "hunter2" not in said


def test_a_command_wins_over_a_file_of_its_name(tmp_path):
    shutil.copy(SEGMENT, tmp_path / "scan")
    assert cli_json("scan", "scan", cwd=tmp_path)["wal"]["records"]
    assert '"result": "kernels"' in cli("--json", "kernels", cwd=tmp_path).stdout


def test_every_result_records_the_machine():
    machine = cli_json("scan", SEGMENT)["machine"]
    assert all(machine[key] for key in ("cpu", "cpu_path", "compiler"))
    assert set(machine["libraries"]) == {"lz4", "zstd", "snappy"}


def test_kernels_are_all_there():
    listed = cli_json("kernels")["kernels"]
    assert len(listed) == 22
    assert all(row["available"] for row in listed)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.wal"], "missing.wal: No such file"),
        ([SEGMENT, "-k", "gzip"], "no kernel gzip"),
        ([SEGMENT, "-k", "zstd:99"], "levels of zstd"),
        ([SEGMENT, "-k", "pglz-turbo"], "can decompress"),
        ([SEGMENT, "--slice", "0"], "not a size"),
        ([SEGMENT, "--slice", "2GB"], "1 GiB"),
        ([SEGMENT, "--affinity", "0-9999999999"], "--affinity"),
        ([SEGMENT, "--threshold", "nan"], "no number"),
        ([SEGMENT, "--fast", "--rigorous"], "not both"),
        ([SEGMENT, "--pg", "/nowhere"], "--pg /nowhere"),
        ([SEGMENT, "-o", "/nowhere/a.json"], "folder is missing"),
        ([SEGMENT, "--relation", "1"], "no unit"),
        (["scan", SEGMENT, "--start-lsn", "12"], "not an LSN"),
        (["capture", "-o", "t"], "exactly one"),
        (["capture", SEGMENT, "--scale", "2", "-o", "t"], "goes with --pgbench"),
        (["capture", "--pgbench", "--keep-wal", "", "-o", "t"], "is empty"),
        (["profile"], "exactly one"),
        (["profile", "--pid", "4000000"], "no process"),
        (["report", SEGMENT, "-o", "r.html"], "not a saved result"),
        (["case", "decoders", "--pg", "a", "--pg", "b"], "only toast-load"),
    ],
)
def test_bad_usage(tmp_path, arguments, said):
    done = cli(*arguments, status=2, cwd=tmp_path)
    assert said in done.stderr
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    subprocess.run([sys.executable, "-c", example], cwd=ROOT, check=True)


def test_a_mistyped_command_is_not_taken_for_a_file():
    assert "did you mean advise?" in cli("advice", SEGMENT, status=2).stderr
