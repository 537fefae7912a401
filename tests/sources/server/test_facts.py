"""What advice learns of tables and columns, as an ordinary role."""

import pytest

from replay.jobs.capture.server import datums
from replay.model.selection import EVERYTHING
from replay.model.summary import Summary
from replay.postgres.connection import read_only
from replay.system.progress import silent
from tests.servers import captured

SCHEMA = """
create table orders (id int8, flag bool, a text, b text compression lz4, c text, d text, e text,
                     f jsonb, g text) partition by range (id);
alter table orders alter c set storage main;
create table orders1 partition of orders for values from (0) to (100)
    with (fillfactor = 80, toast_tuple_target = '0x800');
create table orders2 partition of orders default;
insert into orders select n, true, t, t, t, t, t, to_jsonb(t), t
  from generate_series(1, 30) n, repeat('ab', case when n <= 10 then 3000 else 5 end) t;
create index by_a on orders1 (id) include (a);
create index by_b on orders1 (lower(b));
create index by_c on orders1 (coalesce(c, ''));
create index by_d on orders1 using hash (d);
create index by_e on orders1 (length(e));
create index by_f on orders1 using gin (f);
create index by_g on orders1 ((g::varchar));
create trigger on_d before update of d on orders
    for each row execute function suppress_redundant_updates_trigger();
"""


@pytest.fixture(scope="module")
def summary(cluster, tmp_path_factory):
    cluster.sql(SCHEMA)
    return captured(
        tmp_path_factory.mktemp("facts"), f"{cluster.dsn} user=reader", "orders"
    ).summary


def test_the_server(cluster, summary):
    server = summary.server
    assert (server.database, server.role, server.is_superuser) == ("postgres", "reader", False)
    assert (server.default_method, server.wal_compression) == ("pglz", "pglz")
    assert server.version // 10000 == cluster.installation.major
    assert [table.table for table in server.partitioned_tables] == ["orders"]


def test_tables_with_their_empty_partitions(cluster, summary):
    full, empty = summary.tables
    assert (full.rows, full.wide_rows, empty.rows) == (30, 10, 0)
    assert (full.fillfactor, full.tuple_target, full.fixed_bytes, full.indexes) == (80, 2048, 9, 7)
    assert (full.root, full.owner) == (("public", "orders"), "postgres")
    size = cluster.value("select pg_total_relation_size('orders1')")
    assert full.heap_bytes + full.toast_bytes + full.index_bytes == size
    sizes = ", ".join(f"-pg_column_size({name})" for name in "abcdefg")
    assert (
        full.row_shapes == [cluster.value(f"select array[{sizes}] from orders where id = 1")] * 10
    )
    assert summary.owners["public.orders1"].table == "public.orders"


def test_columns(summary):
    columns = {column.column: column for column in summary.columns if column.table == "orders1"}

    def those_with(field):
        return {name for name, column in columns.items() if getattr(column, field)}

    assert those_with("stored_in_index") == set("acg")
    assert those_with("computed_in_index") == {"b"}
    assert those_with("update_hazard") == {"d"}
    assert those_with("has_own_method") == {"b"}
    assert those_with("sliced") == set("abcdeg")
    assert (columns["b"].method, columns["c"].storage) == ("lz4", "m")
    assert columns["a"].small_bytes == 20 * 11


def test_a_database_without_tables_still_tells_of_its_server(cluster):
    summary = Summary()
    with read_only(f"{cluster.dsn} user=reader dbname=template1") as connection:
        assert not list(datums(connection, EVERYTHING, summary, 1000, 0, silent, catalogs=False))
    assert (summary.server.database, summary.notes) == ("template1", [])
