"""Reads by table and by column. They are few enough here to be counted exactly."""

import psycopg
import pytest
from msgspec.structs import replace

from replay.jobs.profile.live import profiling_server
from replay.report.views import attribution as view
from replay.results import saved
from replay.results.attribution import PLANNER_STATISTICS
from tests.support import cli

pytestmark = pytest.mark.slow

SCHEMA = """
create table "Wide one" (
    flag bool, gone text, small text, amount float8, missing int2, inline text, big text, other text
);
insert into "Wide one"
    select true, 'x', repeat('s', n), n, null, repeat('abc', 2000), words(n, 400), words(n, 500)
    from generate_series(1, 10) n;
alter table "Wide one" drop column gone;
create table parts (id int, body text) partition by range (id);
create table parts_low partition of parts for values from (0) to (5);
create table parts_high partition of parts for values from (5) to (99);
insert into parts select n, words(n, 400) from generate_series(1, 10) n;
create table sorted as select n, repeat('xyz', 2000) as body from generate_series(1, 7) n;
create table source as select words(n, 400) as body from generate_series(1, 3) n;
create table target (body text);
create table links as select 'https://example.org/' || repeat('path/', 10) || n as url
    from generate_series(1, 3000) n;
alter table links alter url set statistics 1000;
analyze links;
"""
WORK = """
select md5(inline), md5(big), md5(big), substr(other, 1, 25), small || '' from "Wide one";
select md5(body) from parts;
select md5(body) from (select * from sorted order by n desc offset 0) _;
insert into target select * from source;
select count(*) from links where url < 'https://example.org/path';
select count(*) from generate_series(1, 300000);
"""


@pytest.fixture(scope="module")
def profile(server):
    server.sql(SCHEMA)
    server.sql("create database elsewhere")
    elsewhere = psycopg.conninfo.make_conninfo(server.dsn, dbname="elsewhere")
    with psycopg.connect(elsewhere, autocommit=True) as other:
        other.execute("create table parts as select repeat('abc', 2000) as body")
        with profiling_server(server.dsn, seconds=1) as profiling:
            server.sql(WORK)
            other.execute("select md5(body) from parts")
    assert profiling.result.attribution.counted_part > 0.95
    return profiling.result


def table(profile, name, database="postgres"):
    (row,) = [row for row in profile.by_table if (row.table, row.database) == (name, database)]
    return row


def test_columns_are_told_apart_whole_and_by_prefix(server, profile):
    big, other, stored = server.sql(
        'select sum(length(big)), sum(length(other)), sum(pg_column_size(inline)) from "Wide one"'
    )[0]
    wide = table(profile, 'public."Wide one"')
    columns = {row.column: row for row in wide.columns}
    assert list(columns) == ["big", "inline", "other"]
    assert profile.by_table[0] == wide
    assert (columns["big"].whole_values, columns["big"].whole_bytes) == (20, 2 * big)
    assert (columns["big"].out_of_line_values, columns["big"].repeated) == (20, pytest.approx(0.5))
    assert (columns["inline"].whole_bytes, columns["inline"].stored_bytes) == (60_000, stored)
    assert (columns["inline"].out_of_line_values, columns["inline"].repeated) == (0, 0)
    assert (columns["other"].prefix_values, columns["other"].whole_values) == (10, 0)
    assert columns["other"].prefix_full_bytes == other
    assert 25 <= columns["other"].mean_prefix_length <= 26 * 4  # Characters of up to four bytes.


def test_partitions_count_under_their_table_and_databases_apart(profile):
    assert table(profile, "public.parts").values == 10
    assert table(profile, "public.parts", "elsewhere").values == 1


def test_a_copy_is_not_a_whole_read(profile):
    source = table(profile, "public.source")
    assert (source.copied_values, source.whole_values) == (3, 0)


def test_planner_statistics_have_their_own_name(profile):
    assert table(profile, PLANNER_STATISTICS, None).whole_bytes > 70_000


def test_inline_values_that_were_sorted_are_said_to_be_unplaced(profile):
    unplaced = profile.attribution.unplaced
    assert (unplaced.values, unplaced.bytes) == (7, 42_000)


@pytest.mark.parametrize("counted", [[], ["public.parts"]])
def test_no_table_is_said_to_lead_if_the_main_reader_was_not_counted(profile, counted):
    reader = replace(profile.by_query[0], decompression_share=0.4, fetching_share=0.0)
    changed = replace(
        profile,
        decompression=replace(profile.decompression, share=0.5),
        by_query=[replace(reader, tables=counted, detoastings=len(counted))],
    )
    leads = 'Most bytes are read from public."Wide one".' in view.headline(changed)
    is_missing = "take 40.0% of the CPU never ran" in view.blocks(changed)[-1]
    assert (leads, is_missing) == (bool(counted), not counted)


def test_a_saved_profile_is_reported_with_its_tables(profile, tmp_path):
    saved.save(profile, tmp_path / "result.json")
    cli("report", tmp_path / "result.json", "-o", tmp_path / "report.md")
    printed = " ".join((tmp_path / "report.md").read_text().split())
    assert "The table is unknown for 7 values (41.0 KiB)." in printed
    assert "| elsewhere | public.parts | body | 1 |" in printed
