"""Profiles of a real server."""

import re

import pytest

import replay
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from tests.jobs.profile.support import through_pg_ctl
from tests.support import cli_json

pytestmark = pytest.mark.slow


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
        cluster.sql(
            "create table external (v text); alter table external alter v set storage external;"
            "insert into external select v || '' from pglz"
        )
        yield cluster


def pgbench(cluster, *options):
    return [cluster.installation.program("pgbench"), "-n", "-T", "1", *options, cluster.dsn]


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


def test_a_server_that_pg_ctl_starts_has_whole_stacks(server):
    result = replay.profile_command(through_pg_ctl(server, server.folder / "pglz"))
    backend = result.by_process[0]
    assert (backend.process, result.doubt) == ("backend", None)
    assert result.decompression.share > result.decompression.self_share + 0.03
    assert result.whole_stacks > 0.97
    server.start()


def test_fetching_is_seen_where_nothing_is_compressed(server):
    (server.folder / "fetch").write_text("select sum(octet_length(v || '')) from external")
    result = replay.profile_process(
        server.pid, command=pgbench(server, "-f", server.folder / "fetch")
    )
    beneath = sum(count for stack, count in result.folded.items() if ";detoast_attr" in stack)
    assert result.fetching.share > 0.3
    assert result.fetching.share == pytest.approx(beneath / result.samples, abs=0.02)
    assert result.decompression.share < 0.02


def main_cause(result, direction):
    return next(row["cause"] for row in result["callers"] if row["direction"] == direction)


def test_lz4_compression_is_told_from_decompression(server):
    (server.folder / "write").write_text(
        "create temp table if not exists c (v text compression lz4); insert into c select v "
        "|| '' from lz4; truncate c"
    )
    client = pgbench(server, "-T", "2", "-f", server.folder / "write")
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
    client = pgbench(server, "-T", "2", "-f", server.folder / "images")
    assert main_cause(replay.profile_process(server.pid, command=client), "compression") == (
        "WAL insert"
    )
