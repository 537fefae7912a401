"""The main job, end to end. No test here asserts a speed: tests/bench measures those."""

import json
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pyperf
import pytest

import replay
from replay.errors import InputError, OutputError
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from tests.jobs.bench.common import KERNEL, quick, rows, stock_pyperf
from tests.support import REPLAY, SEGMENT, TRACE, cli, cli_json, survivors

pytestmark = pytest.mark.slow


def test_the_main_job(saved):
    folder, printed = saved[0], " ".join(saved[1].split())
    assert printed.index("In the input") < printed.index("GB/s") < printed.index("not a server's")
    result = json.loads((folder / "suite.json").read_text())["replay"]
    table = rows(result)
    assert list(table)[:2] == ["postgres", "pglz-vanilla"]
    assert {"pglz-hacked32", "pglz-fast", "lz4", "zstd", "memcpy"} < set(table)
    frame = replay.read(SEGMENT).to_pandas()
    stored = frame[frame.method == "pglz"]
    assert table["pglz-fast"]["stored_bytes"] == stored.stream_size.sum()
    assert table["memcpy"]["stored_bytes"] == result["raw_bytes"] == stored.raw_size.sum()
    assert result["left_out"] == len(frame) - len(stored) > 0
    for row in table.values():
        assert row["speedup_interval"][0] <= row["speedup"] <= row["speedup_interval"][1]
    suite = pyperf.BenchmarkSuite.load(str(folder / "suite.json"))
    reference = np.array(suite.get_benchmark("postgres").get_values())
    for name, row in table.items():
        own = np.array(suite.get_benchmark(name).get_values())
        by_process = np.median(np.log(reference / own).reshape(6, 3), axis=1)
        assert row["speedup"] == pytest.approx(np.exp(by_process.mean()))
    assert reference.min() <= table["postgres"]["ns_per_byte"] / 1e9 <= reference.max()
    assert result["digest"] == result["input"]["digest"] == replay.scan(SEGMENT)["digest"]
    assert "1.00-1.00" not in printed
    assert sum(result["stages"]["stages"].values()) == pytest.approx(1)
    assert all(result["stages"]["stages"].values())


def test_stock_pyperf_reads_the_files(saved):
    folder, _ = saved
    suite, split = folder / "suite.json", folder / "split"
    assert "Number of value per run: 3" in stock_pyperf("stats", suite)
    assert "#" in stock_pyperf("hist", suite, "-b", "lz4")
    assert "cpu_affinity" in stock_pyperf("metadata", suite)
    assert "pglz-fast" in stock_pyperf(
        "compare_to", "--table", suite, shutil.copy(suite, folder / "b.json")
    )
    assert "decompress" in stock_pyperf(
        "compare_to", "--table", split / "postgres.json", split / "memcpy.json"
    )
    assert sys.prefix not in suite.read_text()


def test_outputs_never_replace_a_kernel_a_baseline_or_each_other(saved, tmp_path):
    kernel = shutil.copy(KERNEL, tmp_path / "patch.c")
    assert "replace an input" in cli(SEGMENT, "-k", kernel, "-o", kernel, status=2).stderr
    baseline = shutil.copy(saved[0] / "suite.json", tmp_path / "lz4.json")
    assert (
        "replace an input" in cli(SEGMENT, "--baseline", baseline, "-o", baseline, status=2).stderr
    )
    result = quick(SEGMENT, "lz4", baseline=baseline, time_limit=0)
    for write in (lambda: result.split(tmp_path), lambda: result.save(baseline)):
        with pytest.raises(OutputError, match="replace an input"):
            write()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lz4.json", "patch.c"]
    assert baseline.read_bytes() == (saved[0] / "suite.json").read_bytes()


def test_a_split_folder_keeps_no_file_of_an_earlier_run(saved, tmp_path):
    folder = shutil.copytree(saved[0] / "split", tmp_path / "split")
    shutil.copy(saved[0] / "suite.json", folder)
    (folder / "mine.json").write_text("{}")
    quick(SEGMENT, "lz4").split(folder)
    names = sorted(path.stem for path in folder.iterdir())
    assert names == ["lz4", "mine", "postgres", "suite"]


