"""What a profile adds to the advice."""

import pytest
from msgspec.structs import replace

import replay
from replay.errors import InputError
from replay.jobs.profile.live import profiling_server
from replay.results.attribution import Attribution, ColumnReads, Reads, TableReads
from replay.results.bench import Stages
from tests.jobs.advice.toast.helpers import advice_on, fill, fixed_timer, follow, page_of
from tests.support import SEGMENT

WHOLE = "main;length;detoast_attr;pglz_decompress_datum;pglz_decompress"
PREFIX = "main;substr;detoast_attr_slice;pglz_decompress_datum_slice;pglz_decompress"
FETCH = "main;length;detoast_attr;toast_fetch_datum;heap_fetch_toast_slice"
RESTORE = "main;RestoreBlockImage;pglz_decompress"
REST = "main;other"


@pytest.fixture
def profile_of(tmp_path):
    def make(samples):
        lines = (f"{stack} {count}\n" for stack, count in samples.items())
        (tmp_path / "stacks").write_text("".join(lines))
        return replay.profile_file(tmp_path / "stacks")

    return make


def with_reads(profile, **reads_by_table):
    """As if probes had counted these reads of each table's column v."""
    tables = [
        TableReads(
            table=f"public.{name}", database=None, columns=[ColumnReads(column="v", **n)], **n
        )
        for name, n in reads_by_table.items()
    ]
    attribution = Attribution(
        seconds=1,
        counted_part=1,
        outside_queries_share=0,
        unknown_query_share=0,
        unplaced=Reads(),
        probe_share=0,
    )
    return replace(profile, by_table=tables, attribution=attribution)


def whole(megabytes):
    return {"whole_values": 100, "whole_bytes": megabytes << 20, "bytes": megabytes << 20}


def speedups(advice):
    return {row.codec: row.speedup for row in advice.projection.rows}


@pytest.fixture(scope="module")
def tables(server):
    for table, value in (("alpha", "purchase(80)::text"), ("beta", "purchase(90)::text")):
        server.sql(f"create table {table} (v text)")
        fill(server, table, value, 20)
    return server


def test_a_projection_follows_from_the_share_and_the_ratio(profile_of):
    profile = profile_of({RESTORE: 400, REST: 600})
    advice = replay.advise(SEGMENT, profile=profile, timer=fixed_timer)
    assert speedups(advice)["none"] == pytest.approx(1 / 0.6)
    assert speedups(advice)["lz4"] == pytest.approx(1 / (0.6 + 0.4 * 0.25))
    assert "Projection, not a measurement" in page_of(advice)


def test_a_projection_keeps_the_doubts_of_its_profile(profile_of):
    advice = replay.advise(SEGMENT, profile=profile_of({RESTORE: 8, REST: 12}), timer=fixed_timer)
    assert "only 20 samples" in page_of(advice)


def test_nothing_is_projected_from_a_kernel_that_no_server_runs(profile_of):
    stages = Stages(kernel="pglz-fast", decompression_share=0.5, stages={}, reads="")
    with pytest.raises(InputError, match="which no server runs"):
        replay.advise(SEGMENT, profile=replace(profile_of({RESTORE: 9}), stages=stages))


@pytest.mark.parametrize(
    "stack", ["main;bbsink_zstd_archive_contents;ZSTD_compress", "main;plugin;pglz_decompress"]
)
def test_codec_time_that_no_setting_governs_earns_no_gain(profile_of, stack):
    advice = replay.advise(SEGMENT, profile=profile_of({stack: 830, REST: 170}), timer=fixed_timer)
    assert advice.projection.rows == []
    assert advice.projection.unmatched_share == pytest.approx(0.83)
    assert "83.0% of the profile is in codecs for a purpose" in page_of(advice)


