"""The predicted size of a column, against real tables."""

import pytest

import replay
from replay.jobs.advice import sample
from tests.jobs.advice.toast.helpers import NOISE, PROSE, advice_on, fill, fixed_timer, stored
from tests.support import TRACE

COPIES = {"body": "body || ''", "details": "details || '{}'", "readings": "readings || ''"}
COPIES["noise"] = "noise || ''"


@pytest.fixture(scope="module")
def documents(server):
    """The same values in the tables as_pglz, as_lz4 and as_none."""
    types = "(body text, details jsonb, readings bytea, noise bytea)"
    for method in ("pglz", "lz4", "none"):
        setting = "storage external" if method == "none" else f"compression {method}"
        clauses = ", ".join(f"alter {name} set {setting}" for name in COPIES)
        server.sql(f"create table as_{method} {types}; alter table as_{method} {clauses}")
    server.sql(
        "select setseed(0);"
        "insert into as_none select prose_of(3000 + n * 31), purchase(30 + n % 40),"
        f" readings(300 + n * 3), decode({NOISE}, 'hex') from generate_series(1, 150) n"
    )
    for method in ("pglz", "lz4"):
        server.sql(f"insert into as_{method} select {', '.join(COPIES.values())} from as_none")
    return server


@pytest.mark.slow
@pytest.mark.parametrize("written_with", ["pglz", "lz4"])
def test_predictions_match_real_tables(documents, written_with):
    columns = advice_on(documents, f"as_{written_with}").columns
    assert {column.column for column in columns} == set(COPIES)
    for column in columns:
        assert column.stored_bytes == stored(documents, f"as_{written_with}", column.column)
        assert column.current == written_with
        assert column.gains_nothing == (column.column == "noise")
        for method, outcome in column.by_method.items():
            real = stored(documents, f"as_{method}", column.column)
            assert outcome.stored_bytes == pytest.approx(real, rel=0.02)


@pytest.mark.slow
def test_a_sample_is_scaled_with_an_interval(documents):
    for column in advice_on(documents, "as_pglz", sample_bytes=1_000_000).columns:
        assert column.sampled_values < column.values / 2
        if column.column != "noise":
            lz4, real = column.by_method["lz4"], stored(documents, "as_lz4", column.column)
            low, high = lz4.stored_bytes_interval
            assert 0 < high - low < 0.15 * high
            assert lz4.stored_bytes == pytest.approx(real, abs=high - low)


def test_now_is_what_is_stored_and_not_what_is_set(server):
    server.sql("create table switched (v text); create table both_ (v text)")
    for table in ("switched", "both_"):
        fill(server, table)
        server.sql(f"alter table {table} alter v set compression lz4")
    fill(server, "both_", rows=30)
    columns = advice_on(server, "switched", "both_").columns
    assert len(columns) == 2
    for column in columns:
        assert (column.current, column.setting) == ("pglz", "lz4")
        assert column.stored_bytes == stored(server, column.table)
        assert column.mixed == (column.table == "both_")


def test_values_that_no_method_would_touch_are_not_units(server):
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
    assert [column.values for column in advice_on(server, "roomy", "added").columns] == [5] * 5


