"""Load a table's rows so that they are stored as an arm claims, and check that they are."""

import functools
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from psycopg.rows import class_row

from replay.jobs.trial.clone.dump import Dump
from replay.jobs.trial.clone.schema import CopyError
from replay.jobs.trial.clone.tables import UNCOMPRESSED, Methods, Table, parse_methods
from replay.jobs.trial.engine.server import StorageMethod
from replay.postgres.connection import Connection, encoded, sql_file

_BLOCK_BYTES = 1 << 20
_VARIANTS = (UNCOMPRESSED, "pglz", "lz4")
_PADDING = b"x" * 2100  # TOAST compresses nothing in a row that is shorter than about 2 kB.
_NULL = rb"\N"


@dataclass(frozen=True)
class _Setting:
    """Of one column of one table or partition."""

    table: str
    column: str
    storage: str
    compression: str


class Loader:
    def __init__(self, connection: Connection, dump: Dump, table: Table) -> None:
        self._connection, self._dump, self._table = connection, dump, table
        self._methods = {column.name: table.stored_methods(column) for column in table.toastable}
        leaves = [member.name for member in table.members if member.kind != "p"]
        with connection.cursor(row_factory=class_row(_Setting)) as cursor:
            self._original = cursor.execute(
                sql_file(__package__, "storage.sql"), [leaves]
            ).fetchall()
        self._original = [each for each in self._original if each.column in self._methods]
        self._current = self._original
        self.seconds = 0.0  # Of a plain COPY.

    def _run(self, statement: str) -> None:
        self._connection.execute(encoded(self._connection, statement))

    def _set(self, settings: list[_Setting]) -> None:
        for new, old in zip(settings, self._current, strict=True):
            if new != old:
                self._run(
                    f"alter table only {new.table} alter {new.column} set storage {new.storage},"
                    f" alter {new.column} set compression {new.compression}"
                )
        self._current = settings

    def _copy(self, target: str, blocks: Iterable[bytes]) -> None:
        statement = f"copy {target} from stdin (encoding '{self._dump.source.locale.encoding}')"
        with (
            self._connection.cursor() as cursor,
            cursor.copy(encoded(self._connection, statement)) as copy,
        ):
            for block in blocks:
                copy.write(block)

    def _load_plainly(self) -> Counter[Methods]:
        start = time.perf_counter()
        with self._dump.rows(self._table).open("rb") as rows:
            names = ", ".join(column.name for column in self._table.written)
            target = f"{self._table.name} ({names})" if names else self._table.name
            self._copy(target, iter(functools.partial(rows.read, _BLOCK_BYTES), b""))
        self.seconds = time.perf_counter() - start
        return self._census()

    def _census(self) -> Counter[Methods]:
        table = self._table
        outputs = f"{table.methods_sql}::pg_catalog.text, pg_catalog.count(*)"
        query = f"select {outputs} from {table.own_rows} group by 1"
        counts = self._connection.execute(encoded(self._connection, query))
        return Counter({parse_methods(methods.encode()): rows for methods, rows in counts})

    def load_as(self, method: StorageMethod) -> Counter[Methods]:
        """Every column gets `method`, and keeps it for what the scripts write."""

        def changed(old: _Setting) -> _Setting:
            if method != "external":
                storage = "extended" if old.storage == "external" else old.storage
                return replace(old, storage=storage, compression=method)
            # Numbers and addresses are MAIN by their type, and would gain nothing by moving out.
            stays = old.storage == "main" and not self._methods[old.column]
            return old if stays else replace(old, storage="external")

        self._set([changed(each) for each in self._original])
        stored = self._load_plainly()
        if strays := {each for methods in stored for each in methods} - {UNCOMPRESSED, method}:
            raise CopyError(
                f"{self._table.name} came out with {min(strays)} values, not only {method}"
            )
        return stored

    def load_as_stored(self) -> Counter[Methods]:
        """Each value gets the method that it has in the source, whatever its column says today."""

        def commonest(old: _Setting) -> _Setting:
            for method, _ in self._methods[old.column].most_common(1):
                storage = "extended" if old.storage == "external" else old.storage
                return replace(old, storage=storage, compression=method)
            return old

        self._set([commonest(each) for each in self._original])
        stored = self._load_plainly()
        if self._table.stored and stored != self._table.stored:
            self._load_value_by_value()
            stored = self._census()
        self._set(self._original)
        return stored

    def _variants(self, column: str) -> list[str]:
        used = self._methods.get(column, ())
        return [variant for variant in _VARIANTS if variant == UNCOMPRESSED or variant in used]

    def _staged_lines(self) -> Iterator[bytes]:
        table = self._table
        variants = {column.name: self._variants(column.name) for column in table.written}
        with (
            self._dump.rows(table).open("rb") as rows,
            self._dump.methods(table).open("rb") as all_methods,
        ):
            for number, (row, methods) in enumerate(zip(rows, all_methods, strict=True)):
                method_of = dict(zip(self._methods, parse_methods(methods), strict=True))
                has_compressed = set(method_of.values()) != {UNCOMPRESSED}
                fields = [b"%d" % number, _PADDING if has_compressed else _NULL]
                for column, value in zip(variants, row[:-1].split(b"\t"), strict=True):
                    method = method_of.get(column, UNCOMPRESSED)
                    fields += [value if each == method else _NULL for each in variants[column]]
                yield b"\t".join(fields) + b"\n"

    def _load_value_by_value(self) -> None:
        """Through a table that has a column for each method of each column.

        INSERT keeps a compressed value as it is, and under STORAGE EXTERNAL compresses no other.
        """
        table = self._table
        columns, options, outputs = [], ["alter padding set storage plain"], []
        for position, column in enumerate(table.written):
            names = {f"c{position}_{each}": each for each in self._variants(column.name)}
            columns += [f"{name} {column.base_type}" for name in names]
            outputs.append(f"coalesce({', '.join(names)})")
            for name, method in names.items():
                if method != UNCOMPRESSED:
                    options += [
                        f"alter {name} set storage extended",
                        f"alter {name} set compression {method}",
                    ]
                elif column.is_toastable:
                    options.append(f"alter {name} set storage external")
        self._run(
            f"create temp table replay_staged (line int8, padding text, {', '.join(columns)})"
        )
        self._run(f"alter table pg_temp.replay_staged {', '.join(options)}")
        self._copy("pg_temp.replay_staged", self._staged_lines())
        written = [column.name for column in table.written]
        self._set(
            [
                replace(each, storage="external")
                if each.storage == "extended" and each.column in written
                else each
                for each in self._current
            ]
        )
        self._run(f"truncate {table.own_rows}")
        self._run(
            f"insert into {table.name} ({', '.join(written)}) overriding system value"
            f" select {', '.join(outputs)} from pg_temp.replay_staged order by line"
        )
        self._run("drop table pg_temp.replay_staged")
