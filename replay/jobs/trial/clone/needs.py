"""Find the relations that scripts need, from their words and the catalog. Nothing is run."""

import re
from collections import defaultdict
from collections.abc import Collection

from replay.postgres.connection import Connection, sql_file

_PG_CLASS = 1259
_LONGEST_NAME = 63

_Object = tuple[int, int]  # The OID of a catalog, and that of a row in it.


def words(text: str) -> set[str]:
    """All that may be a name. Strings count too, since they can hold names and whole statements."""
    text = re.sub(r"^\s*--.*", "", text, flags=re.MULTILINE)
    # PostgreSQL folds only ASCII letters, as bytes.lower does.
    plain = {word.encode().lower().decode() for word in re.findall(r"[^\W\d][\w$]*", text)}
    quoted = {name.replace('""', '"') for name in re.findall(r'(?="((?:[^"\n]|"")+)")', text)}
    return {name.encode()[:_LONGEST_NAME].decode(errors="ignore") for name in plain | quoted}


def needed_relations(
    connection: Connection, text: str, search_path: Collection[str], named: Collection[int]
) -> set[int]:
    """The OIDs of `named`, of the relations that `text` mentions, and of all that these need."""
    names: dict[_Object, tuple[str, str]] = {}
    bodies: dict[_Object, str] = {}
    for catalog, oid, schema, name, body in connection.execute(sql_file(__package__, "names.sql")):
        names[catalog, oid], bodies[catalog, oid] = (schema, name), body
    needs: defaultdict[_Object, list[tuple[_Object, str | None]]] = defaultdict(list)
    for row in connection.execute(sql_file(__package__, "needs.sql")):
        needs[row[0], row[1]].append(((row[2], row[3]), row[4]))

    mentioned = words(text)
    found = {(_PG_CLASS, oid) for oid in named}
    while True:
        reached = {
            each
            for each, (schema, name) in names.items()
            if name in mentioned and (schema in search_path or schema in mentioned)
        }
        for each in found:
            reached |= {
                other for other, command in needs[each] if not command or command in mentioned
            }
        if reached <= found:
            return {oid for catalog, oid in found if catalog == _PG_CLASS}
        for each in reached - found:
            mentioned |= words(bodies.get(each, ""))
        found |= reached
