"""Following the advice on a real server does no harm."""

import contextlib
import shutil

import psycopg
import pytest

import replay
from replay.jobs.advice import statements
from tests.jobs.advice.toast.helpers import (
    NOISE,
    PROSE,
    REPEATS,
    advice_on,
    fill,
    fixed_timer,
    follow,
    only_recommendation,
    page_of,
)
from tests.support import ROOT


def settings(server, *tables):
    query = (
        "select attstorage::text || attcompression::text from pg_attribute"
        " where attrelid = %s::regclass and attname = 'v'"
    )
    return [server.value(query, table) for table in tables]


def test_the_sql_runs_as_printed_and_was_not_run(server):
    name = statements.quoted('odd "\n\\; drop %s')
    server.sql(f"create table {name} (v bytea)")
    fill(server, name, f"decode({NOISE}, 'hex')")
    table = server.value("select oid::regclass::text from pg_class where relname ~ '^odd '")
    advice = advice_on(server, table)
    assert settings(server, table) == ["x"]
    follow(server, advice)
    assert settings(server, table) == ["e"]
    assert "to STORAGE EXTERNAL." in page_of(advice)


@pytest.mark.parametrize(
    ("table", "index", "is_safe"),
    [
        ("keyed", "(v)", False),
        ("covered", "(id) include (v)", False),
        ("coalesced", "(coalesce(v, ''))", False),
        ("hashed", "using hash (v)", True),
        ("digested", "(md5(v))", True),
    ],
)
def test_a_column_that_an_index_holds_keeps_its_method(server, table, index, is_safe):
    server.sql(f"create table {table} (id int, v text); create index on {table} {index}")
    fill(server, table, "repeat(prose_of(300), 12)")
    advice = only_recommendation(server, table)
    assert advice.change_to == ("lz4" if is_safe else None)
    assert is_safe or f"The index {table}_" in advice.reason.replace("public.", "")


def test_inserts_still_fit_the_index_after_the_advice(server):
    server.sql("create table urls (v text); create index on urls (v)")
    fill(server, "urls", "repeat(prose_of(900), 30)")
    fill(server, "urls", "prose_of(5000)", 3)  # Only pglz makes these fit.
    advice = advice_on(server, "urls")
    assert "SET COMPRESSION pglz keeps it as it is" in page_of(advice)
    follow(server, advice)
    server.sql("insert into urls select concat(v) from urls")
    server.sql("alter table urls alter v set compression lz4")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        server.sql("insert into urls select concat(v) from urls")


# For each: the type of the column, what holds its values, and what then stores them again.
OTHER_HOLDERS = {
    "gin": ("text[]", "create index on held using gin (v)", "reindex table held"),
    "view": (
        "text",
        'create view between_them as select 1 n, v "a b" from held;'
        'create materialized view copy_of_held as select "a b" w from between_them;'
        "create index on copy_of_held (w)",
        "refresh materialized view copy_of_held",
    ),
}


@pytest.mark.parametrize("holder", OTHER_HOLDERS)
def test_values_that_reach_an_index_in_another_way_keep_their_method(server, holder):
    kind, index, store_again = OTHER_HOLDERS[holder]
    server.sql(
        "drop table if exists held cascade;"
        f"create table held (k int, v {kind}) partition by list (k);"
        f"create table held0 partition of held default; {index}"
    )
    wrapped = "array[{}]" if holder == "gin" else "{}"
    fill(server, "held", wrapped.format(REPEATS))
    fill(server, "held", wrapped.format("prose_of(5000)"), 3)  # Only pglz makes these fit.
    server.sql(store_again)
    advice = only_recommendation(server, "held")
    assert (advice.change_to, advice.reason[:9]) == (None, "The index")
    server.sql("alter table held0 alter v set compression lz4")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        server.sql(f"update held set v = v::text::{kind} || '{{}}'; {store_again}")


