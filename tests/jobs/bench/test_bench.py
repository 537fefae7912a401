"""No test here asserts a speed: tests/bench measures those."""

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
import pytest

import replay
from replay.errors import InputError, ReplayError
from replay.jobs.bench import compare
from replay.kernels.compiled import postgres_library
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from tests.support import REPLAY, ROOT, SEGMENT, TRACE, cli, cli_json, survivors

KERNEL = ROOT / "tests" / "data" / "kernel.c"


def rows(result):
    return {row["kernel"]: row for row in result["results"]}


def quick(source, *kernels, **options):
    return replay.benchmark(source, kernels, effort="fast", **options)


def stock_pyperf(*arguments):
    command = [sys.executable, "-m", "pyperf", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    options = [
        "-o",
        folder / "suite.json",
        "--split",
        folder / "split",
        "--affinity",
        min(os.sched_getaffinity(0)),
    ]
    return folder, cli(SEGMENT, "--fast", *options).stdout


def test_the_main_job(saved):
    folder, printed = saved
    assert printed.index("WAL records") < printed.index("GB/s") < printed.index("not a server's")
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
        assert row["ns_per_byte"] * row["speedup"] == pytest.approx(
            table["postgres"]["ns_per_byte"]
        )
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


def scaled(saved, tmp_path, factor, *names):
    suite = json.loads((saved[0] / "suite.json").read_text())
    for benchmark in suite["benchmarks"]:
        for run in benchmark["runs"] if not names or benchmark["metadata"]["name"] in names else ():
            run["values"] = [value * factor for value in run.get("values", [])]
    (tmp_path / "baseline.json").write_text(json.dumps(suite))
    return tmp_path / "baseline.json"


def test_a_regression_is_a_ratio_to_the_control(saved, tmp_path):
    arguments = [SEGMENT, "--fast", "-k", "lz4", "--threshold", 300, "--baseline"]
    cli_json("bench", *arguments, scaled(saved, tmp_path, 0.02))  # The whole machine was faster.
    baseline = cli_json("bench", *arguments, scaled(saved, tmp_path, 0.02, "lz4"), status=1)[
        "baseline"
    ]
    assert [(change["kernel"], change["regression"]) for change in baseline["changes"]] == [
        ("lz4", True)
    ]


def test_a_baseline_of_other_input_is_refused(saved, tmp_path):
    assert "other input" in cli(TRACE, "--baseline", saved[0] / "suite.json", status=2).stderr
    assert (
        "--op"
        in cli(SEGMENT, "--op", "compress", "--baseline", saved[0] / "suite.json", status=2).stderr
    )
    assert "not a saved result" in cli(SEGMENT, "--baseline", SEGMENT, status=2).stderr


def test_a_baseline_must_compare_something_and_is_never_replaced(saved):
    suite = saved[0] / "suite.json"
    assert "shares no kernel" in cli(SEGMENT, "-k", KERNEL, "--baseline", suite, status=2).stderr
    assert "replace an input" in cli(SEGMENT, "--baseline", suite, "-o", suite, status=2).stderr


def test_a_patch_is_compared_with_the_first_file():
    slow = f"{KERNEL},cflags=-O0"
    result = quick(SEGMENT, KERNEL, slow)
    (pair,) = result["against_first_file"]
    assert (pair["kernel"], pair["against"]) == (slow, str(KERNEL))
    speedups = [row["speedup"] for row in result["results"]]
    assert pair["speedup"] == pytest.approx(speedups[2] / speedups[1], rel=0.1)


def made_up_times(source, slowdown, noise):
    drift = source.lognormal(0, 0.3, (14, 7))
    per_process = source.lognormal(0, noise, (3, 14, 1))
    times = drift * per_process * source.lognormal(0, noise, (3, 14, 7))
    times[source.random(times.shape) < 0.05] *= 4  # Interrupted turns.
    return {"a": times[0], "b": times[1] * slowdown, "c": times[2]}


@pytest.mark.parametrize("noise", [0.005, 0.03, 0.2])
def test_intervals_cover_and_verdicts_do_not_mislead(noise):
    source = np.random.default_rng(1)
    runs = [compare.rows(made_up_times(source, 1.05, noise), "a") for _ in range(300)]
    covered = [
        run["b"]["speedup_interval"][0] < 1 / 1.05 < run["b"]["speedup_interval"][1] for run in runs
    ]
    assert 0.92 < np.mean(covered) < 0.99
    assert np.mean([run["c"]["verdict"] in ("faster", "slower") for run in runs]) < 0.05
    assert np.mean([run["b"]["verdict"] in ("slower", "too noisy") for run in runs]) > 0.98
    assert noise > 0.01 or all(run["b"]["verdict"] == "slower" for run in runs)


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
    assert "lz4) were compressed with pglz" in result["notes"][0]


def test_a_large_input_is_sampled_and_says_so():
    first, again, other = (
        quick(SEGMENT, "memcpy", sample_bytes=1_500_000, seed=seed) for seed in (1, 1, 2)
    )
    assert first["digest"] == again["digest"] != other["digest"]
    assert first["raw_bytes"] == pytest.approx(1_500_000, rel=0.1)
    assert "random sample (seed 1)" in first["notes"][0]


def test_raw_payloads(tmp_path):
    (tmp_path / "text").write_bytes(b"one line much like the next\n" * 1000)
    for size, units in (("2K", 14), ("whole", 1)):
        result = cli_json("bench", tmp_path / "text", "--slice", size, "-k", "lz4", "--fast")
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


def test_user_kernels_and_each_way_to_fail(tmp_path):
    library = shutil.copy(postgres_library(installation.find()), tmp_path / "built.so")
    faults = {
        "target[5]++": "gave wrong bytes",
        "target[raw_size]=0": "wrote outside its buffer",
        "target[raw_size+9000]=0": "SIGSEGV",
        "return(0)": "returned a wrong size",
        "abort()": "SIGABRT",
        "exit(0)": "exited with status 0",
        "for(;;)": "hung",
    }
    sound = [
        str(KERNEL),
        f"{KERNEL},fn=other,cflags=-O3 -Dpglz_decompress=other -Wl,-z,now",
        str(library),
    ]
    faulty = {f"{KERNEL},cflags=-DAT_CALL=7 -DFAULT={code}": said for code, said in faults.items()}
    late = f"{KERNEL},cflags=-DAT_CALL=2000 -DFAULT=abort()"
    options = [part for spec in [*faulty, late, *sound] for part in ("-k", spec)]
    result = cli_json("bench", SEGMENT, "--fast", *options, status=1)
    assert list(rows(result)) == ["postgres", *sound]
    assert "-O3" in rows(result)[sound[1]]["description"]
    *checked, timed = result["failures"]
    assert (timed["kernel"], timed["problem"][:7]) == (late, "crashed")
    assert [failure["kernel"] for failure in checked] == list(faulty)
    for failure in checked:
        assert faulty[failure["kernel"]] in failure["problem"]
        assert "at LSN" in failure["unit"]
        assert failure["unit"] == checked[0]["unit"]


def test_a_file_in_a_configured_tree_gets_that_tree(tmp_path):
    include, source = tmp_path / "src" / "include", tmp_path / "src" / "common"
    for folder in (include / "common", source):
        folder.mkdir(parents=True)
    (include / "common" / "pg_lzcompress.h").write_text("#error the tree's pglz header")
    (include / "postgres_fe.h").write_text("#error the tree's base header")
    shutil.copy(KERNEL, source)
    with pytest.raises(ReplayError, match="the tree's pglz header") as unconfigured:
        quick(SEGMENT, str(source / "kernel.c"))
    assert "base header" not in str(unconfigured.value)
    (include / "pg_config.h").touch()
    with pytest.raises(ReplayError, match="the tree's base header"):
        quick(SEGMENT, str(source / "kernel.c"))


def test_a_missing_function_is_bad_usage():
    assert "pglz_compress" in cli(SEGMENT, "--op", "compress", "-k", KERNEL, status=2).stderr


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
