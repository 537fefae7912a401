"""Work on many tables at once, and leave out those that are locked, gone or unreadable."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import psycopg

from replay.postgres.connection import Connection, one_line
from replay.sources.server.catalog import Table

Outcome = TypeVar("Outcome")

LOCK_WAIT = "10s"
_NAMES_IN_A_NOTE = 10


def listed(names: Sequence[str]) -> str:
    shown, more = ", ".join(names[:_NAMES_IN_A_NOTE]), len(names) - _NAMES_IN_A_NOTE
    return f"{shown} and {more:,} more" if more > 0 else shown


class Attempts:
    """After one lock was waited for in vain, no other is waited for."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock_wait = LOCK_WAIT
        self.left_out: dict[Table, str] = {}  # With the reason.

    def run(
        self, tables: Sequence[Table], work: Callable[[Sequence[Table]], Outcome]
    ) -> Iterator[Outcome]:
        """The outcome for all these tables, or else for each one that has one."""
        tables = [table for table in tables if table not in self.left_out]
        if not tables:
            return
        try:
            # Rolling back frees the locks, which are too many to hold for thousands of tables.
            with self._connection.transaction(force_rollback=True):
                self._connection.execute(f"set local lock_timeout = '{self._lock_wait}'")
                outcome = work(tables)
        except psycopg.Error as error:
            if self._connection.closed or self._connection.broken:
                raise
            reason = f'the server said "{error.diag.message_primary or one_line(error)}"'
            if isinstance(error, psycopg.errors.LockNotAvailable):
                self._lock_wait, reason = "1ms", "another session held a lock on it"
            if len(tables) == 1:
                self.left_out[tables[0]] = reason
            else:
                for table in tables:
                    yield from self.run([table], work)
        else:
            yield outcome

    def notes(self) -> list[str]:
        by_reason = defaultdict(list)
        for table, reason in self.left_out.items():
            by_reason[reason].append(table.relation)
        return [
            f"{names[0]} was left out, because {reason}."
            if len(names) == 1
            else f"Each of {listed(names)} was left out, because {reason}."
            for reason, names in by_reason.items()
        ]