def test_no_smaller_table_is_promised_where_nothing_can_be_rewritten(server):
    server.sql(
        "create table stamped (v text); create trigger stamp before update on stamped"
        " for each row execute function suppress_redundant_updates_trigger()"
    )
    fill(server, "stamped", "repeat(prose_of(1500), 150)")
    advice = advice_on(server, "stamped")
    (table,) = advice.tables
    assert table.by_method["lz4"].total_bytes < 0.9 * table.now.total_bytes
    assert table.after == table.now
    assert "Set public.stamped.v to lz4, for new values." in page_of(advice)
    follow(server, advice)
    again = page_of(advice_on(server, "stamped"))
    assert "No setting needs to change, but the old values of public.stamped.v cannot be" in again
    assert "fires the trigger stamp" in again
    assert "Rewrite" not in again


def test_a_trace_that_does_not_know_the_indexes_settles_no_column(server, tmp_path):
    server.sql("create table unknown_indexes (v text)")
    fill(server, "unknown_indexes")
    selection = replay.Selection(relations="unknown_indexes")
    replay.capture_server(server.dsn, tmp_path / "t", selection=selection)
    trace = replay.read(tmp_path / "t")
    trace.summary.tables, trace.summary.server = [], None
    (advice,) = replay.advise(trace, timer=fixed_timer).recommendations
    assert (advice.change_to, advice.decided) == (None, False)
    old = replay.advise(ROOT / "tests" / "data" / "format-1.trace", timer=fixed_timer)
    assert [column.column for column in old.columns] == ["details", "readings", "body"]


@pytest.mark.parametrize("value", [REPEATS, "purchase(60)::text"])
def test_a_migration_is_advised_until_it_is_done(server, value):
    server.sql("drop table if exists moving; create table moving (id serial, v text)")
    fill(server, "moving", value, 50)
    follow(server, advice_on(server, "moving"))
    for rewritten, left in ((0, "100%"), (20, "60%"), (40, "20%")):
        server.sql(f"update moving set v = concat(v) where id <= {rewritten}")
        advice = only_recommendation(server, "moving")
        assert (advice.change_to, advice.sql) == ("lz4", [])
        assert f"{left} of the bytes are still stored with pglz" in advice.reason
    server.sql("update moving set v = concat(v)")
    assert "No change is worth making." in page_of(advice_on(server, "moving"))


@pytest.mark.parametrize(("shrinking", "change"), [(3, None), (60, "lz4")])
def test_uncompressed_values_are_rewritten_only_if_that_pays_for_all(server, shrinking, change):
    server.sql(
        "drop table if exists files; create table files (v bytea compression lz4);"
        "alter table files alter v set storage external"
    )
    fill(server, "files", f"{REPEATS}::bytea", shrinking)
    server.sql("alter table files alter v set storage extended")
    fill(server, "files", f"decode({NOISE}, 'hex')", 800)
    fill(server, "files", f"{REPEATS}::bytea", 20)
    assert only_recommendation(server, "files").change_to == change


def test_old_values_are_not_rewritten_to_grow_by_half(server):
    server.sql("create table sensors (v bytea)")
    fill(server, "sensors", "readings(500)")
    server.sql("alter table sensors alter v set compression lz4")
    advice = only_recommendation(server, "sensors")
    assert advice.change_to is None
    assert "The stored values have pglz, and rewriting them is not advised." in advice.reason


def test_storage_main_stays(server):
    for table, value in (("main_noise", f"left({NOISE}, 3000)"), ("main_text", REPEATS)):
        server.sql(f"create table {table} (v text); alter table {table} alter v set storage main")
        fill(server, table, value)
    advice = advice_on(server, "main_noise", "main_text")
    follow(server, advice)
    assert settings(server, "main_noise", "main_text") == ["m", "ml"]
    assert ["STORAGE MAIN" in each.reason for each in advice.recommendations] == [True, True]


def test_a_materialized_view_follows_its_table(server):
    server.sql("create table viewed (v text)")
    fill(server, "viewed")
    server.sql("create materialized view copied as table viewed")
    advice = only_recommendation(server, "copied")
    assert (advice.change_to, advice.sql) == (None, ())
    assert "Change those tables, and then refresh the view." in advice.reason


