import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import replay
from replay.jobs.profile import perf
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from tests.support import SEGMENT, cli, cli_json, survivors

PY_SPY = Path(sys.executable).with_name("py-spy")
PLANTED = [sys.executable, Path(__file__).with_name("planted.py")]


def assert_unbiased(error, limit):
    """One stall of the machine can spoil a recording, so a miss is judged by the median of five."""
    errors = [error()]
    if abs(errors[0]) > limit:
        errors += [error() for _ in range(4)]
    assert abs(statistics.median(errors)) <= limit, errors


@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_planted_share_is_found(profiler, share):
    def error():
        # py-spy oversamples a start-up, where it stops to load symbols, so its run is longer.
        seconds = 20 if profiler == "py-spy" else 3
        done = cli("profile", "--json", "--with", profiler, "--", *PLANTED, share, seconds)
        planted = float(re.search(r"share=(\S+)", done.stderr)[1])
        assert planted == pytest.approx(share, abs=0.02)
        return json.loads(done.stdout)["decompression"]["share"] - planted

    assert_unbiased(error, 0.03)


@pytest.mark.parametrize("kernel", ["postgres", "pglz-fast", "lz4"])
@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
def test_profilers_agree_with_the_timers_of_a_replay(profiler, kernel):
    def error():
        result = replay.profile_replay(SEGMENT, kernel, profiler=profiler)
        found = result["decompression"]
        assert list(found["by_codec"]) == ["lz4" if kernel == "lz4" else "pglz"]
        assert not result["compression"]["share"]
        assert result["whole_stacks"] > 0.95
        assert not re.search("_find_and_load|import_find", " ".join(result.folded))
        return found["share"] - result["stages"]["decompression_share"]

    assert_unbiased(error, 0.05)


def test_without_perf_a_replay_falls_back_and_a_server_cannot(tmp_path):
    (tmp_path / "perf").write_text(
        "#!/bin/sh\necho 'No permission to enable the event' >&2; exit 255"
    )
    (tmp_path / "perf").chmod(0o755)
    denied = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = cli_json("profile", SEGMENT, "--duration", 0.5, env=denied)
    assert result["profiler"] == "py-spy"
    assert "perf_event_paranoid" in result["notes"][0]
    assert "No permission" in cli("profile", "--", "true", env=denied, status=2).stderr
    checks = {row["check"]: row["ok"] for row in cli_json("doctor", env=denied)["checks"]}
    assert (checks["perf"], checks["py-spy"]) == (False, True)


def test_doctor_finds_everything():
    failed = {row["check"] for row in replay.doctor()["checks"] if not row["ok"]}
    assert failed <= {"noise", "system tuning"}


@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
def test_a_failed_child_is_an_error(profiler):
    program = "sum(range(10**7)); raise SystemExit(3)"
    assert (
        "status 3"
        in cli("profile", "--with", profiler, "--", sys.executable, "-c", program, status=2).stderr
    )


@pytest.mark.parametrize("profiler", ["perf", "py-spy"])
def test_a_command_is_stopped_and_its_arguments_are_not_kept(profiler):
    program = [sys.executable, "-c", "while True:\n    pass", "password=a;hunter2"]
    done = cli("profile", "--json", "--with", profiler, "--duration", 2, "--", *program)
    assert "hunter2" not in done.stdout
    left = [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == program]
    assert not survivors(left)


@pytest.mark.parametrize("form", ["raw", "speedscope", "flamegraph"])
def test_a_command_line_in_a_recording_is_not_kept(tmp_path, form):
    program = [sys.executable, "-c", "while True: pass", "host=db;password=hunter2"]
    with processes.child(program) as child:
        options = ["-s", "-d", "2", "-f", form, "-o", tmp_path / form, "-p", str(child.pid)]
        processes.run([PY_SPY, "record", *options])
    assert "hunter2" in (tmp_path / form).read_text()
    replay.profile_file(tmp_path / form).save(tmp_path / "saved")
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "saved").iterdir())


def test_py_spy_samples_the_children_of_a_process():
    parent = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    with processes.child([sys.executable, "-c", parent, *PLANTED, "0.9", "60"]) as child:
        time.sleep(1)
        result = replay.profile_process(child.pid, seconds=3, profiler="py-spy")
    assert result["decompression"]["share"] > 0.5


def test_perf_stops_at_its_size_limit_and_says_so(monkeypatch):
    monkeypatch.setattr(perf, "require", lambda: ("--max-size=10M",))
    result = replay.profile_command([*PLANTED, "0.5", "3"])
    assert result["samples"] < 1000
    assert "Only the start was recorded" in result["notes"][0]


