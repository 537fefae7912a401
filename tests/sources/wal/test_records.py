import hashlib

import pytest

import replay
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.sources.wal_helpers import WAL, WAL_START, ours, waldump, written
from tests.support import PAGE, SEGMENT, totals


@pytest.mark.slow
def test_every_start_and_end_agrees_with_pg_waldump(postgres, segments_from):
    segments = segments_from(postgres)
    assert len(segments) > 5
    for at, segment in enumerate(segments):
        assert ours(segments[at:]) == waldump(postgres, segment, segments[-1])
        assert ours(segments[: at + 1]) == waldump(postgres, segments[0], segment)


@pytest.mark.slow
def test_pages_are_restored_as_the_server_holds_them(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.sql("create table t as select n, md5(n::text) from generate_series(1, 30) n")
        path = cluster.value("select pg_relation_filepath('t')")
        for method in cluster.choices("wal_compression"):
            cluster.restart(wal_compression=method)
            cluster.sql("select count(*) from t; checkpoint")  # Sets the hint bits first.
            with workloads.written_wal(cluster) as wal:
                cluster.sql("insert into t values (0, 'x'); checkpoint")
            trace = replay.read(wal.segments, replay.Selection(relations=path.rpartition("/")[2]))
            on_disk = (cluster.data / path).read_bytes()
            # Past the page's LSN and checksum, which are set after the image is taken.
            assert trace.page(len(trace) - 1)[10:] == on_disk[10:]
            assert trace.to_pandas().method.iloc[-1] == {"on": "pglz", "off": "none"}.get(
                method, method
            )


def test_an_lsn_range_agrees_with_pg_waldump(any_postgres, segments):
    lsns = replay.read(segments).to_pandas().lsn
    start, end = (f"0/{lsns[n]:X}" for n in (40, 900))
    expected = waldump(any_postgres, "-p", segments[0].parent, "-s", start, "-e", end)
    assert ours(segments, replay.Selection(start_lsn=start, end_lsn=end)) == expected


def test_names_order_and_joining_do_not_matter(segments, tmp_path):
    expected = totals(replay.scan(segments[0].parent))
    contents = [segment.read_bytes() for segment in segments]
    renamed = [written(tmp_path, data, hashlib.md5(data).hexdigest()) for data in contents]
    history = b"1\t0/3F60BF8\tno recovery target specified\n"
    for source in (
        segments[::-1],
        [written(tmp_path, contents[0], f"{segments[0].name}.backup"), *segments[1:]],
        renamed,
        [*segments, *segments, *renamed],
        written(tmp_path, b"".join(contents), "joined"),
        written(tmp_path, b"".join(contents[3:-1] + contents[:3] + contents[-1:]), "shuffled"),
        written(
            tmp_path, b"".join([*contents[:2], history, *contents[2:], bytes(1 << 20)]), "junk"
        ),
    ):
        assert totals(replay.scan(source)) == expected


def test_a_fragment_needs_no_segment_header(tmp_path):
    fragment = written(tmp_path, WAL[40 * PAGE :])
    assert ours(fragment) == ours(
        SEGMENT, replay.Selection(start_lsn=f"0/{WAL_START + 40 * PAGE:X}")
    )


@pytest.mark.slow
def test_recycled_files_are_not_counted(postgres, tmp_path):
    with temporary_cluster(postgres, {"min_wal_size": "32MB"}, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        cluster.sql("checkpoint")
        cluster.pgbench("-n", "-t", 30)
        cluster.stop()
        files = sorted(cluster.wal.glob("?" * 24))
        assert "recycled" in " ".join(replay.scan(cluster.wal)["notes"])
        expected = waldump(postgres, files[0], files[-1])
        assert ours(cluster.wal) == expected
        assert ours(written(tmp_path, b"".join(file.read_bytes() for file in files))) == expected


@pytest.mark.slow
def test_a_large_segment_is_split_without_loss(any_postgres):
    with temporary_cluster(any_postgres, workloads.QUIET, segment_mib=64) as cluster:
        with workloads.written_wal(cluster) as wal:
            cluster.pgbench("-i", "-q", "-s", 2)
            cluster.sql("select pg_switch_wal(); create table later ()")
        assert ours(wal.segments) == waldump(any_postgres, wal.segments[0], wal.segments[-1])
