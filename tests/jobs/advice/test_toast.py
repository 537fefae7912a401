import random

import pytest
from psycopg.sql import SQL, Identifier

import replay
from replay.jobs.advice import toast_rules
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.support import TRACE, cli_json

COLUMNS = ("body", "details", "readings", "noise")


@pytest.fixture(scope="module")
def tables(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        script, source = workloads.add_documents(cluster), random.Random(1)
        cluster.sql("alter table documents add noise bytea")
        for method in ("pglz", "lz4", "none"):
            cluster.restart(default_toast_compression=method.replace("none", "pglz"))
            for column in COLUMNS * (method == "none"):
                cluster.sql(f"alter table documents alter {column} set storage external")
            cluster.pgbench("-n", "-t", 400, "-f", script, "--random-seed=1")
            for row in range(1, 60):
                cluster.sql(
                    "insert into documents (noise) values (%s)", source.randbytes(3000 + row)
                )
            # Copying keeps each value as it is stored.
            cluster.sql(
                f'create table "{method}; x" (like documents including storage); insert into '
                f'"{method}; x" table documents; truncate documents'
            )
        cluster.restart(default_toast_compression="pglz")
        yield cluster


def column_advice(cluster, tmp_path, method, **options):
    replay.capture_server(
        cluster.dsn, tmp_path / "t", selection=replay.Selection(relations=f"{method}; x"), **options
    )
    advice = replay.advise(tmp_path / "t")
    return advice, {column["column"]: column for column in advice["columns"]}


def real_size(cluster, method, column):
    query = SQL("select sum(pg_column_size({})) from {}").format(
        Identifier(column), Identifier(f"{method}; x")
    )
    return cluster.value(query)


@pytest.mark.parametrize("written_with", ["pglz", "lz4"])
def test_column_predictions_match_real_tables(tables, tmp_path, written_with):
    _, columns = column_advice(tables, tmp_path, written_with)
    for name in COLUMNS:
        assert columns[name]["stored_bytes"] == real_size(tables, written_with, name)
        assert name == "noise" or columns[name]["current"] == written_with
        predicted = {
            method: row["stored_bytes"] for method, row in columns[name]["by_method"].items()
        }
        assert predicted == pytest.approx(
            {m: real_size(tables, m, name) for m in predicted}, rel=0.02
        )
    assert [name for name in COLUMNS if columns[name]["gains_nothing"]] == ["noise"]


def test_a_sample_is_scaled_with_an_interval(tables, tmp_path):
    _, columns = column_advice(tables, tmp_path, "pglz", budget=600_000)
    for name in COLUMNS[:3]:
        assert columns[name]["sampled_values"] < columns[name]["values"] / 2
        lz4 = columns[name]["by_method"]["lz4"]
        low, high = lz4["stored_bytes_interval"]
        assert 0 < high - low < 0.1 * high
        assert lz4["stored_bytes"] == pytest.approx(real_size(tables, "lz4", name), abs=high - low)


def test_the_sql_runs_as_printed_and_was_not_run(tables, tmp_path):
    advice, _ = column_advice(tables, tmp_path, "pglz")
    storage = """select attstorage from pg_attribute
        where attrelid = '"pglz; x"'::regclass and attname = 'noise'"""
    with tables.connect() as session, session.transaction(force_rollback=True):
        assert session.execute(storage).fetchone() == ("x",)
        for each in advice["recommendations"]:
            session.execute(" ".join(each["sql"]).encode())
        assert session.execute(storage).fetchone() == ("e",)
        odd = 'a"\n\\b; drop'
        assert (
            session.execute(f"select 1 as {toast_rules._quoted(odd)}".encode()).description[0].name
            == odd
        )


def column(current, sizes, reads):
    by_method = {
        method: {"stored_bytes": size << 20, "write_seconds": read * 10, "read_seconds": read}
        for method, size, read in zip(
            ("none", "pglz", "lz4"), (100, *sizes), (0, *reads), strict=True
        )
    }
    names = {
        "relation": "s.t",
        "schema": "s",
        "table": "t",
        "column": "c",
        "parents": [],
        "depends_on_row": False,
        "server_methods": ["pglz", "lz4"],
    }
    return names | {
        "current": current,
        "setting": current,
        "raw_bytes": 100 << 20,
        "by_method": by_method,
    }


@pytest.mark.parametrize(
    ("current", "sizes", "reads", "expected"),
    [
        ("pglz", (30, 33), (3, 1), "lz4"),
        ("pglz", (30, 50), (3, 1), None),  # Much larger.
        ("pglz", (30, 29), (3, 4), None),  # Slower.
        ("pglz", (100, 80), (0, 1), "none"),
        ("pglz", (100, 70), (0, 1), "lz4"),
        ("lz4", (30, 33), (3, 1), None),
        ("lz4", (30, 50), (3, 4), "pglz"),
        ("lz4", (100, 99), (0, 1), "none"),
        ("none", (30, 33), (3, 1), "lz4"),
        ("none", (100, 90), (0, 1), None),
        ("none", (55, 80), (3, 1), "pglz"),
    ],
)
def test_what_is_recommended_for_a_column(current, sizes, reads, expected):
    (advice,) = toast_rules.recommend([column(current, sizes, reads)], 18)
    assert advice.change_to == expected
    assert bool(advice.sql) == bool(expected)


def test_the_default_is_the_method_of_most_bytes():
    unnamed = {"schema": None}
    columns = [column("pglz", (30, 33), (3, 1)) | unnamed] * 2
    columns.append(column("lz4", (30, 33), (3, 1)) | unnamed | {"raw_bytes": 101 << 20})
    (advice,) = toast_rules.recommend(columns, 18)
    assert (advice.subject, advice.change_to) == ("default_toast_compression", "lz4")


def test_a_new_default_for_statistics_lasts_and_spares_other_columns():
    statistics = column("pglz", (30, 33), (3, 1)) | {
        "schema": "pg_catalog",
        "table": "pg_statistic",
    }
    _, advice = toast_rules.recommend([column("pglz", (30, 50), (3, 1)), statistics], 18)
    (partial,) = toast_rules.recommend([statistics], 18, are_all=False)
    assert (partial.decided, partial.sql) == (False, ())
    (reverting,) = toast_rules.recommend([statistics | {"current": "lz4"}], 18)
    assert reverting.change_to == "lz4"
    assert advice.sql[:2] == [
        'ALTER TABLE ONLY "s"."t" ALTER COLUMN "c" SET COMPRESSION pglz;',
        "ALTER SYSTEM SET default_toast_compression = 'lz4';",
    ]


# Text that lz4 stores no larger than pglz, and reads faster.
TEXT = "repeat(prose(12), 30)"
NOISE = "(select string_agg(md5(random()::text || n || k), '') from generate_series(1, 200) k)"


@pytest.fixture(scope="module")
def server(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        yield cluster


def fill(server, table, value=TEXT, rows=60):
    values = f"select {value} from generate_series(1, {rows}) n"
    server.sql(f"select setseed(0); insert into {table} (v) {values}")


def advice_on(server, tmp_path, *tables, **options):
    selection = replay.Selection(relations=tables)
    replay.capture_server(server.dsn, tmp_path / "t", selection=selection, **options)
    return replay.advise(tmp_path / "t")


def stored(server, table, column="v"):
    return server.value(f"select sum(pg_column_size({column})) from {table}")


def test_now_is_what_is_stored_and_not_what_is_set(server, tmp_path):
    server.sql("create table switched (v text); create table both_ (v text)")
    for table in ("switched", "both_"):
        fill(server, table)
        server.sql(f"alter table {table} alter v set compression lz4")
    fill(server, "both_", rows=30)
    advice = advice_on(server, tmp_path, "switched", "both_")
    for column in advice["columns"]:
        assert (column["current"], column["setting"]) == ("pglz", "lz4")
        assert column["stored_bytes"] == stored(server, column["table"])
        assert column["mixed"] == (column["table"] == "both_")
    for each in advice["recommendations"]:
        assert each["change_to"] is None
        assert "stored values have pglz; new ones get lz4" in each["reason"]


def test_values_that_no_method_would_touch_are_not_units(server, tmp_path):
    server.sql(
        "create table roomy (v text) with (toast_tuple_target = 8e3);"
        "create table added as select generate_series(1, 99) n;"
        "alter table added add v text default repeat('abc ', 900),"
        " add j json default to_json(repeat('%', 3000)), add c char(3000) default 'a',"
        " add a int[] default array_fill(1, '{900}')"
    )
    fill(server, "roomy", "repeat('abc ', 900)")
    for table in ("roomy", "added"):
        fill(server, table, rows=5)
    advice = advice_on(server, tmp_path, "roomy", "added")
    assert [column["values"] for column in advice["columns"]] == [5] * 5


def test_a_few_huge_values_are_not_missed_by_a_sample(server, tmp_path):
    server.sql("create table skew (v text); create table skew_lz4 (v text compression lz4)")
    fill(server, "skew", "prose(60)", 600)
    fill(server, "skew", "repeat(prose(300), 100)", 3)  # Repeats that only lz4 reaches.
    server.sql("insert into skew_lz4 select v || '' from skew")
    sampled_by_capture = advice_on(server, tmp_path, "skew", budget=200_000)
    replay.capture_server(server.dsn, tmp_path / "t", selection=replay.Selection(relations="skew"))
    for advice in (sampled_by_capture, replay.advise(tmp_path / "t", sample_bytes=400_000)):
        (column,) = advice["columns"]
        assert column["sampled_values"] < 200
        predicted = column["by_method"]["lz4"]["stored_bytes"]
        assert predicted == pytest.approx(stored(server, "skew_lz4"), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_huge_values_that_store_small_are_not_missed_either(server, tmp_path, seed):
    server.sql(f"create table runs{seed} (v text)")
    fill(server, f"runs{seed}", "repeat(prose(3), 12)", 600)
    fill(server, f"runs{seed}", "repeat('y', 400000)", 10)
    (column,) = advice_on(server, tmp_path, f"runs{seed}", budget=20_000, seed=seed)["columns"]
    raw_bytes = server.value(f"select sum(octet_length(v)) from runs{seed}")
    assert column["by_method"]["none"]["stored_bytes"] == pytest.approx(raw_bytes, rel=0.05)


def test_one_old_compressed_value_does_not_name_a_column(server, tmp_path):
    server.sql("create table raw_since (v text)")
    fill(server, "raw_since", rows=1)
    server.sql("alter table raw_since alter v set storage external")
    fill(server, "raw_since")
    advice = advice_on(server, tmp_path, "raw_since")
    assert advice["columns"][0]["current"] == "none"
    assert advice["recommendations"][0]["reason"].startswith("against none, lz4 stores")


def test_the_interval_covers_what_a_wide_row_does_to_small_values(server, tmp_path):
    methods = ("pglz", "lz4")
    for method in methods:
        server.sql(
            f"create table wide_{method} (v text compression {method}, w text compression {method})"
        )
    server.sql(
        "select setseed(0);"
        "insert into wide_pglz select prose(20 + n % 40), repeat('tag ', n % 700)"
        " from generate_series(1, 700) n;"
        "insert into wide_lz4 select v || '', w || '' from wide_pglz"
    )
    for now, other in (methods, methods[::-1]):
        columns = advice_on(server, tmp_path, f"wide_{now}")["columns"]
        (column,) = (column for column in columns if column["column"] == "w")
        low, high = column["by_method"][other]["stored_bytes_interval"]
        assert column["depends_on_row"]
        assert low <= stored(server, f"wide_{other}", "w") <= high


def test_the_sql_spares_children_and_reaches_new_partitions(server, tmp_path):
    server.sql(
        "create table mother (v text); create table child () inherits (mother);"
        "create table whole (k int default 0, v text) partition by list (k);"
        "create table part0 partition of whole for values in (0)"
    )
    fill(server, "mother", NOISE)
    fill(server, "child")
    fill(server, "whole")
    assert len(advice_on(server, tmp_path, "part0")["recommendations"]) == 1  # Not the parent.
    for each in advice_on(server, tmp_path, "mother", "whole")["recommendations"]:
        server.sql(" ".join(each["sql"]))
    server.sql("create table part1 partition of whole for values in (1)")
    settings = server.sql(
        "select attrelid::regclass::text, attstorage::text || attcompression::text"
        " from pg_attribute where attname = 'v'"
    )
    expected = {"mother": "e", "child": "xl", "part0": "xl", "part1": "xl"}
    assert expected.items() <= dict(settings).items()


def test_every_one_of_many_columns_is_timed(server, tmp_path):
    names = [f"many{n}" for n in range(150)]
    for number, name in enumerate(names):
        server.sql(f"create table {name} (v text)")
        fill(server, name, NOISE, 1 if number % 3 else 40)
    advice_on(server, tmp_path, *names)
    columns = cli_json("advise", tmp_path / "t")["columns"]
    assert len(columns) == len(names)
    assert all(column["by_method"]["lz4"]["write_seconds"] > 0 for column in columns)


def test_a_part_of_a_column_gets_no_advice():
    advice = replay.advise(TRACE, reading=replay.Reading(replay.Selection(kinds="external_datum")))
    assert not any(each["decided"] for each in advice["recommendations"])
