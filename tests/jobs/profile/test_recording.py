"""Recording with the real profilers. Every run must hold; none is tried again."""

import json
import os
import re
import sys
import time
from pathlib import Path

import psutil
import pytest

import replay
from replay.errors import ReplayError
from replay.jobs.profile import perf
from replay.system import processes
from tests.jobs.profile.support import PLANTED, tolerance
from tests.support import SEGMENT, cli, cli_json, survivors


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    """A program whose codec works only through memmove, and so is lost if libc does not unwind."""
    program = tmp_path_factory.mktemp("planted") / "copier"
    processes.run(["gcc", "-O1", "-o", program, Path(__file__).with_name("planted.c")])
    return program


def planted_share(capfd):
    return float(re.search(r"share=(\S+)", capfd.readouterr().err)[1])


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_perf_finds_a_planted_share(capfd, share):
    result = replay.profile_command([*PLANTED, str(share), "1"])
    assert result.decompression.share == pytest.approx(planted_share(capfd), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrapper", [[], ["env"], ["nice"], ["sh", "-c", '"$@"; true', "sh"]], ids=str
)
def test_the_share_is_right_through_wrappers(copier, capfd, wrapper):
    result = replay.profile_command([*wrapper, copier, "0.7", "0.5"])
    assert result.decompression.share == pytest.approx(planted_share(capfd), abs=0.03)
    assert result.whole_stacks > 0.97
    assert result.by_process[0].process == "copier"
    assert result.workload.startswith("copier")


@pytest.mark.slow
def test_a_duration_covers_what_a_command_leaves_running(copier, capfd):
    start = time.monotonic()
    result = replay.profile_command(["setsid", "--fork", copier, "0.7", "0.5"], seconds=60)
    assert result.decompression.share == pytest.approx(planted_share(capfd), abs=0.03)
    assert time.monotonic() - start < 60  # It ended with the last process.


@pytest.mark.slow
@pytest.mark.parametrize("how", ["-o data", "-z -o data", "-o - > data"])
def test_stale_mappings_in_a_users_file(copier, tmp_path, how):
    """Each exec leaves another libc behind, so that one of them all but surely lies too low."""
    record = f"perf record -N -e cpu-clock -F 997 --call-graph dwarf {how} --"
    processes.run(["sh", "-c", f"{record} {'env ' * 12} {copier} 0.7 0.4"], cwd=tmp_path)
    recorded = (tmp_path / "data").read_bytes()
    result = replay.profile_file(tmp_path / "data")
    (row,) = (row for row in result.by_process if row.process == "copier")
    assert row.decompression == pytest.approx(0.7, abs=0.03)
    assert (tmp_path / "data").read_bytes() == recorded
    piped = cli(
        "profile", "--json", "--from", "-", input=recorded.decode("latin-1"), encoding="latin-1"
    )
    assert json.loads(piped.stdout)["decompression"] == result["decompression"]


@pytest.mark.parametrize("kernel", ["postgres", "pglz-fast", "lz4"])
@pytest.mark.alone
@pytest.mark.parametrize(("profiler", "seconds"), [("perf", 1), ("py-spy", 2.5)])
def test_profilers_agree_with_the_timers_of_a_replay(profiler, seconds, kernel):
    result = replay.profile_replay(SEGMENT, kernel, seconds=seconds, profiler=profiler)
    timed = result.stages.decompression_share
    assert list(result.decompression.by_codec) == ["lz4" if kernel == "lz4" else "pglz"]
    assert not result.compression.share
    assert result.whole_stacks > 0.95
    assert not re.search("_find_and_load|import_find", " ".join(result.folded))
    limit = 0.05 if profiler == "perf" else tolerance(timed, result.samples, 0.03)
    assert result.decompression.share == pytest.approx(timed, abs=limit)


def with_perf_that_says(words, folder):
    (folder / "perf").write_text(f"#!/bin/sh\necho '{words}' >&2; exit 255")
    (folder / "perf").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.slow
def test_without_perf_a_replay_falls_back_and_a_command_cannot(tmp_path):
    denied = with_perf_that_says("No permission to enable the event", tmp_path)
    result = cli_json("profile", SEGMENT, "--duration", 0.5, env=denied)
    assert result["profiler"] == "py-spy"
    assert "perf_event_paranoid" in result["notes"][0]
    assert "No permission" in cli("profile", "--", "true", env=denied, status=2).stderr
    checks = {row["check"]: row["ok"] for row in cli_json("doctor", env=denied)["checks"]}
    assert (checks["perf"], checks["py-spy"]) == (False, True)


def test_an_old_perf_gets_a_remedy_of_its_own(tmp_path):
    old = with_perf_that_says("  Error: unknown option `control=fd:3,4", tmp_path)
    said = cli("profile", "--", "true", env=old, status=2).stderr
    assert "perf 5.9 or later" in said
    assert "paranoid" not in said


@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
@pytest.mark.parametrize(
    "command",
    [
        ["PGPASSWORD=hunter2", "psql"],
        ["psql postgres://me:hunter2@db"],
        ["postgres://me:hunter2@db"],
        "psql 'password=hunter2",
    ],
    ids=range(4),
)
def test_a_command_that_cannot_run_is_not_echoed(command, profiler):
    with pytest.raises(ReplayError, match="the command") as raised:
        replay.profile_command(command, profiler=profiler)
    assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_doctor_finds_everything():
    failed = {row["check"] for row in replay.doctor()["checks"] if not row["ok"]}
    assert failed <= {"noise", "system tuning"}


@pytest.mark.slow
@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
def test_a_failed_child_is_an_error(profiler):
    program = "sum(range(10**6)); raise SystemExit(3)"
    assert (
        "status 3"
        in cli("profile", "--with", profiler, "--", sys.executable, "-c", program, status=2).stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
def test_a_command_is_stopped_and_its_arguments_are_not_kept(profiler):
    program = [sys.executable, "-c", "while True:\n    pass", "password=a;hunter2"]
    done = cli("profile", "--json", "--with", profiler, "--duration", 1, "--", *program)
    assert "hunter2" not in done.stdout
    left = [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == program]
    assert not survivors(left)


@pytest.mark.slow
def test_perf_stops_at_its_size_limit_and_says_so(monkeypatch):
    monkeypatch.setattr(perf, "require", lambda: ("--max-size=10M",))
    result = replay.profile_command([*PLANTED, "0.5", "1"])
    assert result["samples"] < 700
    assert "Only the start was recorded" in result["notes"][0]


@pytest.mark.parametrize("seconds", [0.1, 10, 60])
@pytest.mark.parametrize("cores", [1, 8, 96])
def test_a_recording_of_many_busy_cores_stays_within_2_gib(seconds, cores):
    assert perf.rate(seconds, cores, perf.USUAL_STACK) * seconds * cores * perf.USUAL_STACK <= 2**31