@pytest.fixture(scope="module")
def server(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        for method in ("pglz", "lz4"):
            cluster.sql(
                f"create table {method} (v text compression {method});"
                f"insert into {method} select prose(300) from generate_series(1, 40)"
            )
            (cluster.folder / method).write_text(f"select sum(octet_length(v || '')) from {method}")
        yield cluster


def pgbench(cluster, *options):
    return [cluster.installation.program("pgbench"), "-n", "-T", "2", *options, cluster.dsn]


@pytest.mark.parametrize("method", ["pglz", "lz4"])
def test_the_self_share_is_that_of_perf_report(server, tmp_path, method):
    data = tmp_path / "perf.data"
    record = [
        "perf",
        "record",
        "-N",
        "-e",
        "cpu-clock",
        "-F",
        "997",
        "--call-graph",
        "dwarf",
        "-o",
        data,
    ]
    processes.run(
        [*record, "-p", str(server.pid), "--", *pgbench(server, "-f", server.folder / method)]
    )
    report = [
        "perf",
        "report",
        "-i",
        data,
        "--stdio",
        "--no-children",
        "--no-inline",
        "-g",
        "none",
        "--sort",
    ]
    sort, name = ("symbol", r"\[\.\] pglz_decompress\s") if method == "pglz" else ("dso", "liblz4")
    expected = float(re.search(rf"([\d.]+)%\s+{name}", processes.run([*report, sort]))[1]) / 100
    result = replay.profile_file(data)
    assert expected > 0.2
    assert result["decompression"]["self_share"] == pytest.approx(expected, abs=0.01)
    assert result["decompression"]["share"] > expected + 0.03 * (method == "pglz") - 0.01
    (tmp_path / "script").write_text(processes.run(["perf", "script", "--no-inline", "-i", data]))
    result.save(tmp_path / "saved")
    for other in ("script", "saved/stacks.folded", "saved/speedscope.json"):
        again = replay.profile_file(tmp_path / other)
        assert again["samples"] == result["samples"]
        for key in ("share", "self_share"):
            assert again["decompression"][key] == pytest.approx(
                result["decompression"][key], abs=0.005
            )


def test_a_server_is_measured_and_not_its_client(server):
    result = cli_json(
        "profile", "--dsn", server.dsn, "--", *pgbench(server, "-f", server.folder / "pglz")
    )
    assert result["by_process"][0]["process"] == "backend"
    assert "pgbench" not in {row["object"] for row in result["top_symbols"]}
    assert (result["callers"][0]["cause"], result["callers"][0]["caller"]) == (
        "detoasting",
        "textcat",
    )
    assert result["whole_stacks"] > 0.9
    found = result["decompression"]
    assert found["ceiling"] == pytest.approx(1 / (1 - found["share"]))


def main_cause(result, direction):
    return next(row["cause"] for row in result["callers"] if row["direction"] == direction)


def test_lz4_compression_is_told_from_decompression(server):
    (server.folder / "write").write_text(
        "create temp table if not exists c (v text compression lz4); insert into c select v "
        "|| '' from lz4; truncate c"
    )
    client = pgbench(server, "-T", "4", "-f", server.folder / "write")
    result = replay.profile_process(server.pid, command=client)
    assert result["compression"]["share"] > result["decompression"]["share"] > 0
    assert main_cause(result, "compression") == "TOAST compression"
    assert main_cause(result, "decompression") == "detoasting"


def test_the_caller_of_lz4_is_found_behind_its_large_stack_frame(server):
    """Page images are compressed under a page-sized buffer as well as lz4's own state."""
    server.sql("create table images as select prose(10) from generate_series(1, 4000)")
    (server.folder / "images").write_text(
        "set wal_compression = lz4; begin; create index on images (md5(prose)); "
        "alter table images set unlogged; alter table images set logged; rollback"
    )
    client = pgbench(server, "-T", "4", "-f", server.folder / "images")
    assert main_cause(replay.profile_process(server.pid, command=client), "compression") == (
        "WAL insert"
    )


@pytest.mark.parametrize("seconds", [0.1, 10, 60])
@pytest.mark.parametrize("cores", [1, 8, 96])
def test_a_recording_of_many_busy_cores_stays_within_2_gib(seconds, cores):
    assert perf.rate(seconds, cores, perf.USUAL_STACK) * seconds * cores * perf.USUAL_STACK <= 2**31


def test_formats_that_py_spy_writes(tmp_path):
    for form in ("raw", "speedscope", "flamegraph"):
        subprocess.run(
            [
                PY_SPY,
                "record",
                "-n",
                "-r",
                "300",
                "-f",
                form,
                "-o",
                tmp_path / form,
                "--",
                *PLANTED,
                "0.9",
                "2",
            ],
            capture_output=True,
        )
        result = replay.profile_file(tmp_path / form)
        assert result["samples"] > 200
        assert result["decompression"]["share"] == pytest.approx(0.9, abs=0.2)
