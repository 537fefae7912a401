"""What the advice asks a migration to do."""

from dataclasses import dataclass

from replay.model.server_facts import ColumnFacts


@dataclass(frozen=True)
class Change:
    """One column of one table or partition moves to another method."""

    column: ColumnFacts
    method: str  # pglz, lz4 or none
    alter: bool  # New values do not get that method yet.
    rewrite: bool  # Stored values are to get it too.
    values: float = 0  # How many are to be rewritten.
    old_bytes: float = 0  # Their pg_column_size before, summed.
    new_bytes: float = 0  # The same after.
