"""Shares by query on a real server, and the rewrite that removes repeats."""

import math
import re

import pytest

import replay
from replay.jobs.profile.live import profiling_server
from replay.report.views import attribution as view
from tests.jobs.profile.support import tolerance

QUERIES = {
    "four": "select body->'k1', body->'k2', body->'k3', body->'k4' from four where id = :id",
    "once": "select body->>'k1' from once where id = :id",
    "busiest": "select count(*) from generate_series(1, 4000 + :id)",
}


def scripts(server, names):
    options = []
    for name in names:
        (server.folder / name).write_text(f"\\set id random(1, 50)\n{QUERIES[name]};")
        options += ["-f", server.folder / name]
    return options


def row_of(profile, words):
    (row,) = [row for row in profile.by_query if words in (row.query or "")]
    return row


def profiled(server, seconds, names, protocol):
    with profiling_server(server.dsn, seconds=1) as profiling:  # As often as for a short profile.
        printed = server.pgbench(
            "-n", "-c2", "-T", seconds, "-M", protocol, *scripts(server, names)
        )
    return profiling.result, printed


@pytest.mark.alone
def test_a_mix_comes_out_four_to_one_to_none_and_as_each_query_alone(server):
    mix, printed = profiled(server, 5, QUERIES, "simple")
    four, once, busiest = (row_of(mix, words) for words in ("four", "once", "generate_series"))
    assert mix.by_query[:2] == [four, once]
    assert busiest.cpu_share > four.cpu_share
    assert busiest.toast_share == 0
    # A repeat is a little quicker than the first read, since the caches are warm.
    assert 2.8 < four.decompression_share / once.decompression_share < 5
    # The two queries use different operators, so their stacks alone tell what is whose.
    for row, operator in ((four, "jsonb_object_field"), (once, "jsonb_object_field_text")):
        by_stack = sum(each.share for each in mix.callers if each.caller == operator)
        assert row.decompression_share == pytest.approx(by_stack, abs=0.002)
    assert four.fetching_share > once.fetching_share > 0
    assert four.repeated == pytest.approx(0.75, abs=0.01)
    assert once.repeated == 0
    assert [row.table for row in mix.by_table[:2]] == ["public.four", "public.once"]
    assert (four.tables, busiest.detoastings) == (["public.four"], 0)

    runs = int(re.search(r"- (\d+) transactions", printed)[1])
    assert mix.by_table[0].values == pytest.approx(4 * runs, rel=0.05)
    rest = mix.attribution.outside_queries_share + mix.attribution.unknown_query_share
    assert rest < 0.03
    assert sum(row.cpu_share for row in mix.by_query) + rest == pytest.approx(1)

    for name, row in (("four", four), ("once", once)):
        alone, _ = profiled(server, 1, [name], "simple")
        expected = alone.decompression.share
        assert row.decompression_share == pytest.approx(row.cpu_share * expected, abs=0.03)
        allowed = tolerance(expected, row.cpu_share * mix.samples, bias=0.03)
        assert row.decompression_share / row.cpu_share == pytest.approx(expected, abs=allowed)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["extended", "prepared"])
def test_the_command_names_queries_in_each_protocol(server, protocol, tmp_path):
    pgbench = [server.installation.program("pgbench"), "-n", "-t", "3000", "-M", protocol]
    command = [*pgbench, *scripts(server, ["four", "busiest"]), server.dsn]
    profile = replay.profile_server(server.dsn, command=command)
    four = row_of(profile, "from four")
    ids = server.sql("select queryid from pg_stat_statements where query = %s", four.query)
    assert (four.query_id,) in ids
    assert four.decompression_share == pytest.approx(profile.decompression.share, abs=0.01)
    assert four.repeated == pytest.approx(0.75, abs=0.01)
    assert profile.attribution.unknown_query_share < 0.03

    root = f"{four.query} [query {four.query_id}]"
    beneath = sum(n for stack, n in profile.stacks_by_query.items() if stack.split(";")[0] == root)
    assert math.isclose(beneath / profile.samples, four.cpu_share, abs_tol=0.005)
    profile.save(tmp_path / "saved")
    assert f"[query {four.query_id}]" in (tmp_path / "saved/flamegraph-by-query.svg").read_text()


@pytest.mark.slow
def test_the_rewrite_that_is_shown_removes_the_repeats_and_keeps_the_rows(server):
    server.sql(
        "create table docs (body jsonb);"
        'insert into docs select body || \'{"a": 1, "d": [2]}\' from four;'
        "insert into docs values (null), ('null'), ('[1, 2]'), ('\"a\"');"
        "create table prose as select words(n, 300) as body from generate_series(1, 50) n"
    )
    of_text = "select md5(doc), length(doc) from prose, lateral (select body || '' doc offset 0) _"
    with profiling_server(server.dsn) as profiling, server.connect() as session:
        for _ in range(20):
            before, after = (
                session.execute(q).fetchall() for q in (view.REPEATING, view.REWRITTEN)
            )
            session.execute(of_text)
    assert before == after
    repeating, rewritten = (
        row_of(profiling.result, "SELECT body->"),
        row_of(profiling.result, "LATERAL"),
    )
    assert repeating.repeated == pytest.approx(0.75, abs=0.01)
    assert rewritten.repeated == 0
    assert rewritten.decompression_share < repeating.decompression_share / 2
    assert row_of(profiling.result, "md5(doc)").repeated == 0
