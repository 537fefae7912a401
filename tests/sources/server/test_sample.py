"""A sample must not hide what it has missed."""

import numpy as np
import pytest

from replay.model.units import DATUM_KINDS
from replay.sources.server import batching, strata
from tests.servers import captured


def raw_bytes_and_bound(trace):
    estimate = trace.summary.total(DATUM_KINDS).raw_bytes
    return estimate, estimate + sum(column.unseen_raw_bytes for column in trace.summary.columns)


@pytest.fixture(scope="module")
def crowd(cluster):
    cluster.sql(
        """create table crowd as select to_jsonb(repeat(t, 3)) as doc
          from generate_series(1, 1500) n, lateral (
               select string_agg(md5((n * 100 + i)::text), '')
                 from generate_series(1, 24) i) s(t)"""
    )


@pytest.mark.parametrize(("length", "is_found"), [(500_000, True), (70_000, False)])
def test_a_rare_value_that_stores_small(cluster, crowd, any_role, tmp_path, length, is_found):
    """The longer one stores larger than the others. The shorter one stores just like them."""
    cluster.sql(
        "drop table if exists rare; create table rare as table crowd;"
        f"insert into rare select to_jsonb(repeat('x', {length})) from generate_series(1, 4)"
    )
    true = cluster.value("select sum(length(doc #>> '{}') + 8) from rare")
    estimate, bound = raw_bytes_and_bound(captured(tmp_path, any_role, "rare", budget=100_000))
    assert true <= bound
    if is_found:
        assert estimate == pytest.approx(true, rel=0.01)
    whole = captured(tmp_path, any_role, "rare")
    assert raw_bytes_and_bound(whole) == pytest.approx((true, true))


def test_a_sample_of_blocks(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_SMALLEST_HEAP_SAMPLE", 1 << 20)
    cluster.sql(
        """create table long (id int, body text) with (fillfactor = 10);
        insert into long select n, repeat(md5(n::text), 99) from generate_series(1, 4000) n;
        insert into long select 0, string_agg(md5(n::text), '') from generate_series(1, 9000) n"""
    )
    trace = captured(tmp_path, cluster.dsn, "long", budget=50_000)
    (column,), total = trace.summary.columns, trace.summary.total(DATUM_KINDS)
    assert column.from_blocks
    assert total.units == pytest.approx(4001, rel=0.02)
    assert column.unseen_stored_bytes >= 9000 * 32


def test_many_transactions_share_the_budget(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_HEAP_BYTES_IN_A_ROUND", 1)
    names = [f"round{number}" for number in range(3)]
    for name in names:
        fill = "repeat(md5(n::text), 99)"
        cluster.sql(f"create table {name} as select {fill} {name} from generate_series(1, 500) n")
    trace = captured(tmp_path, cluster.dsn, *names, budget=30_000)
    taken = trace.to_pandas().groupby("relation").stored_size.sum()
    assert taken.tolist() == pytest.approx([10_000] * 3, rel=0.03)
    assert trace.summary.total(DATUM_KINDS).units == pytest.approx(1500)


def test_thinning_on_the_way_changes_no_sample(monkeypatch):
    random = np.random.default_rng(1)
    values = np.zeros(5000, strata.VALUE)
    values["key"], values["block"] = random.permutation(5000), np.arange(5000)
    values["stored_size"] = random.lognormal(7, 1, 5000) + 20
    values["stratum"] = strata.stratum_codes(values)

    def sample():
        tally = strata.Tally(200_000)
        for part in np.split(values, 50):
            tally.add(part, np.ones(len(part)))
        return tally.sample().tolist()

    whole = sample()
    monkeypatch.setattr(strata, "_MOST_VALUES_WAITING", 10)
    assert sample() == whole
