"""Create the source's objects in a copy, always as its ordinary role."""

import contextlib
import itertools
import re

import psycopg

from replay.errors import ReplayError
from replay.jobs.trial.clone.dump import Dump
from replay.jobs.trial.clone.source import count_parts
from replay.jobs.trial.engine.server import Server
from replay.postgres.connection import Connection, encoded, sql_file
from replay.system import processes
from replay.system.files import StrPath

# Extensions are there already, foreign keys must suit a sample, and the role sees every row.
_SKIPPED = re.compile(r"\d+; \d+ \d+ (EXTENSION|FK CONSTRAINT|POLICY|ROW SECURITY|USER MAPPING) ")
_MATERIALIZED_VIEW = re.compile(r"\d+; 1259 (\d+) MATERIALIZED VIEW ")
_REFUSAL = re.compile(r"could not execute query: ERROR: +(.*)\n((?:(?!pg_restore: ).*\n)*)")


class CopyError(ReplayError):
    """An arm's server cannot hold what the source holds."""


class Schema:
    """The dump has all types and functions. Those that fail matter only if a table needs them."""

    def __init__(self, server: Server, dump: Dump, connection: Connection) -> None:
        self._server, self._dump, self._source = server, dump, dump.source
        self._connection = connection
        self._pg_restore = server.arm.installation.program("pg_restore")
        self._log = dump.folder / "restore.log"
        self._log.write_text("")

    def _run(self, *statements: str) -> None:
        for statement in statements:
            self._connection.execute(encoded(self._connection, statement))

    def _restore(self, entries: list[str]) -> None:
        server, listing = self._server, self._dump.folder / "entries"
        listing.write_text("\n".join(entries))
        command: list[StrPath] = [self._pg_restore, "--no-owner", f"--use-list={listing}"]
        command += [f"--username={server.user}", f"--dbname={server.database}", self._dump.schema]
        with (
            self._log.open("ab") as log,
            processes.child(command, env=server.cluster.environment, stdout=log, stderr=log) as run,
        ):
            run.wait()

    def _restore_section(self, section: str) -> None:
        """A materialized view becomes a table, since its query might not give the same rows."""
        listed = processes.run(
            [self._pg_restore, "--list", f"--section={section}", self._dump.schema]
        )
        entries = (line for line in listed.split("\n") if not _SKIPPED.match(line))
        for view, group in itertools.groupby(entries, _MATERIALIZED_VIEW.match):
            if view:
                self._run(*self._source.by_hand[int(view[1])].creation)
            else:
                self._restore(list(group))

    def _failure(self, name: str, what: str) -> CopyError:
        refusals = _REFUSAL.findall(self._log.read_text(errors="replace"))
        reasons = [
            reason
            for reason, command in refusals
            if name in command and "does not exist" not in reason
        ]
        reasons += [reason for reason, command in refusals if name in command]
        reasons.append("pg_restore gave no reason")
        return CopyError(f"{what} {name} could not be created: {reasons[0]}")

    def _parts(self) -> dict[str, tuple[int, ...]]:
        with self._connection.transaction():
            self._run("set local search_path = pg_catalog, pg_temp")
            return count_parts(self._connection, list(self._source.parts))

    def create_tables(self) -> None:
        self._restore_section("pre-data")
        created = self._parts()
        for table in self._source.tables:
            by_hand = set(table.made_by_hand)
            for member in table.members:
                if member in by_hand:
                    self._run(*self._source.by_hand[member.oid].creation)
                elif member.name not in created:
                    raise self._failure(member.name, "the table")

    def create_indexes(self) -> None:
        """With triggers and statistics objects."""
        # These partitions are not in the dump. They get their parent's indexes when they return.
        detached = [
            (table.name, member)
            for table in self._source.tables
            for member in table.made_by_hand
            if member.parent == table.members[0].oid
        ]
        for parent, partition in detached:
            self._run(f"alter table {parent} detach partition {partition.name}")
        self._log.write_text("")
        self._restore_section("post-data")
        for parent, partition in detached:
            bound = self._source.by_hand[partition.oid].bound
            self._run(f"alter table {parent} attach partition {partition.name} {bound}")
        for by_hand in self._source.by_hand.values():
            self._run(*by_hand.indexes)
        for name, counts in self._parts().items():
            if any(
                ours < theirs for ours, theirs in zip(counts, self._source.parts[name], strict=True)
            ):
                raise self._failure(name, "an index, trigger or statistics object of")

    def add_foreign_keys(self) -> list[str]:
        """Returns notes. A sample may lack the rows that a key refers to."""
        notes = []
        for key in self._source.foreign_keys:
            add = f"alter table {key.table} add constraint {key.name} {key.definition}"
            with contextlib.suppress(psycopg.errors.ForeignKeyViolation):
                self._run(add)
                continue
            try:
                self._run(f"{add} not valid")
            except psycopg.errors.WrongObjectType:  # A partitioned table before PostgreSQL 18.
                notes.append(
                    f"The foreign key {key.name} of {key.table} is left out, because the "
                    "sample lacks rows that it refers to."
                )
        return notes

    def _highest_use(self, sequence: str) -> int | None:
        query = sql_file(__package__, "sequence_columns.sql")
        highest = []
        for table, column in self._connection.execute(query, {"name": sequence}).fetchall():
            maximum = f"select pg_catalog.max({column}) from {table}"
            ((value,),) = self._connection.execute(encoded(self._connection, maximum))
            highest.append(value)
        return max((value for value in highest if value is not None), default=None)

    def set_sequences(self) -> None:
        """SELECT on a table does not show its sequence, which then goes on from the copied rows."""
        for name, last in self._source.sequences.items():
            # The rows may hold numbers that the sequence never gave.
            with contextlib.suppress(psycopg.errors.NumericValueOutOfRange):
                self._connection.execute(
                    "select pg_catalog.setval(pg_catalog.to_regclass(%s), %s::pg_catalog.int8)",
                    [name, self._highest_use(name) if last is None else last],
                )
