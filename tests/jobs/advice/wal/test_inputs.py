"""Parts of WAL, WAL of several settings, and WAL that does not show its pace."""

import time

import pytest

import replay
from replay.errors import InputError
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from tests.jobs.advice.wal.runs import advised, packed
from tests.support import SEGMENT, TRACE


def test_a_part_of_the_images_gives_no_advice_for_the_server(tmp_path):
    """The rest of the WAL would count as a cost that no setting changes."""
    units = replay.read(SEGMENT, datums=False).to_pandas()
    rare = units.groupby("relation").raw_size.sum().idxmin()
    replay.read(SEGMENT, replay.Selection(relations=rare)).save(tmp_path / "part")
    replay.read(SEGMENT, datums=False).save(tmp_path / "whole")
    for wal, advice in (
        advised(SEGMENT, relations=rare),
        advised(tmp_path / "part"),
        advised(tmp_path / "whole", start_lsn=f"0/{units.lsn[400]:X}"),
    ):
        assert (wal.current, wal.archive_bytes) == (None, None)
        assert {row.wal_bytes for row in wal.settings} == {None}
        assert (advice.change_to, advice.decided) == (None, False)
        assert "A filter" in advice.reason
    assert advised(SEGMENT, kinds="page_image")[0].current == "pglz"


def test_filters_that_leave_nothing_are_named():
    with pytest.raises(InputError, match="no unit of the relation document; the largest"):
        replay.advise(TRACE, reading=replay.Reading(replay.Selection(relations="document")))
    assert "names no column" in str(replay.scan(SEGMENT, replay.Selection(columns="body"))["notes"])


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(installation.find(), workloads.QUIET | {"wal_recycle": "off"}) as made:
        made.pgbench("-i", "-q")
        yield made


def write_images(cluster, rows, setting="off"):
    cluster.sql("checkpoint")
    cluster.sql(
        f"set wal_compression = {setting}; "
        f"update pgbench_accounts set abalance = 1 where aid % 61 = 0 and aid < {rows}"
    )


@pytest.mark.slow
def test_the_setting_is_that_of_the_latest_images(cluster):
    with workloads.written_wal(cluster) as written:
        write_images(cluster, 30_000, "zstd")
        write_images(cluster, 10_000)
        cluster.sql("checkpoint")
    wal, advice = advised(written.segments)
    assert (wal.current, wal.mixed) == ("off", True)
    assert advice.change_to in ("lz4", "zstd")
    for statement in advice.sql:
        cluster.sql(statement)
    cluster.restart()
    assert cluster.value("show wal_compression") == advice.change_to


@pytest.mark.slow
def test_the_zeros_after_a_switch_count_in_the_archive(cluster):
    with workloads.written_wal(cluster) as written:
        for _ in range(2):
            write_images(cluster, 2_000)
            cluster.sql("select pg_switch_wal()")
    wal, _ = advised(written.segments)
    for codec, size in wal.archive_bytes["off"].items():
        real = sum(len(packed(codec, segment)) for segment in written.segments)
        assert size == pytest.approx(real, rel=0.05)


@pytest.mark.slow
def test_a_share_of_a_core_is_over_the_time_that_the_images_took(cluster):
    def burst():
        with workloads.written_wal(cluster) as written:
            cluster.sql("select txid_current()")
            write_images(cluster, 5_000)
        return written.segments

    first = burst()
    with workloads.written_wal(cluster) as bulk:  # All its images precede its first commit.
        write_images(cluster, 20_000)
        cluster.sql("select txid_current()")
    time.sleep(0.2)
    last = burst()
    seconds = [advised(part)[0].seconds for part in (first, last, first + last)]
    assert seconds[2] == pytest.approx(seconds[0] + seconds[1])
    untimed = advised(bulk.segments)[0].settings
    assert {(row.write_core_share, row.wal_bytes_per_day) for row in untimed} == {(None, None)}
