"""The size on disk that the plan predicts, against a real reload."""

import pytest

from tests.jobs.advice.toast.helpers import NOISE, REPEATS, advice_on, fill, page_of

SOME = "(random() * {})::int".format
TAGS = "repeat(prose_of(150), {})".format
# For each layout: its rows, the SQL for its columns, and what follows CREATE TABLE.
LAYOUTS = {
    "out of line": (300, [f"prose_of(6000 + {SOME(20000)})"], ""),
    "near the limit": (1200, [f"prose_of(3000 + {SOME(2000)})"], ""),
    "of one size": (1200, ["prose_of(3300)"], ""),
    "wide": (700, [f"prose_of(200 + {SOME(1500)})" for _ in range(8)], ""),
    "wide, of repeats": (1000, [TAGS(f"2 + {SOME(8)}") for _ in range(10)], ""),
    "wide, of short values": (600, [f"prose_of(100 + {SOME(200)})" for _ in range(25)], ""),
    "unlike": (600, [f"prose_of({SOME(9000)})", TAGS(SOME(20)), f"left({NOISE}, 900)"], ""),
    "two of one size": (600, ["prose_of(1500)", "prose_of(1500)"], ""),
    "jsonb, longer": (400, [f"to_jsonb(prose_of(200 + {SOME(900)}))" for _ in range(8)], ""),
    "jsonb": (300, [f"to_jsonb(prose_of(100 + {SOME(250)}))" for _ in range(16)], ""),
    "rarely large": (6000, ["prose_of(case when n % 100 = 0 then 60000 else n % 700 end)"], ""),
    "roomy": (700, [f"prose_of({SOME(14000)})"], "with (toast_tuple_target=5000, fillfactor=80)"),
}


def real_size(server, table):
    ((total, toast),) = server.sql(
        "select pg_table_size(oid), pg_total_relation_size(reltoastrelid)"
        " from pg_class where oid = %s::regclass",
        table,
    )
    return total - toast, toast


def assert_close(predicted, real):
    """Heap and TOAST each within 10%, or within 3% of the table if one is a small part."""
    assert predicted.total_bytes == pytest.approx(sum(real), rel=0.1)
    parts = (predicted.heap_bytes, predicted.toast_bytes)
    assert parts == pytest.approx(real, rel=0.1, abs=0.03 * sum(real))


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_sizes_match_a_reload_under_each_method(server, layout):
    rows, values, options = LAYOUTS[layout]
    names = [f"c{number}" for number in range(len(values))]
    kind = "jsonb" if layout.startswith("jsonb") else "text"
    tables = {m: f"disk{list(LAYOUTS).index(layout)}_{m}" for m in ("none", "pglz", "lz4")}
    for method, table in tables.items():
        setting = "storage external" if method == "none" else f"compression {method}"
        server.sql(
            f"create table {table} (id int8, {', '.join(f'{n} {kind}' for n in names)}) {options};"
            f"alter table {table} {', '.join(f'alter {n} set {setting}' for n in names)}"
        )
        source = f"n, {', '.join(values)} from generate_series(1, {rows}) n"
        if method != "none":
            source = f"id, {', '.join(f'concat({n})::{kind}' for n in names)} from {tables['none']}"
        server.sql(f"select setseed(0); insert into {table} select {source}")
    for now in ("pglz", "lz4"):
        (table,) = advice_on(server, tables[now]).tables
        assert (table.now.heap_bytes, table.now.toast_bytes) == real_size(server, tables[now])
        for method, predicted in table.by_method.items():
            assert_close(predicted, real_size(server, tables[method]))


@pytest.mark.slow
def test_a_column_that_the_role_may_not_read_keeps_its_room(server):
    server.sql(
        "create table partly (v text, w text); create role peeker login;"
        "grant select (v, ctid, xmin) on partly to peeker;"
        "create table partly_after (v text compression lz4, w text); select setseed(0);"
        "insert into partly select repeat(prose_of(1500), 150), prose_of(19000)"
        " from generate_series(1, 300);"
        "insert into partly_after select concat(v), w from partly"
    )
    (table,) = advice_on(server, "partly", dsn=f"{server.dsn} user=peeker").tables
    assert table.changes == {"v": "lz4"}
    assert table.after.total_bytes == pytest.approx(sum(real_size(server, "partly_after")), rel=0.1)


@pytest.mark.slow
def test_a_column_that_cannot_be_sampled_is_not_taken_to_shrink(server):
    server.sql(
        "create table searched (v text, words tsvector); create role seeker login;"
        "grant select on searched to seeker; select setseed(0);"
        "create table searched_after (v text compression lz4, words tsvector);"
        f"insert into searched select {REPEATS}, array_to_tsvector(array("
        " select md5(n || '.' || k) from generate_series(1, 200) k))"
        " from generate_series(1, 200) n;"
        "insert into searched_after select concat(v), words from searched"
    )
    (table,) = advice_on(server, "searched", dsn=f"{server.dsn} user=seeker").tables
    assert table.changes == {"v": "lz4"}
    assert_close(table.after, real_size(server, "searched_after"))


def test_after_has_only_the_recommended_changes_and_tells_bloat_apart(server):
    server.sql(
        "create table half (v text, w text);"
        "create table half_after (v text compression lz4, w text);"
        "select setseed(0);"
        "insert into half select repeat(prose_of(1500), 150), prose_of(9000)"
        " from generate_series(1, 300);"
        "delete from half where ctid::text < '(2'"
    )
    server.sql("insert into half_after select concat(v), w from half")
    server.sql("create table still (v text compression lz4)")
    fill(server, "still", REPEATS)
    advice = advice_on(server, "half", "still")
    half, still = sorted(advice.tables, key=lambda table: table.table)
    assert half.changes == {"v": "lz4"}
    assert_close(half.after, real_size(server, "half_after"))
    assert half.reloaded.total_bytes < 0.8 * half.now.total_bytes
    assert (still.changes, still.after) == ({}, still.now)
    assert advice.total.after.total_bytes == half.after.total_bytes + still.now.total_bytes
    assert "removing today's bloat would give" in page_of(advice)