def test_a_patch_is_compared_with_the_first_file():
    slow = f"{KERNEL},cflags=-O0"
    result = quick(SEGMENT, KERNEL, slow)
    (pair,) = result["against_first_file"]
    assert (pair["kernel"], pair["against"]) == (slow, str(KERNEL))
    seconds = np.array([run.times.seconds[1:].sum(axis=2) for run in result.runs[1:]])
    by_process = np.median(np.log(seconds[..., 1] / seconds[..., 2]), axis=1)
    assert pair["speedup"] == pytest.approx(np.exp(by_process.mean()))


def test_compressors_follow_the_rules_of_the_server():
    result = quick(
        SEGMENT,
        "pglz-vanilla",
        "pglz-fast",
        "pglz-turbo",
        "lz4hc",
        "snappy",
        "zstd:1",
        op="compress",
    )
    table, frame = rows(result), replay.read(SEGMENT).to_pandas()
    assert not result["failures"]
    for exact in ("postgres", "pglz-vanilla", "pglz-fast"):
        assert table[exact]["stored_bytes"] == frame.stream_size.sum()
        assert table[exact]["kept_raw"] == (frame.method == "none").sum()
    assert table["zstd:1"]["stored_bytes"] < table["snappy"]["stored_bytes"] < result["raw_bytes"]


@pytest.mark.parametrize("by", ["size", "relation"])
def test_a_breakdown_adds_up(by):
    result = quick(TRACE, "lz4", by=by)
    groups = [row for row in result[f"by_{by}"] if row["kernel"] == "lz4"]
    assert len(groups) > 3
    assert sum(row["raw_bytes"] for row in groups) == result["raw_bytes"]
    assert sum(row["share_of_time"] for row in groups) == pytest.approx(1)
    assert "stores another way (lz4)" in result["notes"][0]


def test_raw_payloads(tmp_path):
    (tmp_path / "text").write_bytes(b"one line much like the next\n" * 1000)
    for size, units in (("2K", 14), ("whole", 1)):
        result = quick(tmp_path / "text", "lz4", reading=replay.Reading(slice_size=size))
        assert (result["units"], result["raw_bytes"], result["too_small"]) == (units, 28_000, True)
    (tmp_path / "noise").write_bytes(random.Random(0).randbytes(50_000))
    with pytest.raises(InputError, match="pglz refuses all 7 units"):
        quick(tmp_path / "noise", reading=replay.Reading(slice_size="8k"))


def test_wal_without_images_still_gives_an_answer():
    with temporary_cluster(installation.find(), {"full_page_writes": "off"}) as cluster:
        cluster.sql("create table t (n int, s char(50))")
        with workloads.written_wal(cluster) as wal:
            cluster.sql("insert into t select n, '' from generate_series(1, 20000) n")
        result = quick(wal.segments, "pglz-fast")
    assert result["input"]["wal"]["images"] == 0
    assert result["raw_bytes"] == pytest.approx(result["input"]["wal"]["record_bytes"], rel=0.1)
    assert "its own pages are the payload" in result["notes"][0]


def test_without_postgres_a_stand_in_is_named():
    result = cli_json("bench", SEGMENT, "-k", "lz4", "--fast", env=os.environ | {"CC": "false"})
    assert result["reference"] == "pglz-hacked"
    assert "stands in" in result["notes"][0]


def test_ctrl_c_on_a_terminal_leaves_nothing(tmp_path):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm"}
    command = [*REPLAY, SEGMENT, "--rigorous", "-o", tmp_path / "out.json"]
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        shown = b""
        while b"timing" not in shown:
            shown += os.read(screen, 4096)
        while len(family := psutil.Process(process.pid).children(recursive=True)) < 2:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not survivors(family)
    assert not list(tmp_path.iterdir())
