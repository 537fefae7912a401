"""Shares by query on a real server, and the rewrite that removes repeats."""

import math
import re

import pytest

import replay
from replay.jobs.profile.live import profiling_server
from replay.report.views import attribution as view
from replay.results.document import Code
from tests.jobs.profile.support import tolerance

ROWS = 20  # So that parsing is a small part of each query.
SOME_ROWS = "where id >= :id and id < cast(:id as int) + :rows"
QUERIES = {
    "four": f"select body->'k1', body->'k2', body->'k3', body->'k4' from four {SOME_ROWS}",
    "once": f"select body->>'k1' from once {SOME_ROWS}",
    "busiest": "select count(*) from (select generate_series(1, 10000 * :rows)) as streamed",
}


def scripts(server, names, rows):
    options = [f"--define=rows={rows}"]
    for name in names:
        (server.folder / name).write_text(f"\\set id random(1, 30)\n{QUERIES[name]};")
        options += ["-f", server.folder / name]
    return options


def row_of(profile, words):
    (row,) = [row for row in profile.by_query if words in (row.query or "")]
    return row


def assert_stacks_agree(profile):
    """The two queries use different operators, so their stacks alone tell what is whose."""
    for table, operator in (("four", "jsonb_object_field"), ("once", "jsonb_object_field_text")):
        by_stack = sum(each.share for each in profile.callers if each.caller == operator)
        assert row_of(profile, table).decompression_share == pytest.approx(by_stack, abs=0.005)


def profiled(server, seconds, names):
    with profiling_server(server.dsn, seconds=1) as profiling:  # As often as for a short profile.
        printed = server.pgbench("-n", "-c2", "-T", seconds, *scripts(server, names, ROWS))
    return profiling.result, printed


@pytest.mark.alone
def test_a_mix_comes_out_four_to_one_to_none_and_as_each_query_alone(server):
    mix, printed = profiled(server, 5, QUERIES)
    four, once, busiest = (row_of(mix, words) for words in ("four", "once", "generate_series"))
    assert mix.by_query[:2] == [four, once]
    assert busiest.cpu_share > four.cpu_share
    assert busiest.toast_share == 0
    # A repeat is a little quicker than the first read, since the caches are warm.
    assert 2.8 < four.decompression_share / once.decompression_share < 5
    assert_stacks_agree(mix)
    assert four.fetching_share > once.fetching_share > 0
    assert four.repeated == pytest.approx(0.75, abs=0.01)
    assert once.repeated == 0
    assert [row.table for row in mix.by_table[:2]] == ["public.four", "public.once"]
    assert "Most bytes are read from public.four." in view.headline(mix)
    assert (four.tables, busiest.detoastings) == (["public.four"], 0)

    runs = int(re.search(r"- (\d+) transactions", printed)[1])
    assert mix.by_table[0].values == pytest.approx(4 * ROWS * runs, rel=0.01)
    rest = mix.attribution.outside_queries_share + mix.attribution.unknown_query_share
    assert rest < 0.03
    assert sum(row.cpu_share for row in mix.by_query) + rest == pytest.approx(1)

    alone = {name: profiled(server, 1, [name])[0].decompression.share for name in ("four", "once")}
    for name, row in (("four", four), ("once", once)):
        assert row.decompression_share == pytest.approx(row.cpu_share * alone[name], abs=0.03)
    # Not so for the single read, whose fetch really takes longer in a mix, with its colder caches.
    allowed = tolerance(alone["four"], four.cpu_share * mix.samples, bias=0.03)
    assert four.decompression_share / four.cpu_share == pytest.approx(alone["four"], abs=allowed)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["simple", "extended", "prepared"])
def test_queries_of_a_tenth_of_a_millisecond_are_named_in_each_protocol(server, protocol, tmp_path):
    pgbench = [server.installation.program("pgbench"), "-n", "-t", "5000", "-M", protocol]
    command = [*pgbench, *scripts(server, QUERIES, rows=1), server.dsn]
    profile = replay.profile_server(server.dsn, command=command)
    four = row_of(profile, "from four")
    ids = server.sql("select queryid from pg_stat_statements where query = %s", four.query)
    assert (four.query_id,) in ids
    assert_stacks_agree(profile)
    assert four.repeated == pytest.approx(0.75, abs=0.01)
    assert profile.attribution.unknown_query_share < 0.03

    root = f"{four.query} [query {four.query_id}]"
    beneath = sum(n for stack, n in profile.stacks_by_query.items() if stack.split(";")[0] == root)
    assert math.isclose(beneath / profile.samples, four.cpu_share, abs_tol=0.005)
    profile.save(tmp_path / "saved")
    assert f"[query {four.query_id}]" in (tmp_path / "saved/flamegraph-by-query.svg").read_text()


KINDS = """
create domain words as varchar;
create table kinds as
    select body as doc, body::json as raw, body::text as "Order", body::text::bytea as blob,
           body::text::words as note, string_to_array(body::text, ' ') as tags
    from four;
insert into kinds (doc, tags) values (null, null), ('null', '{}'), ('[1, 2]', '[0:1]={a,b}'),
                                     ('"a"', '{{a,b},{c,d}}');
"""
MENTIONS = {
    "doc": "@->'k1', @->'k2', @->0, @->'k4', jsonb_typeof(@) is null",
    '"Order"': "ascii(@), strpos(@, 'k1'), @ like '{%'",
    "blob": "get_byte(@, 1), get_byte(@, 2), get_byte(@, 3)",
    "note": "ascii(@), strpos(@, 'k1'), @ like '{%'",
    "tags": "@[1], @[2][1], array_dims(@), @ is null",
}


def profiled_queries(server, queries):
    with profiling_server(server.dsn, seconds=1) as profiling, server.connect() as session:
        rows = [[session.execute(query).fetchall() for query in queries] for _ in range(30)]
    return profiling.result, rows[0]


@pytest.fixture(scope="module")
def kinds(server):
    server.sql(KINDS)


@pytest.mark.slow
@pytest.mark.parametrize("column", MENTIONS)
def test_the_rewrite_that_is_shown_removes_the_repeats_and_keeps_the_rows(server, kinds, column):
    query = f"select {MENTIONS[column].replace('@', column)} from kinds"
    before, _ = profiled_queries(server, [query])
    (repeats,) = row_of(before, "from kinds").repeats
    assert repeats.reads_a_value == pytest.approx(5 if column == "doc" else 3, rel=0.03)
    (clause,) = [block.text for block in view.blocks(before) if isinstance(block, Code)]

    rewritten = f"select {MENTIONS[column].replace('@', 'once.copy')} {clause}"
    both, (old_rows, new_rows) = profiled_queries(server, [query, rewritten])
    new = row_of(both, "LATERAL")
    assert old_rows == new_rows
    assert (new.repeated, new.repeats, new.detoastings > 0) == (0, [], True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outputs", "types"),
    [
        ("raw->'k1', raw->'k2', raw->'k3'", ["json"]),
        ("substr(note, 1, 100), substr(note, 101, 100)", []),
        ("substr(note, 1, 100), ascii(note)", []),
    ],
)
def test_no_rewrite_is_shown_where_it_would_cost_more(server, kinds, outputs, types):
    profile, _ = profiled_queries(server, [f"select {outputs} from kinds"])
    row = row_of(profile, "from kinds")
    assert row.repeated > 0.45
    assert [each.type for each in row.repeats] == types
    assert not any(isinstance(block, Code) for block in view.blocks(profile))
