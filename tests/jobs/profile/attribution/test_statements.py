"""Whose work it is, however a statement reaches the server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psycopg
import pytest

from replay.jobs.profile.live import profiling_server

pytestmark = pytest.mark.slow

SCHEMA = """
create table nested as select * from four;
create table parallel as select four.* from four, generate_series(1, 20);
alter table parallel set (parallel_workers = 2);
create function through() returns int language plpgsql as $$
begin
    for n in 1..10 loop perform body->'k1' from nested; end loop;
    return 0;
end $$;
create role visitor login;
create table copied (body jsonb);
"""
HEAVY = "select count(body->(g::text)) from four, generate_series(1, {}) g where {}"


@pytest.fixture(scope="module")
def profile(server):
    server.sql(SCHEMA)
    with server.connect() as session, server.connect() as earlier:
        session.execute("prepare kept(int) as select count(body->'k1') from once where id > $1")
        session.execute("select body->'hidden key' from once where id <> %s", [0], prepare=True)
        session.execute("select pg_stat_statements_reset()")
        # It has begun before the profile, and then waits for us.
        session.execute("select pg_advisory_lock(1)")
        waiting = HEAVY.format(40, "(select pg_advisory_xact_lock(1)::text) <> 'x'")
        thread = threading.Thread(target=earlier.execute, args=[waiting])
        thread.start()
        while not server.value("select count(*) from pg_locks where not granted"):
            time.sleep(0.01)
        with profiling_server(server.dsn, seconds=1) as profiling:
            session.execute("select pg_advisory_unlock(1)")
            thread.join()
            session.execute("set parallel_setup_cost = 0; set parallel_leader_participation = off")
            session.execute("select count(body->'k2') from parallel")
            session.execute("select through()")
            session.execute(f"{HEAVY.format(10, 'id > 0')}; {HEAVY.format(10, 'id < 99')}")
            for number in range(10):
                session.execute(f"execute kept({-number})")
                session.execute(
                    "select body->'hidden key' from once where id <> %s", [0], prepare=True
                )
                server.sql("select count(body->'k3') /* hidden note */ from once where 1 = 1")
            session.execute("do $$ begin perform body->'hidden word' from parallel; end $$")
            session.execute("insert into copied select body || '{}' from four")
    return profiling.result


def row_of(profile, words):
    (row,) = [row for row in profile.by_query if words in (row.query or "")]
    return row


@pytest.mark.parametrize(
    "words",
    [
        "pg_advisory_xact_lock",  # It began before the profile.
        "from parallel",
        "select through()",
        "g where id >",  # Two statements in one message.
        "g where id <",
        "prepare kept",
        "from once where id <>",
        "from once where $",  # A new connection each time.
        "do ...",
    ],
)
def test_each_statement_gets_its_own_decompression(profile, words):
    row = row_of(profile, words)
    assert row.decompression_share > 0.1 * row.cpu_share > 0


def test_no_decompression_is_left_without_a_query(profile):
    owned = sum(row.decompression_share for row in profile.by_query)
    assert owned == pytest.approx(profile.decompression.share, abs=0.005)
    assert "parallel worker" in [row.process for row in profile.by_process]


def test_compression_belongs_to_the_writer(profile):
    assert row_of(profile, "insert into").compression_share == profile.compression.share > 0


def test_no_literal_reaches_the_result(server, profile):
    stored = [text for (text,) in server.sql("select query from pg_stat_statements")]
    for literal in ("hidden key", "hidden note", "hidden word"):
        assert any(literal in text for text in stored)
    assert b"hidden" not in msgspec.json.encode(profile)


def test_an_ordinary_role_gets_ids_and_tables(server, profile):
    dsn = psycopg.conninfo.make_conninfo(server.dsn, user="visitor")
    with profiling_server(dsn, seconds=1) as profiling:
        server.sql(HEAVY.format(20, "id <> 0"))
    result = profiling.result
    assert (result.by_query[0].query, result.by_table[0].table) == (None, "public.four")
    assert any("pg_read_all_stats" in note for note in result.notes)


def test_statements_that_fail_or_outlast_the_profile_are_named(server):
    endless = "select count(*) from (select generate_series(1, 1e12)) _"
    with server.connect() as session, server.connect() as other, ThreadPoolExecutor() as threads:
        ids = [
            session.execute(f"explain (verbose, format json) {query}").fetchone()[0][0]
            for query in (endless, f"{endless} limit 1", f"{endless} offset 0")
        ]
        with profiling_server(server.dsn, seconds=1) as profiling:
            session.execute("set statement_timeout = 200")
            with pytest.raises(psycopg.errors.QueryCanceled):
                session.execute(endless)
            session.execute("reset statement_timeout")
            threads.submit(session.execute, f"{endless} limit 1")
            threads.submit(other.execute, f"select 1; {endless} offset 0")
            time.sleep(0.3)
        session.cancel()
        other.cancel()
    busy = {row.query_id for row in profiling.result.by_query if row.cpu_share > 0.1}
    assert busy == {plan["Query Identifier"] for plan in ids}


def test_without_query_ids_the_setting_is_named(server):
    dsn = psycopg.conninfo.make_conninfo(server.dsn, options="-c compute_query_id=off")
    with psycopg.connect(dsn) as session, profiling_server(dsn, seconds=1) as profiling:
        session.execute(HEAVY.format(20, "id <> 0"))
    result = profiling.result
    assert (result.by_query, result.by_table[0].table) == ([], "public.four")
    assert any("Set compute_query_id = on" in note for note in result.notes)
