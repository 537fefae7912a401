import contextlib
import hashlib
import os
import signal
import stat
import subprocess
import threading
import time
from collections import Counter

import psutil
import pytest
from psycopg.sql import SQL, Identifier

import replay
from replay.errors import ReplayError
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.support import REPLAY, cli, cli_json, survivors

ODD_SCHEMA, ODD_TABLE, ODD_COLUMN = 'we"ird', "My %s {0}; Table", "n value%"
SCHEMA = r"""
create role reader login;
create schema "we""ird";
create table "we""ird"."My %s {0}; Table" (
    flag bool, gone text, big int8, "n value%" text compression lz4, padded char(3000),
    place bytea, tags text[], amounts numeric[], doc jsonb, words tsvector);
insert into "we""ird"."My %s {0}; Table"
select nullif(n % 2 = 0, n % 3 = 0), prose(n), n, prose(4 * n) || 'é', 'x' || n, readings(9 * n),
       array(select nullif(word(), 'of') from generate_series(1, 20 * n)),
       array(select round(i / 7.0 - 50, i % 70) from generate_series(1, 5 * n) i) || 'NaN'::numeric,
       purchase(n) || '{"é\n": [1e80, -0.00001, 0, 10000, null, {}, [], 1.10, "\u001f\"\\"]}',
       to_tsvector('simple', prose(n)
           || (select string_agg(' number' || i, '') from generate_series(1, 500) i))
  from generate_series(1, 60) n;
alter table "we""ird"."My %s {0}; Table" drop gone, add late text;
create table parent (id int, body text) partition by hash (id);
create table child0 partition of parent for values with (modulus 2, remainder 0);
create table child1 partition of parent for values with (modulus 2, remainder 1);
insert into parent select n, repeat(md5(n::text), 128) from generate_series(1, 3000) n;
delete from parent where id > 2000;
create table noise as
select (select string_agg(sha256((n * 1000 + i)::text::bytea), '')
          from generate_series(1, 99) i) as v
  from generate_series(1, 30) n;
create table secret as select repeat('s', 9000) as v;
grant usage on schema "we""ird" to reader;
grant select on "we""ird"."My %s {0}; Table", parent, child0, child1, noise to reader;
set default_statistics_target = 1000;
analyze;
checkpoint;
"""


@pytest.fixture(scope="module")
def cluster(postgres):
    with temporary_cluster(postgres, workloads.QUIET | {"wal_compression": "on"}) as cluster:
        workloads.add_documents(cluster)
        cluster.sql(SCHEMA)
        yield cluster


def captured(tmp_path, dsn, *relations, **options):
    selection = replay.Selection(relations=relations)
    replay.capture_server(dsn, tmp_path / "trace", selection=selection, **options)
    return replay.read(tmp_path / "trace")


def by_column(trace):
    columns = {}
    for row in trace.to_pandas().itertuples():
        key = (row.method, row.stored_size, hashlib.md5(trace.raw(row.Index)).hexdigest())
        columns.setdefault(row.column, Counter())[key] += 1
    return columns


def server_says(cluster, table, column, digest="md5({0})"):
    query = f"""select coalesce(pg_column_compression({{0}}), 'none'), pg_column_size({{0}}),
        {digest} from {{1}} where
        pg_column_compression({{0}}) is not null or pg_column_size({{0}}) > 2000"""
    return Counter(cluster.sql(SQL(query).format(Identifier(column), Identifier(*table))))


def without_digests(values):
    return Counter(key[:2] for key in values.elements())


