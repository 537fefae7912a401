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
    old_bytes: float = 0  # The summed pg_column_size of those that change.
    new_bytes: float = 0  # The same after.
    with_raw: bool = False  # Large uncompressed values are rewritten too.
