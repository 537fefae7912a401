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
from replay.results.advise import rough_migration
from replay.results.advise_recommendation import LOCK_TIMEOUT

_COUNTS_IN_A_QUERY = 50

_USAGE = """\
--   psql -X -f FILE                  migrate; it may be stopped at any time, and run again
--   psql -X -f FILE -v progress=1    only count the values that are still in the old method
--   psql -X -f FILE -v undo=1        go back to the old settings and methods"""

_SESSION = f"""\
\\set ON_ERROR_STOP on
\\set AUTOCOMMIT on
SET standard_conforming_strings = on;
{LOCK_TIMEOUT}  -- Other sessions queue behind a waiting ALTER, so it gives up soon.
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
    if len(owners := migration.owners) > 1:
        names = words.listed([quoted(owner) for owner in owners], len(owners))
        yield _comment(f"The tables belong to {names}. Each run takes those that its role owns.")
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
    if rough := [table.relation for table in migration.tables if table.cost.is_rough]:
        yield _comment(rough_migration(rough))
    for table in migration.tables:
        for column, reason in table.left_out:
            name = f"{table_name(table.schema, table.table)}.{quoted(column)}"
            yield _comment(f"The old values of {name} are not rewritten, because {reason}.")


def _switch(name: str) -> str:
    """Opens the part for `-v NAME=1`."""
    return f"\\if :{{?{name}}} \\else \\set {name} 0 \\endif\n\\if :{name}"


def _ownership(owners: Sequence[str]) -> Iterator[str]:
    for number, owner in enumerate(owners):
        yield (
            "SELECT NOT EXISTS (SELECT FROM pg_roles WHERE NOT pg_has_role(oid, 'usage')\n"
            f"    AND rolname = {literal(owner)}) AS is_owner_{number} \\gset\n"
            f"\\if :is_owner_{number} \\else\n"
            f"SELECT {literal(owner)} AS run_this_script_also_as;\n\\endif"
        )


def _by_owner(
    migration: Migration, statements: Callable[[Sequence[TablePlan]], Iterable[str]]
) -> Iterator[str]:
    """A table of another owner would stop the script before the rest is done."""
    tables, owners = [*migration.parents, *migration.tables], migration.owners
    for number, owner in enumerate(owners):
        own = list(statements([table for table in tables if table.owner == owner]))
        yield from [f"\\if :is_owner_{number}", *own, "\\endif"] if own and owners[1:] else own


def _counts(tables: Sequence[TablePlan]) -> Iterator[str]:
    counts = [
        f"SELECT {literal(table.relation)} AS table_name,"
        f" {literal(rewrite.column.column)} AS column_name,\n"
        f"       count(*) FILTER (WHERE {rewrite.is_old_sql}) AS old_values, count(*) AS all_rows\n"
        f"  FROM ONLY {table_name(table.schema, table.table)}"
        for table in tables
        for rewrite in table.forward.rewrites
    ]
    for first in range(0, len(counts), _COUNTS_IN_A_QUERY):
        yield "\nUNION ALL\n".join(counts[first : first + _COUNTS_IN_A_QUERY]) + ";"


def _progress(migration: Migration) -> Iterator[str]:
    yield _comment("The progress. This reads the rows of each table, but none of their values.")
    if any(each.takes_uncompressed for t in migration.tables for each in t.forward.rewrites):
        yield _comment("A large value that does not compress counts as old even afterwards.")
    yield from _by_owner(migration, _counts)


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

    def alters(tables: Sequence[TablePlan]) -> Iterator[str]:
        for table in tables:
            if clauses := steps_of(table).clauses:
                yield alter_table(table.schema, table.table, clauses)

    def calls(tables: Sequence[TablePlan]) -> Iterator[str]:
        return (_call(table, steps_of(table)) for table in tables if steps_of(table).rewrites)

    yield from _by_owner(migration, alters)
    yield from extra_sql
    yield from _by_owner(migration, calls)


def _lines(migration: Migration, client_encoding: str) -> Iterator[str]:
    if not migration.tables and not migration.extra_sql:
        yield _comment("No change to a table is advised, so there is nothing to run.")
        return
    yield from _header(migration)
    yield f"\n\\encoding {client_encoding}\n{_SESSION}\n"
    if len(migration.owners) > 1:
        yield from _ownership(migration.owners)
    yield _switch("progress")
    yield from _progress(migration)
    yield "\\quit\n\\endif\n"
    if any(table.forward.rewrites for table in migration.tables):
        yield sql_file(__package__, "rewrite.sql").decode()
    yield _switch("undo")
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