def test_the_sql_spares_children_and_reaches_empty_and_new_partitions(server):
    server.sql(
        "create table mother (v text); create table child () inherits (mother);"
        "create table whole (k int default 0, v text) partition by list (k);"
        "create table part0 partition of whole for values in (0);"
        "create table part1 partition of whole for values in (1)"
    )
    fill(server, "mother", NOISE)
    fill(server, "child")
    fill(server, "whole")
    assert len(only_recommendation(server, "part0").sql) == 1  # Not the parent.
    follow(server, advice_on(server, "mother", "whole"))
    server.sql("create table part2 partition of whole for values in (2)")
    assert settings(server, "mother", "child") == ["e", "xl"]
    assert settings(server, "part0", "part1", "part2") == ["xl", "xl", "xl"]


def test_files_alone_never_change_the_default(server, tmp_path):
    server.sql("create table filed (v text)")
    fill(server, "filed")
    server.sql("checkpoint")
    shutil.copy(server.data / server.value("select pg_relation_filepath('filed')"), tmp_path)
    (advice,) = replay.advise(tmp_path, timer=fixed_timer).recommendations
    assert (advice.subject, advice.decided, advice.sql) == ("default_toast_compression", False, ())


@contextlib.contextmanager
def new_database(server, name):
    server.sql(f"create database {name}")
    dsn = f"{server.dsn} dbname={name}"
    with psycopg.connect(dsn, autocommit=True) as session:
        yield dsn, session


def test_an_empty_database_gets_no_advice_and_no_word_of_its_catalogs(server):
    with new_database(server, "empty") as (dsn, session):
        session.execute("analyze; checkpoint")
    advice = replay.advise(dsn=dsn, timer=fixed_timer)
    assert (advice.recommendations, advice.tables, advice.columns) == ([], [], [])
    assert "No change is worth making." in page_of(advice)
    assert "pg_" not in page_of(advice)


def test_what_could_not_be_read_is_left_open(server):
    server.sql("create role visitor login")
    with new_database(server, "closed") as (dsn, session):
        session.execute(
            "create table secret as select repeat('a', 9000) v;"
            "create table guarded as table secret;"
            "alter table guarded enable row level security;"
            "create table words as select array_to_tsvector(array("
            " select repeat('a', 99) || k from generate_series(1, 99) k)) v;"
            "grant select on guarded, words to visitor"
        )
    page = page_of(replay.advise(dsn=f"{dsn} user=visitor", timer=fixed_timer))
    assert page.startswith(
        "This input cannot settle public.guarded, public.secret and public.words.v."
    )


@pytest.mark.slow
def test_large_statistics_change_the_default_of_their_database_only(server):
    prose = server.value(f"select {PROSE}")
    with new_database(server, "planned") as (dsn, session):
        session.execute(
            "create table pages as select 'https://example.org/catalog/items/' || md5(n::text)"
            " || '?view=full&lang=en' url from generate_series(1, 9000) n;"
            "alter table pages alter url set statistics 3000; analyze pages;"
            "create table notes (v text); create index lowered on notes (lower(left(v, 3000)))"
        )
        session.execute("insert into notes select %s from generate_series(1, 20)", [prose])
        *_, blocked = replay.advise(dsn=dsn, timer=fixed_timer).recommendations
        assert (blocked.subject, blocked.change_to) == ("planner statistics", None)
        session.execute("drop index lowered")
        for each in replay.advise(dsn=dsn, timer=fixed_timer).recommendations:
            for statement in each.sql:
                session.execute(statement)
    with psycopg.connect(dsn, autocommit=True) as session:
        session.execute("truncate notes")
        session.execute("insert into notes values (%s)", [prose])
        methods = session.execute(
            "select (select pg_column_compression(v) from notes), pg_column_compression(stavalues1)"
            " from pg_statistic where starelid = 'pages'::regclass"
        )
        assert methods.fetchall() == [("pglz", "lz4")]
    assert server.value("show default_toast_compression") == "pglz"
    assert not any(each.change_to for each in replay.advise(dsn=dsn).recommendations)
