"""A migration as a script for psql. It is only ever written, never run."""

import itertools
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from replay.jobs.advice.migration.plan import Migration, Steps, TablePlan
from replay.jobs.advice.statements import alter_table, quoted, table_name
from replay.postgres import spelling
from replay.postgres.connection import sql_file
from replay.postgres.spelling import literal
from replay.results import words

_COUNTS_IN_A_QUERY = 50

_USAGE = """\
--   psql -X -f FILE                  migrate; it may be stopped at any time, and run again
--   psql -X -f FILE -v progress=1    only count the values that are still in the old method
--   psql -X -f FILE -v undo=1        go back to the old settings and methods"""

_SESSION = """\
\\set ON_ERROR_STOP on
\\set AUTOCOMMIT on
SET standard_conforming_strings = on;
SET lock_timeout = '3s';  -- Other sessions queue behind a waiting ALTER, so it gives up soon.
SET statement_timeout = 0;
SET default_transaction_isolation = 'read committed';
SET row_security = off;  -- A policy gives an error, where it would otherwise hide rows."""


def _comment(text: str) -> str:
    """A line break in a name must not end the comment."""
    one_line = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.fill(one_line, 100, initial_indent="-- ", subsequent_indent="-- ")


def _header(migration: Migration) -> Iterator[str]:
    server = migration.server
    of = f" of the database {quoted(server.database)}, as of {server.captured_at}" if server else ""
    yield _comment(f"Changes the compression{of}. Read it, and run it as the tables' owner:")
    yield f"--\n{_USAGE}\n--"
    if growth := sum(table.cost.growth_bytes for table in migration.tables):
        yield _comment(
            f"Expect about {words.size(migration.wal_bytes)} of WAL and "
            f"{words.size(migration.bloat_bytes)} of bloat. The files first grow by up to "
            f"{words.size(growth)}. VACUUM then makes the bloat free for new rows; only VACUUM "
            "FULL or pg_repack gives it back to the file system."
        )
    if images := sum(table.cost.image_bytes for table in migration.tables):
        yield _comment(
            f"Of that WAL, {words.size(images)} is images of the old pages. A page that was "
            "written since the last checkpoint needs none, so a table that was just loaded, or "
            "just read for the first time, takes less."
        )
    for table in migration.tables:
        for column, reason in table.left_out:
            name = f"{table_name(table.schema, table.table)}.{quoted(column)}"
            yield _comment(f"The old values of {name} are not rewritten, because {reason}.")


def _progress(tables: Sequence[TablePlan]) -> Iterator[str]:
    counts = [
        f"SELECT {literal(table.relation)} AS table_name,"
        f" {literal(rewrite.column.column)} AS column_name,\n"
        f"       count(*) FILTER (WHERE {rewrite.is_old_sql}) AS old_values, count(*) AS all_rows\n"
        f"  FROM ONLY {table_name(table.schema, table.table)}"
        for table in tables
        for rewrite in table.forward.rewrites
    ]
    yield _comment("The progress. This reads the rows of each table, but none of their values.")
    if any(rewrite.takes_uncompressed for table in tables for rewrite in table.forward.rewrites):
        yield _comment("A large value that does not compress counts as old even afterwards.")
    for first in range(0, len(counts), _COUNTS_IN_A_QUERY):
        yield "\nUNION ALL\n".join(counts[first : first + _COUNTS_IN_A_QUERY]) + ";"


def _dollar_quoted(text: str) -> str:
    tags = (f"$sql{number or ''}$" for number in itertools.count())
    tag = next(tag for tag in tags if tag not in text)
    return f"{tag} {text} {tag}"


def _call(table: TablePlan, steps: Steps) -> str:
    rewrites = steps.rewrites
    arguments = [
        literal(spelling.identifier(table.schema, table.table)),
        f"names => ARRAY[{', '.join(literal(each.column.column) for each in rewrites)}]::name[]",
        f"methods => ARRAY[{', '.join(literal(each.method) for each in rewrites)}]",
        f"is_old => {_dollar_quoted(' OR '.join(each.is_old_sql for each in rewrites))}",
        f"assignments => {_dollar_quoted(', '.join(each.assignment_sql for each in rewrites))}",
        f"batch_rows => {table.cost.batch_rows}",
    ]
    return "CALL pg_temp.rewrite_old_values(\n    " + ",\n    ".join(arguments) + ");"


def _direction(
    migration: Migration, steps_of: Callable[[TablePlan], Steps], extra_sql: Iterable[str]
) -> Iterator[str]:
    """All settings come first, so that no new value gets the old method during a long rewrite."""
    for table in (*migration.parents, *migration.tables):
        if clauses := steps_of(table).clauses:
            yield alter_table(table.schema, table.table, clauses)
    yield from extra_sql
    for table in migration.tables:
        if steps_of(table).rewrites:
            yield _call(table, steps_of(table))


def _lines(migration: Migration, client_encoding: str) -> Iterator[str]:
    if not migration.tables and not migration.extra_sql:
        yield _comment("No change to a table is advised, so there is nothing to run.")
        return
    yield from _header(migration)
    yield f"\n\\encoding {client_encoding}\n{_SESSION}\n\n\\if :{{?progress}}"
    yield from _progress(migration.tables)
    yield "\\quit\n\\endif\n"
    if any(table.forward.rewrites for table in migration.tables):
        yield sql_file(__package__, "rewrite.sql").decode()
    yield "\\if :{?undo}"
    yield _comment("The way back. It costs about as much as the migration.")
    yield from _direction(migration, lambda table: table.backward, [])
    for statement in migration.extra_sql:
        yield _comment(f"This is not taken back: {statement}")
    yield "\\quit\n\\endif\n"
    yield _comment("The migration.")
    yield from _direction(migration, lambda table: table.forward, migration.extra_sql)


def script(migration: Migration) -> bytes:
    is_sql_ascii = migration.server and migration.server.encoding == "SQL_ASCII"
    encoding = "SQL_ASCII" if is_sql_ascii else "UTF8"
    return spelling.encoded("\n".join(_lines(migration, encoding)) + "\n", encoding)
