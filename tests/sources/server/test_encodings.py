"""Databases whose names and values are not UTF-8."""

import json
import os

import pytest

import replay
from tests.servers import captured

SCHEMA = b"""
create table "caf\xe9" ("r\xe9sum\xe9" text, "\xc3\xa9" text[], doc jsonb);
insert into "caf\xe9" select t, array[t], to_jsonb(t) from repeat('\xe9t\xe9', 3000) t;
create index "cl\xe9" on "caf\xe9" ("r\xe9sum\xe9");
grant select on "caf\xe9" to reader;
"""
NAMES = {
    "SQL_ASCII": (r'public."caf\xe9"', os.fsdecode(b"caf\xe9"), {r"r\xe9sum\xe9", "é", "doc"}),
    "LATIN1": ('public."café"', "café", {"résumé", "Ã©", "doc"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("encoding", NAMES)
def test_names_and_values_of_any_bytes(cluster, tmp_path, encoding):
    database, (relation, typed, columns) = encoding.lower(), NAMES[encoding]
    cluster.sql(f"create database {database} encoding '{encoding}' template template0")
    cluster.run_as_owner("psql", "-Xq", "-d", database, "-c", os.fsdecode(SCHEMA))
    cluster.sql("checkpoint")
    values = []
    for user, names in (("postgres", [typed]), ("reader", [])):
        trace = captured(tmp_path, f"{cluster.dsn} dbname={database} user={user}", *names)
        frame = trace.to_pandas()
        own = frame[frame.relation == relation]
        values.append({column: trace.raw(index) for index, column in own.column.items()})
        json.dumps(replay.scan(trace).to_json(), ensure_ascii=False).encode()
    assert set(values[0]) == columns
    assert values[0] == values[1]
    assert b"\xe9t\xe9" * 3000 in values[0].values()
