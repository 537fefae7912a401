"""From a connection to a plan, and the page that shows it."""

import json

import pytest

import replay
from replay.errors import ReplayError
from replay.postgres import workloads
from replay.results import saved
from replay.system import processes
from tests.jobs.advice.toast.helpers import REPEATS, advice_on, fill, fixed_timer, page_of
from tests.support import ROOT, SEGMENT, cli


def test_tables_are_ranked_by_what_is_read_and_written(server):
    out_of_line = "repeat(prose_of(6000), 3)"
    for table, rows in (("cold", 100), ("often_read", 10), ("often_written", 10)):
        server.sql(f"create table {table} (v text)")
        fill(server, table, out_of_line, rows)
    server.sql(
        "select sum(length(md5(v || n))) from often_read, generate_series(1, 50) n;"
        + "".join("update often_written set v = v || 'x';" for _ in range(10))
        + "select pg_stat_force_next_flush()"
    )
    tables = advice_on(server, "cold", "often_read", "often_written").tables
    assert [t.table for t in tables] == ["public.often_read", "public.often_written", "public.cold"]
    assert tables[0].read_bytes == pytest.approx(50 * 10 * 18000, rel=0.05)
    assert tables[2].written_bytes == pytest.approx(100 * 18000, rel=0.05)


@pytest.mark.slow
def test_an_ordinary_role_gets_a_plan_and_a_script_that_carries_it_out(server, tmp_path):
    server.sql("create role owner login")
    server.sql("create database shop owner owner")
    dsn = f"{server.dsn} user=owner dbname=shop"
    psql = [server.installation.program("psql"), "-X", "-v", "ON_ERROR_STOP=1", dsn]
    order = f"$${server.value('select purchase(200)::text')}$$::jsonb"
    create = f"create table orders as select {order} v from generate_series(1, 200) n"
    processes.run([*psql, "-c", create], env=server.environment)
    shown = cli("advise", "--dsn", dsn, "--sql", tmp_path / "move.sql").stdout
    first_screen = "\n".join(shown.splitlines()[:24])
    for label in ("Database", "shop", "Date", "What to do", "Benefit", "Cost", "Risk"):
        assert label in first_screen
    assert "codec's time alone" in first_screen
    assert "pg_catalog" not in shown
    processes.run([*psql, "-f", tmp_path / "move.sql"], env=server.environment)
    after = json.loads(cli("advise", "--dsn", dsn, "--json").stdout)
    assert [column["current"] for column in after["columns"]] == ["lz4"]
    assert [each["change_to"] for each in after["recommendations"]] == [None]


@pytest.mark.slow
def test_wal_and_a_server_are_advised_together(server, tmp_path):
    server.sql("create table logged (v text)")
    with workloads.written_wal(server) as wal:
        fill(server, "logged")
    advice = advice_on(server, source=wal.segments)
    assert advice.wal
    assert [column.values for column in advice.columns if column.table == "logged"] == [60]
    assert all(column.column for column in advice.columns)


@pytest.mark.slow
def test_a_change_to_the_wal_that_was_made_since_is_not_advised_again(server):
    server.sql("create table counters as select n, 0 hits from generate_series(1, 50000) n")
    with workloads.written_wal(server) as wal:
        for _ in range(3):
            server.sql("checkpoint")
            server.sql("update counters set hits = hits + 1 where n % 100 = 0")
        server.sql("checkpoint")

    def advised(setting):
        dsn = f"{server.dsn} options=-cwal_compression={setting}"
        return advice_on(server, source=wal.segments, dsn=dsn, goal="wal").recommendations[0]

    assert advised("off").change_to == "zstd"
    assert advised("zstd").change_to is None
    assert "from lz4 to zstd" in advised("lz4").action


@pytest.mark.slow
def test_many_partitions_give_a_short_answer(server):
    server.sql("create table events (k int, v text) partition by list (k)")
    server.sql(
        "".join(
            f"create table events{k} partition of events for values in ({k});" for k in range(200)
        )
        + f"insert into events select n % 200, {REPEATS} from generate_series(1, 400) n"
    )
    advice = advice_on(server, "events")
    assert [(table.table, table.partitions) for table in advice.tables] == [("public.events", 200)]
    (recommendation,) = advice.recommendations
    assert (recommendation.subject, len(recommendation.sql)) == ("public.events.v", 201)
    assert len(page_of(advice)) < 3500


def test_a_script_needs_a_server_and_never_replaces_an_input(tmp_path):
    with pytest.raises(ReplayError, match="--sql needs to know the tables"):
        replay.advise(SEGMENT, sql=tmp_path / "move.sql", timer=fixed_timer)
    assert not list(tmp_path.iterdir())
    (tmp_path / "wal").write_bytes(SEGMENT.read_bytes())
    with pytest.raises(ReplayError, match="would replace an input"):
        replay.advise(tmp_path / "wal", sql=tmp_path / "wal", timer=fixed_timer)


def test_a_saved_plan_shows_the_same_page(server, tmp_path):
    server.sql("create table kept (v text)")
    fill(server, "kept")
    advice = advice_on(server, "kept")
    saved.save(advice, tmp_path / "advice.json")
    assert page_of(saved.load_any(tmp_path / "advice.json")) == page_of(advice)
    assert list(advice.to_pandas()["setting"]) == ["none", "pglz", "lz4"]


def test_advice_of_the_first_release_is_shown_whole():
    page = page_of(saved.load_any(ROOT / "tests" / "data" / "format-1-advise.json"))
    for part in (
        "ALTER SYSTEM SET wal_compression",
        "45% less WAL",
        "documents.readings",
        "seed 0",
    ):
        assert part in page
