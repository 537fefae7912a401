import pytest

from replay.errors import ReplayError
from replay.jobs.trial.clone.needs import words
from replay.jobs.trial.clone.source import describe
from replay.jobs.trial.clone.tables import share_budget


def test_words_are_folded_as_postgresql_folds_names():
    found = words('-- secret\nSELECT \'{"a\', "Odd ""x""" from ÉCOLE, ' + "n" * 70)
    assert {"select", 'Odd "x"', "École", "n" * 63} <= found
    assert "secret" not in found


@pytest.mark.parametrize(
    ("script", "tables"),
    [
        ("select 1", []),
        ("select * from CUSTOMERS", ["customers"]),
        ("select * from docs", ["customers", "docs", "audit"]),  # By a key, and by a trigger.
        ("delete from customers", ["customers", "docs", "audit"]),
        ("select payload_of(3)", ["events"]),
        ("select * from odd_view", ['"Odd ""name"".x"']),
        ("select * from summary_view", ["summary"]),
    ],
)
def test_scripts_need_tables(dsn, script, tables):
    source = describe(dsn, script, [])
    assert [table.name for table in source.tables] == [f"shop.{name}" for name in tables]
    assert not source.left_out


def test_unreadable_tables_are_left_out_unless_named(dsn):
    source = describe(dsn, "select * from secret, guarded", ["loose"])
    assert [table.name for table in source.tables] == ["shop.loose"]
    assert "may not SELECT" in source.left_out["shop.secret"]
    assert "row security" in source.left_out["shop.guarded"]
    for name, message in [("secret", "cannot be copied"), ("none", "no such"), ("a.b.c.d", "a.b")]:
        with pytest.raises(ReplayError, match=message):
            describe(dsn, "", [name])


def test_the_budget_keeps_small_tables_whole(dsn):
    tables = describe(dsn, "docs", []).tables
    for table, size in zip(tables, (1000, 100, 4000), strict=True):
        table.source_bytes, table.expansion = size, 1
    share_budget(tables, 1100)
    assert [table.share for table in tables] == [0.5, 1, 0.125]


def test_the_budget_counts_what_a_very_compressible_table_expands_to(dsn):
    (events,) = describe(dsn, "events", []).tables
    share_budget([events], events.source_bytes)
    assert events.expansion > 40
    assert events.share == pytest.approx(8 / events.expansion)


def test_a_materialized_view_without_data_is_left_out(dsn):
    source = describe(dsn, "select 1 as unfilled", [])
    assert (source.tables, list(source.left_out)) == ([], ["shop.unfilled"])
