"""Read the schema and the rows from the source once, into a private folder."""

import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from psycopg.conninfo import make_conninfo

from replay.errors import ReplayError
from replay.jobs.trial.clone.source import LOCK_SECONDS, Source, reading
from replay.jobs.trial.clone.tables import Table, copied_lines, parse_methods
from replay.postgres import spelling
from replay.postgres.connection import Connection
from replay.postgres.conninfo import parameters
from replay.postgres.installation import Installation
from replay.system import processes
from replay.system.files import StrPath
from replay.system.progress import Progress

_SECRETS = ("sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_NOT_DUMPED = ("acl", "comments", "publications", "subscriptions", "security-labels", "tablespaces")
_NAMES_IN_A_PATTERN = 200
_LARGEST_SCANNED_HEAP = 128 << 20  # A larger one is sampled by page, which reads only those pages.


@dataclass(frozen=True)
class Dump:
    source: Source
    folder: Path

    @property
    def schema(self) -> Path:
        return self.folder / "schema"

    def rows(self, table: Table) -> Path:
        """In the text form of COPY, in the source's encoding."""
        return self.folder / f"rows-{table.members[0].oid}"

    def methods(self, table: Table) -> Path:
        """A line for each row, which says how its values are stored."""
        return self.folder / f"methods-{table.members[0].oid}"


def _exclusions(source: Source) -> Iterator[str]:
    """Patterns for pg_dump. It makes a query for each, so one pattern has many names."""

    def schema_and_name(qualified: str) -> tuple[str, str]:
        found = re.fullmatch(r'("(?:[^"]|"")+"|[^".]+)\.(.+)', qualified, re.DOTALL)
        assert found
        return found[1], found[2]

    by_schema = defaultdict(list)
    for relation in source.not_dumped:
        schema, name = schema_and_name(relation.name)
        by_schema[schema].append(name)
    for schema, names in by_schema.items():
        for first in range(0, len(names), _NAMES_IN_A_PATTERN):
            alternatives = "|".join(names[first : first + _NAMES_IN_A_PATTERN])
            option = f"--exclude-table={schema}.({alternatives})"
            yield os.fsdecode(spelling.encoded(option, source.locale.encoding))


def _dump_schema(dsn: str, dump: Dump, installation: Installation) -> None:
    """Anyone can read a process's arguments, so secrets go by the environment or a private file."""
    encoding = "SQL_ASCII" if dump.source.locale.encoding == "SQL_ASCII" else "UTF8"
    given, environment = parameters(dsn), dict(os.environ, PGCLIENTENCODING=encoding)
    if "password" in given:
        environment["PGPASSWORD"] = given.pop("password")
    service = dump.folder / "service"
    if secrets := [f"{key}={given.pop(key)}\n" for key in _SECRETS if key in given]:
        service.write_text("".join(["[replay]\n", *secrets]))
        environment |= {"PGSERVICEFILE": str(service), "PGSERVICE": "replay"}
    command: list[StrPath] = [installation.program("pg_dump"), "--schema-only", "--format=custom"]
    command += [f"--file={dump.schema}", f"--lock-wait-timeout={LOCK_SECONDS}s", "--no-password"]
    command += [*(f"--no-{part}" for part in _NOT_DUMPED), *_exclusions(dump.source)]
    try:
        processes.run([*command, f"--dbname={make_conninfo(**given)}"], env=environment)
    except ReplayError as error:
        raise ReplayError(f"the schema of the source cannot be read: {error}") from error
    finally:
        service.unlink(missing_ok=True)


def _dump_with_methods(connection: Connection, dump: Dump, table: Table, seed: int) -> None:
    sample = ""
    if table.share < 1:
        by = "bernoulli" if table.heap_bytes <= _LARGEST_SCANNED_HEAP else "system"
        sample = f"tablesample {by} ({100 * table.share:.12f}) repeatable ({seed})"
    outputs = ", ".join([table.methods_sql, *(column.name for column in table.written)])
    query = f"(select {outputs} from {table.own_rows} {sample})"
    counts = Counter[bytes]()
    with dump.rows(table).open("wb") as rows, dump.methods(table).open("wb") as methods:
        for line in copied_lines(connection, query):
            stored, _, values = line.partition(b"\t")
            rows.write(values or b"\n")
            methods.write(stored.rstrip() + b"\n")
            counts[stored] += 1
    table.rows = counts.total()
    table.stored = Counter({parse_methods(stored): count for stored, count in counts.items()})


def _dump_unplanned(connection: Connection, dump: Dump, table: Table, seed: int) -> None:
    """COPY of a table plans nothing, but it can neither sample nor tell a value's method."""
    chance, names = random.Random(seed), ", ".join(column.name for column in table.written)
    with dump.rows(table).open("wb") as rows:
        for member in table.members:
            if member.kind == "p":
                continue
            for line in copied_lines(connection, f"{member.name} ({names})"):
                if chance.random() < table.share:
                    rows.write(line)
                    table.rows += 1


def read(
    dsn: str,
    source: Source,
    installation: Installation,
    folder: Path,
    seed: int,
    progress: Progress,
) -> Dump:
    """All rows come from one snapshot. Each table learns its count of rows, and their methods."""
    dump = Dump(source, folder)
    progress("reading the schema", None)
    _dump_schema(dsn, dump, installation)
    with reading(dsn) as connection:
        for done, table in enumerate(source.tables):
            progress(f"reading {table.name}", done / len(source.tables))
            read_rows = _dump_unplanned if table.runs_code else _dump_with_methods
            read_rows(connection, dump, table, seed)
    return dump
