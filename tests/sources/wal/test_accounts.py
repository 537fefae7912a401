"""Where the WAL comes from."""

import re
from collections import Counter
from datetime import UTC, datetime

import pytest

import replay
from replay.model.units import format_lsn
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.report import text
from replay.report.views import scan as view
from tests.sources.wal_helpers import pg_waldump
from tests.support import PAGE, SEGMENT, cli_json

SCHEMA = """
create table events (id int, tags int[], body text) partition by range (id);
create table early partition of events for values from (0) to (100);
create table late partition of events for values from (100) to (999) partition by hash (id);
create table "Late 0" partition of late for values with (modulus 1, remainder 0);
create index on events using gin (tags);
create table base (n int);
create table heir () inherits (base);
create role reader login;
do $$ begin for n in 1..600 loop execute format('create table t%s (n int)', n); end loop; end $$"""
LOAD = """
checkpoint;
insert into events
select n, array(select generate_series(n, n + 40)),
       (select string_agg(repeat(md5((n * k)::text), 3), '') from generate_series(1, 200) k)
  from generate_series(1, 150) n;
checkpoint;
update events set tags = tags || 7 where id % 9 = 0;
insert into heir values (1);
do $$ begin for n in 1..600 loop
    execute format('insert into t%s values (1)', n);
end loop; end $$"""


@pytest.fixture(scope="module")
def server(postgres):
    with temporary_cluster(
        postgres, workloads.QUIET | {"wal_compression": "on"}, segment_mib=1
    ) as cluster:
        cluster.sql(SCHEMA)
        with workloads.written_wal(cluster) as wal:
            cluster.sql(LOAD)
            cluster.restart()
        yield cluster, wal.segments


def rows_by(key, rows, *fields):
    return {row[key]: tuple(row[field] for field in fields) for row in rows}


def test_resource_managers_agree_with_pg_waldump(postgres, server):
    _, files = server
    printed = pg_waldump(postgres, "--stats", files[0], files[-1])
    share = r" \( *[\d.]+\) +"
    rows = re.findall(rf"^(\w+) +([1-9]\d*){share}\d+{share}(\d+){share}(\d+)", printed, re.M)
    by_rmgr = replay.scan(files, datums=False)["wal"]["by_rmgr"]
    expected = {name: tuple(map(int, numbers)) for name, *numbers in rows}
    assert rows_by("rmgr", by_rmgr, "records", "image_bytes", "bytes") == expected
    assert "Gin" in expected


def test_an_image_counts_for_its_own_block_and_the_rest_for_the_first(postgres, server):
    _, files = server
    total, images = Counter(), Counter()
    for record in pg_waldump(postgres, "-b", files[0], files[-1]).split("rmgr: ")[1:]:
        blocks = re.findall(r"blkref #\d+: rel (\S+)(.*)", record)
        total[blocks[0][0] if blocks else None] += int(re.search(r"tot\): +(\d+)/", record)[1])
        for relation, details in blocks:
            if "FPW" in details:
                size = PAGE - sum(map(int, re.findall(r"(?:length|saved): (\d+)", details)))
                total[relation] += size
                images[relation] += size
    wal = replay.scan(files, datums=False)["wal"]
    expected = {relation: (size, images[relation], None) for relation, size in total.items()}
    assert rows_by("relation", wal["by_relation"], "bytes", "image_bytes", "table") == expected
    assert [row["bytes"] for row in wal["by_relation"]] == sorted(total.values(), reverse=True)
    assert total.total() == wal["record_bytes"]
    assert len(total) > 600  # The table of relations has had to grow.


def test_checkpoints_agree_with_the_server(postgres, server):
    cluster, files = server
    printed = pg_waldump(postgres, "-r", "XLOG", files[0], files[-1])
    listed = re.findall(r"lsn: (\S+), .*CHECKPOINT_(ONLINE|SHUTDOWN) redo \w+/(\w+);", printed)
    checkpoints = replay.read(files, datums=False).summary.wal.checkpoints
    assert [(format_lsn(each.lsn), each.shutdown, each.redo_lsn) for each in checkpoints] == [
        (lsn, kind == "SHUTDOWN", int(redo, 16)) for lsn, kind, redo in listed
    ]
    last = checkpoints[-1]
    assert (last.shutdown, last.full_page_writes) == (True, True)
    at = cluster.value("select checkpoint_time from pg_control_checkpoint()")
    assert datetime.fromtimestamp(last.time, UTC) == at


def test_indexes_toast_tables_and_partitions_roll_up_for_any_role(server):
    cluster, files = server
    scan = replay.scan(files, datums=False, dsn=f"{cluster.dsn} user=reader")
    tables = {row["relation"]: row["table"] for row in scan["wal"]["by_relation"]}
    toast = cluster.value(
        "select reltoastrelid::regclass::text from pg_class where relname = 'early'"
    )
    family = {name for name, table in tables.items() if table == "public.events"}
    assert family > {
        "public.early",
        'public."Late 0"',
        'public."Late 0_tags_idx"',
        toast,
        f"{toast}_index",
    }
    assert (tables["public.heir"], tables[None]) == ("public.heir", None)
    size = sum(row["bytes"] for row in scan["wal"]["by_relation"] if row["relation"] in family)
    assert rows_by("table", scan["wal"]["by_table"][:1], "bytes") == {"public.events": (size,)}
    assert "the table public.events wrote" in text.terminal(view.document(scan))


def test_a_trace_keeps_accounts_names_and_parents(server, tmp_path):
    cluster, files = server
    replay.capture_files(files, tmp_path / "named", dsn=cluster.dsn)
    replay.capture_files(files, tmp_path / "unnamed")
    expected = replay.scan(files, dsn=cluster.dsn)["wal"]
    assert replay.scan(tmp_path / "named")["wal"] == expected
    assert replay.scan(tmp_path / "unnamed", dsn=cluster.dsn)["wal"] == expected
    number = cluster.value(
        "select pg_relation_filenode(reltoastrelid) from pg_class where relname = 'early'"
    )
    for table, values in (
        ("events", 150),
        ("public.late", 51),
        ("EARLY", 99),
        (number, 99),
        ("base", 0),
    ):
        only = replay.Selection(relations=table)
        scan = replay.scan(tmp_path / "named", only)
        assert (scan["datums"]["count"], scan["notes"]) == (values, [])
        assert scan["wal"] == replay.scan(files, only, dsn=cluster.dsn)["wal"]
    assert [row["relation"] for row in scan["wal"]["by_relation"]] == ["public.heir"]


def test_the_server_of_another_cluster_gives_no_names(server):
    scan = replay.scan(SEGMENT, dsn=server[0].dsn)
    assert scan["wal"] == replay.scan(SEGMENT)["wal"]
    assert "another cluster" in scan["notes"][0]


@pytest.mark.slow
def test_the_command_line_takes_a_dsn(server):
    cluster, files = server
    wal = cli_json("scan", *files, "--dsn", cluster.dsn, "--table", "events")["wal"]
    assert {row["table"] for row in wal["by_relation"]} == {"public.events"}


def test_two_inputs_add_up(few, tmp_path):
    replay.capture_files(few[0], tmp_path / "first")
    both = replay.read([tmp_path / "first", *few[1:]], datums=False).summary.wal
    assert sum(account.bytes for account in both.by_relation.values()) == both.record_bytes
    assert sum(account.records for account in both.by_rmgr.values()) == both.records