def test_a_superuser_gets_the_stored_bytes(cluster, tmp_path):
    trace = captured(tmp_path, cluster.dsn, ODD_TABLE)
    frame, columns = trace.to_pandas(), by_column(trace)
    assert not frame.rebuilt.any()
    assert set(frame.kind) == {"inline_datum", "external_datum"}
    assert set(frame.relation) == {'"we""ird"."My %s {0}; Table"'}
    assert set(columns) == {ODD_COLUMN, "padded", "place", "tags", "amounts", "doc", "words"}
    for name, values in columns.items():
        exact = name in (ODD_COLUMN, "place")
        expected = server_says(cluster, (ODD_SCHEMA, ODD_TABLE), name, "md5({0})" if exact else "0")
        compressed = Counter(
            {key: n for key, n in values.items() if key[0] != "none" or key[1] > 2000}
        )
        assert (
            compressed == expected
            if exact
            else without_digests(compressed) == without_digests(expected)
        )
    assert stat.S_IMODE((tmp_path / "trace").stat().st_mode) == 0o600


def test_an_ordinary_role_rebuilds_the_same_bytes(cluster, tmp_path):
    stored = captured(tmp_path, cluster.dsn, ODD_TABLE, "noise")
    rebuilt = captured(tmp_path, f"{cluster.dsn} user=reader", ODD_TABLE, "noise")

    def streams(trace):
        rows = trace.to_pandas().itertuples()
        return Counter(
            (r.column, r.kind, trace.stored(r.Index)) for r in rows if r.column != "words"
        )

    assert streams(rebuilt) == streams(stored)
    assert rebuilt.to_pandas().rebuilt.all()
    assert "words" not in by_column(rebuilt)
    assert ".words (60)" in rebuilt.summary.notes[-1]


def test_the_whole_database_includes_catalogs_and_names_what_is_forbidden(cluster, tmp_path):
    frame = captured(tmp_path, cluster.dsn).to_pandas()
    statistics = frame[
        (frame.relation == "pg_catalog.pg_statistic") & (frame.column == "stavalues1")
    ]
    expected = server_says(cluster, ("pg_statistic",), "stavalues1", "0")
    assert Counter(zip(statistics.method, statistics.stored_size, strict=True)) == without_digests(
        expected
    )
    notes = " ".join(captured(tmp_path, f"{cluster.dsn} user=reader").summary.notes)
    assert "public.secret" in notes


def test_partitions_and_inline_values_but_no_dead_rows(cluster, tmp_path):
    trace = captured(tmp_path, cluster.dsn, "PARENT")
    assert by_column(trace)["body"] == server_says(cluster, ("parent",), "body")
    assert set(trace.to_pandas().kind) == {"inline_datum"}


def test_a_sample_keeps_the_totals(cluster, tmp_path):
    trace = captured(tmp_path, cluster.dsn, "parent", budget=20_000)
    assert 18_000 < trace.to_pandas().stored_size.sum() <= 20_000
    datums = replay.scan(trace)["datums"]
    assert datums["count"] == 2000
    assert datums["by_method"]["pglz"]["stored_bytes"] == cluster.value(
        "select sum(pg_column_size(body)) from parent"
    )
    assert by_column(captured(tmp_path, cluster.dsn, "parent", budget=20_000)) == by_column(trace)


def test_nothing_is_written_even_for_rows_that_are_not_on_disk_yet(cluster, tmp_path):
    cluster.sql("create table fresh as select prose(60) as body from generate_series(1, 20)")
    state = (
        "select txid_current_snapshot()::text, (select checkpoint_lsn from pg_control_checkpoint())"
    )
    before = cluster.sql(state)
    assert by_column(captured(tmp_path, cluster.dsn, "fresh"))["body"] == server_says(
        cluster, ("fresh",), "body"
    )
    assert cluster.sql(state) == before


def test_pageinspect_is_used_where_it_is_installed(cluster, tmp_path):
    cluster.sql("create extension pageinspect; create table unflushed as select prose(60) v")
    try:
        assert captured(tmp_path, cluster.dsn, "unflushed").to_pandas().rebuilt.tolist() == [False]
    finally:
        cluster.sql("drop extension pageinspect")


@contextlib.contextmanager
def writing(cluster, *statements):
    done = threading.Event()

    def write():
        with cluster.connect() as session:
            while not done.is_set():
                for statement in statements:
                    session.execute(statement)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