def test_whole_reads_pay_for_more_chunks_and_no_compression_gets_no_figure(tables, profile_of):
    advice = advice_on(tables, "alpha", profile=profile_of({WHOLE: 500, FETCH: 300, REST: 200}))
    sizes = {method: row.stored_bytes for method, row in advice.columns[0].by_method.items()}
    assert sizes["lz4"] > 1.05 * sizes["pglz"]
    time = 0.2 + 0.5 * 0.25 + 0.3 * sizes["lz4"] / sizes["pglz"]
    assert speedups(advice) == {"lz4": pytest.approx(1 / time)}
    assert "`replay trial --method external` measures it" in page_of(advice)


def test_prefix_reads_of_an_unknown_column_earn_no_gain_and_stop_the_advice(tables, profile_of):
    advice = advice_on(tables, "alpha", profile=profile_of({PREFIX: 110, REST: 890}))
    assert advice.projection.rows == []
    assert [(each.change_to, each.decided) for each in advice.recommendations] == [(None, False)]


def test_without_a_profile_the_prefix_risk_is_named(tables):
    (advice,) = advice_on(tables, "alpha").recommendations
    assert advice.change_to == "lz4"
    assert "substr()" in advice.risk
    assert "`replay trial`" in advice.risk


def test_a_column_that_is_read_by_prefix_is_not_sent_to_lz4(tables, profile_of):
    profile = with_reads(
        profile_of({WHOLE: 400, PREFIX: 100, REST: 500}),
        alpha=whole(1) | {"prefix_values": 900},
        beta=whole(3),
    )
    advice = advice_on(tables, "alpha", "beta", profile=profile)
    changes = [(each.subject, each.change_to) for each in advice.recommendations]
    assert changes == [("public.beta.v", "lz4"), ("public.alpha.v", None)]
    assert advice.projection.rows[0].share == pytest.approx(0.4 * 3 / 4)


@pytest.mark.parametrize("table", ['"Page"', '"Split Page"'])
def test_a_name_in_quotes_is_found_in_the_profile(server, profile_of, table):
    split = f'partition by hash (v); create table "Part" partition of {table}'
    split += " for values with (modulus 1, remainder 0)"
    server.sql(f"create table {table} (v text) {split if 'Split' in table else ''}")
    fill(server, table)
    reads = {table: whole(1) | {"prefix_values": 900}}
    advice = advice_on(server, table, profile=with_reads(profile_of({PREFIX: 500}), **reads))
    assert [each.table for each in advice.tables] == [f"public.{table}"]
    assert "this column is read by prefix" in advice.recommendations[0].reason


def test_reads_of_a_table_that_was_not_captured_earn_no_gain(tables, profile_of):
    profile = with_reads(profile_of({WHOLE: 400, REST: 600}), alpha=whole(1), elsewhere=whole(3))
    advice = advice_on(tables, "alpha", "beta", profile=profile)
    assert advice.projection.rows[0].share == pytest.approx(0.1)
    assert advice.projection.unmatched_share == pytest.approx(0.3)
    assert "The profile saw no read of it" in advice.recommendations[1].reason
    assert ["substr()" in each.risk for each in advice.recommendations] == [False, True]


@pytest.mark.slow
@pytest.mark.alone
def test_a_real_profile_tells_a_prefix_from_a_whole_read(server, tmp_path):
    for table in ("skimmed", "studied"):
        server.sql(f"create table {table} (v text)")
        fill(server, table, "repeat(prose_of(3000), 30)", 20)
    script = tmp_path / "script.sql"
    script.write_text(
        "select substr(v, 1, 200) from skimmed; select length(v) from studied limit 2;"
    )
    with profiling_server(server.dsn, seconds=2) as profiling:
        server.pgbench("-n", "-T", 2, "-f", script)
    unprofiled = advice_on(server, "skimmed", "studied").recommendations
    assert [each.change_to for each in unprofiled] == ["lz4", "lz4"]
    follow(server, advice_on(server, "skimmed", "studied", profile=profiling.result))
    for table, method in (("skimmed", "pglz"), ("studied", "lz4")):
        insert = f"insert into {table} select concat(v) from {table} limit 1 returning ctid"
        query = f"select pg_column_compression(v) from {table} where ctid = %s"
        assert server.value(query, server.value(insert)) == method
