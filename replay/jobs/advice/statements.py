"""The SQL that changes how a column is stored."""

from collections.abc import Sequence

from replay.model.server_facts import ColumnFacts


def quoted(name: str) -> str:
    """An identifier that stays on one line, whatever characters it holds."""
    doubled = name.replace('"', '""')
    if name.isprintable():
        return f'"{doubled}"'
    spelled = (c if c.isprintable() and c != "\\" else f"\\+{ord(c):06X}" for c in doubled)
    return f'U&"{"".join(spelled)}"'


def table_name(schema: str, table: str) -> str:
    return f"{quoted(schema)}.{quoted(table)}"


def alter_clauses(column: ColumnFacts, method: str) -> list[str]:
    """The clauses of an ALTER TABLE that give the column's new values this method."""
    alter = f"ALTER COLUMN {quoted(column.column)} SET"
    if method == "none":
        return [f"{alter} STORAGE EXTERNAL"]
    if column.method == "none":
        return [f"{alter} STORAGE EXTENDED", f"{alter} COMPRESSION {method}"]
    return [f"{alter} COMPRESSION {method}"]


def alter_table(schema: str, table: str, clauses: Sequence[str]) -> str:
    """ONLY, because SET STORAGE would otherwise reach children that hold other data."""
    return f"ALTER TABLE ONLY {table_name(schema, table)} {', '.join(clauses)};"
