"""Ask a server for the names of its relations, and the table to which each belongs."""

from replay.model.names import Owner, RelationNames
from replay.postgres.connection import Connection, read_only, sql_file
from replay.sources.server.catalog import snapshot

_SYSTEM_ID_BITS = 2**64 - 1  # SQL gives it as a signed number.


def _system_id(connection: Connection) -> int | None:
    ((may_ask,),) = connection.execute(
        "select has_function_privilege('pg_control_system()', 'execute')"
    )
    if not may_ask:
        return None
    ((system_id,),) = connection.execute("select system_identifier from pg_control_system()")
    return int(system_id) & _SYSTEM_ID_BITS


def read_names(connection: Connection) -> RelationNames:
    with snapshot(connection):
        rows = connection.execute(sql_file(__package__, "names.sql")).fetchall()
        owners = {name: Owner(table, parents, file) for name, table, parents, file in rows}
        return RelationNames(_system_id(connection), owners)


def names_from(dsn: str) -> RelationNames:
    with read_only(dsn) as connection:
        return read_names(connection)
