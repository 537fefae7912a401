"""The WAL of a running server."""

import pytest

import replay
from replay.errors import ReplayError
from tests.servers import writing
from tests.support import cli_json

pytestmark = pytest.mark.slow


def test_the_page_images_of_a_table_are_those_of_its_partitions(cluster, tmp_path):
    cluster.sql(
        "create table sums (n int, v text) partition by range (n);"
        "create table sums1 partition of sums default; insert into sums values (0, 'a')"
    )
    selection = replay.Selection(relations="sums", kinds="page_image")
    with writing(cluster, "checkpoint", "update sums set n = n + 1", "select pg_sleep(0.05)"):
        replay.capture_server(cluster.dsn, tmp_path / "t", selection=selection, wal_seconds=1)
    assert set(replay.read(tmp_path / "t").to_pandas().relation) == {"public.sums1"}


def test_wal_of_a_live_server(cluster, tmp_path):
    start = cluster.insert_lsn()
    cluster.sql(
        "create table counter as select 0 n; select "
        "pg_create_physical_replication_slot('all', true)"
    )
    with writing(
        cluster,
        "checkpoint",
        "update counter set n = n + 1",
        "select pg_sleep(0.05), case when random() < 0.2 then pg_switch_wal() end",
    ):
        wal = cli_json(
            "capture",
            "--dsn",
            cluster.dsn,
            "--wal",
            1,
            "--kind",
            "page_image",
            "-o",
            tmp_path / "t",
        )["wal"]
    frame = replay.read(tmp_path / "t").to_pandas()
    assert frame.lsn.min() > start
    assert (frame.relation == "public.counter").sum() > 3
    span = replay.Selection(start_lsn=wal["first_lsn"], end_lsn=wal["last_lsn"])
    assert replay.scan(cluster.wal, span)["wal"]["records"] == wal["records"] - 1
    with pytest.raises(ReplayError, match="needs a superuser"):
        replay.capture_server(f"{cluster.dsn} user=reader", tmp_path / "u", wal_seconds=0.1)