@pytest.mark.parametrize("user", ["postgres", "reader"])
def test_concurrent_writers(cluster, tmp_path, user):
    fill = "repeat(md5(random()::text), 100 + id * 50)"
    cluster.sql(
        f"drop table if exists busy; create table busy as select id, {fill} v from "
        "generate_series(1, 300) id; grant select on busy to reader"
    )
    with writing(
        cluster, f"update busy set v = {fill} where random() < 0.2", "vacuum busy", "checkpoint"
    ):
        for _ in range(4):
            trace = captured(tmp_path, f"{cluster.dsn} user={user}", "busy")
            values = [trace.raw(index) for index in range(len(trace))]
            assert sorted(len(v) // 32 for v in values) == [100 + 50 * n for n in range(1, 301)]
            assert all(v == v[:32] * (len(v) // 32) for v in values)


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


def test_a_lost_connection_leaves_the_earlier_trace(cluster, tmp_path):
    def cut(activity, done):
        if activity == "reading values":
            cluster.sql(
                "select pg_terminate_backend(pid, 5000) from pg_stat_activity where "
                "application_name = 'replay'"
            )

    (tmp_path / "trace").write_bytes(b"earlier")
    with pytest.raises(ReplayError, match="PostgreSQL: "):
        replay.capture_server(cluster.dsn, tmp_path / "trace", progress=cut)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("trace", b"earlier")
    ]


def test_no_password_is_shown(cluster, tmp_path):
    good = cli(
        "capture",
        "--dsn",
        f"{cluster.dsn} password=hunter2",
        "--table",
        "noise",
        "--json",
        "-o",
        tmp_path / "t",
    )
    bad = cli(
        "capture", "--dsn", "host=/nowhere password=a hunter2", "-o", tmp_path / "u", status=2
    )
    assert "hunter2" not in good.stdout + bad.stderr
    assert b"hunter2" not in (tmp_path / "t").read_bytes()


def test_unknown_names_are_refused(cluster, tmp_path):
    for option in ("--table", "--column"):
        assert (
            "nothing_so"
            in cli(
                "capture",
                "--dsn",
                cluster.dsn,
                option,
                "nothing_so",
                "-o",
                tmp_path / "t",
                status=2,
            ).stderr
        )


def test_pgbench_capture(postgres, tmp_path):
    options = [
        "--pg",
        postgres.bindir,
        "--scale",
        1,
        "--transactions",
        400,
        "--wal-compression",
        "lz4",
    ]
    decoy = os.environ | {"PGHOST": "/nowhere", "PGPORT": "1", "PGOPTIONS": "-c no_such=1"}
    result = cli_json(
        "capture",
        "--pgbench",
        *options,
        "--keep-wal",
        tmp_path / "wal",
        "-o",
        tmp_path / "t",
        env=decoy,
    )
    assert result["wal"]["by_method"] == replay.scan(tmp_path / "wal")["wal"]["by_method"]
    assert result["wal"]["by_method"]["lz4"]["images"] > 300
    assert set(replay.read(tmp_path / "t").to_pandas().column.dropna()) == {
        "body",
        "details",
        "readings",
    }


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_capture_leaves_nothing(tmp_path, ending):
    command = [
        *REPLAY,
        "capture",
        "--pgbench",
        "--scale",
        "1",
        "--transactions",
        "9999999",
        "-o",
        tmp_path / "t",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        folder = None
        while not folder:
            assert process.poll() is None
            time.sleep(0.2)
            with contextlib.suppress(psutil.Error):  # Earlier steps come and go.
                family = psutil.Process(process.pid).children(recursive=True)
                folder = next((m.environ()["PGHOST"] for m in family if "-t" in m.cmdline()), None)
        process.send_signal(ending)
        assert process.wait(30) == 130
    assert not survivors(family)
    assert not os.path.exists(folder)
    assert not list(tmp_path.iterdir())
