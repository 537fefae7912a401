"""What depends on a column: its indexes, and whatever makes an UPDATE of it do more."""

import re
from collections import Counter
from collections.abc import Mapping

from replay.postgres.connection import Connection, sql_file
from replay.sources.server.catalog import Table

# Expressions that can return a column's stored datum as it is. PostgreSQL 14 has shorter names.
_PASSES_THROUGH = re.compile(
    r"\{(COALESCE|CASE|NULLIF|MINMAX|ROW)(EXPR)? "
    r"|(^\(|\} )(\{(RELABELTYPE|COLLATE(EXPR)?|COERCETODOMAIN) :arg )+\{VAR"
)
_HAVE_SHORT_KEYS = (3614, 3802)  # tsvector and jsonb, whose GIN keys fit even uncompressed.
_SCHEMAS_IN_PUBLICATIONS = 150000
_NO_SCHEMA_PUBLICATIONS = b"(select 0::oid, 0::oid where false) as none(pnpubid, pnnspid)"


def _column_numbers(table: Table, expressions: str) -> set[int]:
    numbers = set(map(int, re.findall(r":varattno (\d+)", expressions)))
    is_whole_row = 0 in numbers
    return {attribute.number for attribute in table.varlenas} if is_whole_row else numbers


class Dependents:
    """The dictionaries go by a table's oid and a column's number."""

    def __init__(self, connection: Connection, tables: Mapping[int, Table], version: int) -> None:
        self.stored_in_index: dict[tuple[int, int], str] = {}
        self.computed_in_index: dict[tuple[int, int], str] = {}
        self.update_hazards: dict[tuple[int, int], str] = {}
        self.indexes: Counter[int] = Counter()
        self.rows_fetched: Counter[int] = Counter()  # Through the table's indexes.
        self._read_indexes(connection, tables)
        self._read_copies(connection, tables)
        self._read_hazards(connection, tables, version)

    def _read_indexes(self, connection: Connection, tables: Mapping[int, Table]) -> None:
        rows = connection.execute(sql_file(__package__, "indexes.sql"), [list(tables)]).fetchall()
        for oid, name, method, columns, packs, computes_varlena, expressions, fetched in rows:
            table, is_btree, is_gin = tables[oid], method == "btree", method == "gin"
            self.indexes[oid] += 1
            self.rows_fetched[oid] += fetched
            # An index compresses what it keeps of a column by that column's method.
            for number, is_packed in zip(columns, packs, strict=True):
                is_split = is_gin and table.attributes[number - 1].type_oid in _HAVE_SHORT_KEYS
                if number > 0 and is_packed and not is_split:
                    self.stored_in_index.setdefault((oid, number), name)
            if not computes_varlena:
                continue
            for number in _column_numbers(table, expressions):
                if _PASSES_THROUGH.search(expressions):
                    self.stored_in_index.setdefault((oid, number), name)
                elif is_btree:
                    self.computed_in_index.setdefault((oid, number), name)

    def _read_copies(self, connection: Connection, tables: Mapping[int, Table]) -> None:
        query = sql_file(__package__, "copied_into_indexes.sql")
        for oid, number, holder in connection.execute(query, [list(tables)]).fetchall():
            self.stored_in_index.setdefault((oid, number), holder)

    def _read_hazards(
        self, connection: Connection, tables: Mapping[int, Table], version: int
    ) -> None:
        query = sql_file(__package__, "update_hazards.sql")
        if version < _SCHEMAS_IN_PUBLICATIONS:
            query = query.replace(b"pg_publication_namespace", _NO_SCHEMA_PUBLICATIONS)
        for oid, columns, reason in connection.execute(query, {"tables": list(tables)}).fetchall():
            if columns is None:
                columns = [attribute.number for attribute in tables[oid].varlenas]
            for number in columns:
                self.update_hazards.setdefault((oid, number), reason)
