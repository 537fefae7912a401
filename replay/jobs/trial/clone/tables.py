"""The relations that a trial copies, as the source's catalog describes them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from psycopg.rows import class_row

from replay.postgres.connection import Connection, encoded, server_encoding, sql_file
from replay.sources.server.user_code import tables_that_run_code

# How one row is stored: pglz, lz4 or NULL for each column that TOAST may compress.
Methods = tuple[str, ...]
UNCOMPRESSED = "NULL"

_PROBED_ROWS = 20
_ALLOWED_EXPANSION = 8


@dataclass(frozen=True)
class Relation:
    oid: int
    name: str  # With its schema, and quoted for SQL.
    kind: str  # As in pg_class.
    parent: int | None  # Of a partition.
    may_select: bool
    has_row_security: bool
    is_populated: bool


@dataclass(frozen=True)
class Column:
    name: str  # Quoted for SQL.
    base_type: str
    is_toastable: bool
    is_external: bool  # By its STORAGE.
    is_generated: bool


@dataclass
class Table:
    """What is read and loaded as one: a table, a materialized view, or a tree of partitions."""

    members: list[Relation]  # Parents come before their partitions.
    columns: list[Column]
    source_bytes: int  # With TOAST, and without indexes.
    heap_bytes: int
    # Planning a query on it could run a user's function, so only COPY may read it.
    runs_code: bool
    expansion: float = 1.0  # The size of its values as text, over their size on disk.
    share: float = 1.0  # Of its rows, that are to be copied.
    rows: int = 0
    stored: Counter[Methods] = field(default_factory=Counter)  # Empty if that is unknown.

    @property
    def name(self) -> str:
        return self.members[0].name

    @property
    def budget_bytes(self) -> float:
        """Its size on disk, or more if it is so well compressed that loading it would take long."""
        return self.source_bytes * max(self.expansion / _ALLOWED_EXPANSION, 1)

    @property
    def own_rows(self) -> str:
        """For a FROM clause. Tables that inherit from this one are copied apart."""
        return self.name if self.members[0].kind == "p" else f"only {self.name}"

    @property
    def toastable(self) -> list[Column]:
        return [column for column in self.columns if column.is_toastable]

    @property
    def written(self) -> list[Column]:
        return [column for column in self.columns if not column.is_generated]

    @property
    def methods_sql(self) -> str:
        methods = ", ".join(f"pg_catalog.pg_column_compression({c.name})" for c in self.toastable)
        return f"array[{methods}]::pg_catalog.text[]"

    @property
    def made_by_hand(self) -> list[Relation]:
        """pg_dump locks each partition, and a right to read the parent is not enough for that."""
        partitions = self.members[1:]
        return [] if all(each.may_select for each in partitions) else partitions

    def stored_methods(self, column: Column) -> Counter[str]:
        """How many of its values each method compressed."""
        position, counts = self.toastable.index(column), Counter[str]()
        for methods, rows in self.stored.items():
            counts[methods[position]] += rows
        del counts[UNCOMPRESSED]
        return counts


def parse_methods(array: bytes) -> Methods:
    """From the text of what `methods_sql` gives."""
    return tuple(filter(None, array.decode().strip("{}\n").split(",")))


def copied_lines(connection: Connection, what: str) -> Iterator[bytes]:
    """The rows of a table or a query, in the text form of COPY and in the database's encoding."""
    statement = f"copy {what} to stdout (encoding '{server_encoding(connection)}')"
    with connection.cursor() as cursor, cursor.copy(encoded(connection, statement)) as copy:
        yield from map(bytes, copy)


def all_relations(connection: Connection) -> list[Relation]:
    with connection.cursor(row_factory=class_row(Relation)) as cursor:
        return cursor.execute(sql_file(__package__, "relations.sql")).fetchall()


def _obstacle(members: Sequence[Relation]) -> str | None:
    if any(member.kind == "f" for member in members):
        return "it has foreign data, which a trial never reads"
    if not members[0].may_select:
        return "this role may not SELECT from it"
    if not members[0].is_populated:
        return "it is a materialized view that has not been refreshed yet"
    if members[0].has_row_security:
        return "row security applies to this role, and its policies would run with our rights"
    return None


def _expansion(connection: Connection, table: Table) -> float:
    """From a few rows, which the server turns into text as it will for the copy."""
    if not table.toastable:
        return 1.0
    names = [column.name for column in table.columns]
    sizes = " + ".join(f"coalesce(pg_column_size({name}), 0)::int8" for name in names)
    query = f"(select {sizes}, {', '.join(names)} from {table.own_rows} limit {_PROBED_ROWS})"
    stored_bytes = text_bytes = 0
    for line in copied_lines(connection, query):
        stored_bytes += int(line.partition(b"\t")[0])
        text_bytes += len(line)
    return text_bytes / stored_bytes if stored_bytes else 1.0


def _table(connection: Connection, members: list[Relation]) -> Table:
    with connection.cursor(row_factory=class_row(Column)) as cursor:
        columns = cursor.execute(sql_file(__package__, "columns.sql"), [members[0].oid]).fetchall()
    oids = [member.oid for member in members]
    ((source_bytes, heap_bytes),) = connection.execute(
        "select sum(pg_table_size(member))::int8, sum(pg_relation_size(member))::int8"
        "  from unnest(%s::oid[]) as member",
        [oids],
    )
    runs_code = bool(tables_that_run_code(connection, oids))
    table = Table(members, columns, source_bytes, heap_bytes, runs_code)
    if not runs_code:
        table.expansion = _expansion(connection, table)
    return table


def describe(
    connection: Connection, needed: Collection[Relation]
) -> tuple[list[Table], dict[str, str]]:
    """The tables that can be copied, and by the name of each other one, why it cannot."""
    oids = {relation.oid for relation in needed}
    partitions = defaultdict(list)
    for relation in needed:
        partitions[relation.parent].append(relation)
    tables, left_out = [], {}
    for root in needed:
        if root.kind in "vS" or root.parent in oids:
            continue
        members = [root]
        for member in members:
            members.extend(partitions[member.oid])
        if obstacle := _obstacle(members):
            left_out[root.name] = obstacle
            continue
        table = _table(connection, members)
        if table.runs_code and table.made_by_hand:
            left_out[root.name] = (
                "its indexes call a user's function, so it must be read by partition, "
                "and this role may not SELECT from each"
            )
        else:
            tables.append(table)
    return tables, left_out


def share_budget(tables: Sequence[Table], budget: int) -> None:
    """Small tables stay whole, and the large ones get equal parts of what is left."""
    left = float(budget)
    for done, table in enumerate(sorted(tables, key=lambda table: table.budget_bytes)):
        allowed = min(left / (len(tables) - done), table.budget_bytes)
        table.share = allowed / table.budget_bytes if table.budget_bytes else 1.0
        left -= allowed