@pytest.mark.slow
def test_a_few_huge_values_are_not_missed_by_a_sample(server, tmp_path):
    server.sql("create table skew (v text); create table skew_lz4 (v text compression lz4)")
    fill(server, "skew", "prose_of(5000)", 600)
    fill(server, "skew", "repeat(prose_of(25000), 100)", 3)  # Repeats that only lz4 reaches.
    server.sql("insert into skew_lz4 select v || '' from skew")
    replay.capture_server(server.dsn, tmp_path / "t", selection=replay.Selection(relations="skew"))
    from_trace = replay.advise(tmp_path / "t", sample_bytes=400_000, timer=fixed_timer)
    for advice in (advice_on(server, "skew", sample_bytes=400_000), from_trace):
        (column,) = advice.columns
        assert column.sampled_values < 200
        predicted = column.by_method["lz4"].stored_bytes
        assert predicted == pytest.approx(stored(server, "skew_lz4"), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_huge_text_that_stores_small_is_not_missed_either(server, seed):
    server.sql(f"create table runs{seed} (v text)")
    fill(server, f"runs{seed}", "repeat(prose_of(250), 12)", 600)
    fill(server, f"runs{seed}", "repeat('y', 400000)", 10)
    (column,) = advice_on(server, f"runs{seed}", sample_bytes=40_000, seed=seed).columns
    raw_bytes = server.value(f"select sum(octet_length(v)) from runs{seed}")
    assert column.by_method["none"].stored_bytes == pytest.approx(raw_bytes, rel=0.05)


@pytest.mark.slow
def test_the_interval_covers_a_rare_huge_jsonb_that_a_sample_misses(server):
    server.sql("create table rare (v jsonb); create role rare_reader login")
    server.sql("grant select on rare to rare_reader")
    fill(server, "rare", "to_jsonb(prose_of(12000))", 400)
    fill(server, "rare", "to_jsonb(repeat('y', 450000))", 2)
    raw_bytes = server.value("select sum(octet_length(v #>> '{}') + 8) from rare")
    for role in ("postgres", "rare_reader"):
        for seed in range(3):
            dsn = f"{server.dsn} user={role}"
            (column,) = advice_on(server, "rare", dsn=dsn, sample_bytes=400_000, seed=seed).columns
            low, high = column.by_method["none"].stored_bytes_interval
            assert low * 0.99 <= raw_bytes <= high * 1.01


def test_values_too_large_to_sample_get_the_same_sizes(server, monkeypatch):
    server.sql("create table bulky (v text)")
    fill(server, "bulky", "repeat(prose_of(40000), 10)", 2)
    fill(server, "bulky", f"repeat({NOISE}, 60)", 1)  # pglz refuses it, and lz4 does not.
    fill(server, "bulky", PROSE, 5)
    (sampled,) = advice_on(server, "bulky").columns
    monkeypatch.setattr(sample, "_HUGE_VALUE", 100_000)
    (passed,) = advice_on(server, "bulky").columns
    assert passed == sampled


def test_one_old_compressed_value_does_not_name_a_column(server):
    server.sql("create table raw_since (v text)")
    fill(server, "raw_since", rows=1)
    server.sql("alter table raw_since alter v set storage external")
    fill(server, "raw_since")
    advice = advice_on(server, "raw_since")
    assert advice.columns[0].current == "none"
    assert advice.recommendations[0].reason.startswith("Against STORAGE EXTERNAL, lz4 stores")


@pytest.mark.slow
def test_the_interval_covers_what_a_wide_row_does_to_small_values(server):
    methods = ("pglz", "lz4")
    for method in methods:
        server.sql(
            f"create table pair_{method} (v text compression {method}, w text compression {method})"
        )
    server.sql(
        "select setseed(0);"
        "insert into pair_pglz select prose_of(1500 + n % 40 * 75), repeat('tag ', n % 700)"
        " from generate_series(1, 700) n;"
        "insert into pair_lz4 select v || '', w || '' from pair_pglz"
    )
    for now, other in (methods, methods[::-1]):
        (column,) = (c for c in advice_on(server, f"pair_{now}").columns if c.column == "w")
        low, high = column.by_method[other].stored_bytes_interval
        assert column.depends_on_row
        assert low <= stored(server, f"pair_{other}", "w") <= high


@pytest.mark.slow
def test_every_one_of_many_columns_is_timed(server):
    names = [f"many{n}" for n in range(150)]
    server.sql(
        "".join(
            f"create table {name} as select {NOISE} v from generate_series(1, {rows}) n;"
            for name, rows in zip(names, [40, 1, 1] * 50, strict=True)
        )
    )
    reading = replay.Reading(replay.Selection(relations=names))
    columns = replay.advise(dsn=server.dsn, reading=reading).columns
    assert len(columns) == len(names)
    assert all(column.by_method["lz4"].write_seconds > 0 for column in columns)


def test_a_part_of_a_column_gets_no_advice():
    reading = replay.Reading(replay.Selection(kinds="external_datum"))
    advice = replay.advise(TRACE, reading=reading, timer=fixed_timer)
    assert [(each.subject, each.decided) for each in advice.recommendations] == [
        ("wal_compression", False),
        ("column compression", False),
    ]
