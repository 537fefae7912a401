"""Count a table's large values by column, method and size, and choose among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from psycopg import sql

from replay.model.sampling import SIZE_EDGES
from replay.model.units import LARGE_VALUE, Method
from replay.postgres.connection import Connection
from replay.sources.server.catalog import Attribute, Table
from replay.sources.server.values import Row, escaped

_SMALLEST_HEAP_SAMPLE = 256 << 20
_TEXTS = ("textsend", "varcharsend", "bpcharsend", "byteasend")


@dataclass
class Stratum:
    """The units of one column under one method, in one class of sizes."""

    attribute: Attribute
    method: Method
    size_class: int
    count: float
    stored_bytes: float
    allowance: float = 0


@dataclass(frozen=True)
class Census:
    table: Table
    percent: float  # Of the table's blocks that were looked at.
    strata: list[Stratum]
    small_bytes: dict[int, float]


def _column_sql(attribute: Attribute) -> sql.Identifier:
    return escaped("source", attribute.name)


def _class_sql(attribute: Attribute) -> sql.Composed:
    """By the raw size, for the types that give it without being read."""
    size = "octet_length" if attribute.send_function in _TEXTS else "pg_column_size"
    template = f"width_bucket({size}({{}}), {{}}::int[])"
    return sql.SQL(template).format(_column_sql(attribute), SIZE_EDGES)


def _method_sql(table: Table, attribute: Attribute) -> sql.Composed:
    """The method of a value that is a unit, else null. Nothing here decompresses."""
    large = f"pg_column_size({{0}}) > {max(LARGE_VALUE, table.tuple_target)}"
    if attribute.default_size:
        large += f" and pg_column_size({{0}}) <> {attribute.default_size}"
    if attribute.send_function in _TEXTS:
        large += " or pg_column_size({0}) = octet_length({0})"  # No header: it is out of line.
    template = f"coalesce(pg_column_compression({{0}}), case when {large} then 'none' end)"
    return sql.SQL(template).format(_column_sql(attribute))


def _from_sql(table: Table, percent: float, seed: int) -> sql.Composed:
    source = sql.SQL("only {} as source").format(escaped(table.schema, table.name))
    if percent == 100:
        return source
    return source + sql.SQL(" tablesample system ({}) repeatable ({})").format(percent, seed)


def take_census(
    connection: Connection, table: Table, attributes: Sequence[Attribute], budget: int, seed: int
) -> Census:
    ((heap_bytes,),) = connection.execute("select pg_relation_size(%s::oid)", [table.oid])
    limit = max(4 * budget, _SMALLEST_HEAP_SAMPLE)
    percent = min(100 * limit / max(heap_bytes or 0, 1), 100)
    value = sql.SQL("({}, {}, {}, pg_column_size({}))")
    values = sql.SQL(", ").join(
        value.format(a.number, _method_sql(table, a), _class_sql(a), _column_sql(a))
        for a in attributes
    )
    query = sql.SQL(
        "select v.n, v.method, v.class, count(*), sum(v.size)"
        " from {}, lateral (values {}) as v(n, method, class, size)"
        " where v.size is not null group by 1, 2, 3 order by 1, 2, 3"
    ).format(_from_sql(table, percent, seed), values)
    census = Census(table, percent, [], defaultdict(float))
    for number, method, size_class, count, size in connection.execute(query, []):
        if method is None:
            census.small_bytes[number] += size * 100 / percent
        else:
            attribute = table.attributes[number - 1]
            census.strata.append(Stratum(attribute, Method[method], size_class, count, size))
    return census


def choose_rows(connection: Connection, census: Census, stratum: Stratum, seed: int) -> list[Row]:
    stored_size = sql.SQL("pg_column_size({})").format(_column_sql(stratum.attribute))
    query = sql.SQL(
        "select ctid::text as place, xmin::text, {size}"
        " from {source} where {method} = %s and {size_class} = %s"
    ).format(
        size=stored_size,
        size_class=_class_sql(stratum.attribute),
        source=_from_sql(census.table, census.percent, seed),
        method=_method_sql(census.table, stratum.attribute),
    )
    share = stratum.allowance / stratum.stored_bytes
    if share < 1:
        query += sql.SQL(" order by hashtext(ctid::text || {}) limit {}").format(
            f"/{seed}", int(2 * share * stratum.count) + 1
        )
    rows, spent = list[Row](), 0
    found = connection.execute(query, [stratum.method.name, stratum.size_class])
    for place, xmin, size in found.fetchall():
        spent += size
        if share < 1 and rows and spent > stratum.allowance:
            break
        block, line = place[1:-1].split(",")
        rows.append(Row(int(block), int(line), int(xmin), size))
    return sorted(rows)
