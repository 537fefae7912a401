"""What is captured is what the server stores."""

import hashlib
import stat
from collections import Counter

import pytest
from psycopg.sql import SQL, Identifier

import replay
from replay.errors import ReplayError
from tests.servers import captured, writing
from tests.support import cli

ODD_SCHEMA, ODD_TABLE, ODD_COLUMN = 'we"ird', "My %s {0}; Table", "n value%"
SCHEMA = r"""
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
revoke select on secret from reader;
set default_statistics_target = 1000;
analyze "we""ird"."My %s {0}; Table", parent;
checkpoint;
"""


@pytest.fixture(scope="module", autouse=True)
def tables(cluster):
    cluster.sql(SCHEMA)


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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("user", ["postgres", "reader"])
def test_concurrent_writers(cluster, tmp_path, user):
    fill = "repeat(md5(random()::text), 100 + id * 50)"
    cluster.sql(
        f"drop table if exists busy; create table busy as select id, {fill} v from "
        "generate_series(1, 300) id"
    )
    with writing(
        cluster, f"update busy set v = {fill} where random() < 0.2", "vacuum busy", "checkpoint"
    ):
        for _ in range(4):
            trace = captured(tmp_path, f"{cluster.dsn} user={user}", "busy")
            values = [trace.raw(index) for index in range(len(trace))]
            assert sorted(len(v) // 32 for v in values) == [100 + 50 * n for n in range(1, 301)]
            assert all(v == v[:32] * (len(v) // 32) for v in values)


@pytest.mark.parametrize("field", ["relations", "columns"])
def test_unknown_names_are_refused(cluster, tmp_path, field):
    selection = replay.Selection(**{field: "nothing_so"})
    with pytest.raises(ReplayError, match="nothing_so"):
        replay.capture_server(cluster.dsn, tmp_path / "trace", selection=selection)


def test_arrays_of_common_types_are_rebuilt_exactly(cluster, tmp_path):
    elements = ["i % 2 = 0", "i::int2 % 9", "nullif(i % 7, 0)", "i % 5 / 3.0::float8"]
    elements += ["date '2001-02-03' + i % 9", "md5((i % 3)::text)::uuid", "(i % 4)::text::name"]
    elements += ["jsonb_build_array(i % 3, 'é')", "repeat('x', i % 5)::bytea"]
    arrays = [f"array_agg({each}) as a{number}" for number, each in enumerate(elements)]
    cluster.sql(f"create table lists as select {', '.join(arrays)} from generate_series(1, 4001) i")
    cluster.sql("checkpoint")
    stored = by_column(captured(tmp_path, cluster.dsn, "lists"))
    assert len(stored) == len(elements)
    assert by_column(captured(tmp_path, f"{cluster.dsn} user=reader", "lists")) == stored


def test_a_default_that_old_rows_do_not_store_is_no_value(cluster, any_role, tmp_path):
    cluster.sql(
        """drop table if exists grown; create table grown as select generate_series(1, 9) id;
        alter table grown add body text default repeat('d', 5001);
        insert into grown values (10, repeat('e', 7000))"""
    )
    assert captured(tmp_path, any_role, "grown").to_pandas().raw_size.tolist() == [7000]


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


@pytest.mark.slow
def test_a_password_is_in_no_output(cluster, tmp_path):
    dsn = f"{cluster.dsn} password=hunter2"
    done = cli("capture", "--dsn", dsn, "--table", "noise", "--json", "-o", tmp_path / "trace")
    assert "hunter2" not in done.stdout
    assert b"hunter2" not in (tmp_path / "trace").read_bytes()
    for mistyped in (
        "user= password=hunter2",
        "dbname=bob:hunter2@x",
        "options=-cpassword=hunter2",
    ):
        with pytest.raises(ReplayError) as raised:
            captured(tmp_path, f"{cluster.dsn} {mistyped}")
        assert "hunter2" not in str(raised.value)
