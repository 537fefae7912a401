"""Find the tables that cannot be queried without running code that a user wrote.

Before it plans any query on a table, the server simplifies the expressions of its indexes and
extended statistics, with the rights of whoever asked. That calls every immutable function whose
arguments are constants, and looks into SQL functions for more. No setting turns it off.

Functions in C count as part of the server, since only a superuser can install them.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from replay.postgres.connection import Connection, sql_file

_LONGEST_WHOLE_NAME = 59  # The server cuts names at 63 bytes, so a longer word may mean this one.
_TOKEN = re.compile(r"[{}]|(?:\\.|[^\s{}\\])+", re.DOTALL)
_FUNCTION_FIELDS = (":funcid", ":opfuncid")


class _Function(NamedTuple):
    name: str
    takes_plain_arguments: bool  # None has a default, or a type that a user's cast could apply to.
    inlined_body: str | None  # Of a SQL function that the planner may merge into the expression.


@dataclass
class _Node:
    """A node of an expression, as the catalog stores it."""

    kind: str = ""
    function: int = 0
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_column(self) -> bool:
        return self.kind == "VAR" or (self.kind == "RELABELTYPE" and self.children[0].is_column)


def _calls(tree: str) -> Iterator[_Node]:
    open_nodes, previous = [_Node()], ""
    for token in _TOKEN.findall(tree):
        if token == "{":
            open_nodes.append(_Node())
        elif token == "}":
            node = open_nodes.pop()
            open_nodes[-1].children.append(node)
            if node.function:
                yield node
        elif previous == "{":
            open_nodes[-1].kind = token
        elif previous in _FUNCTION_FIELDS and token.isdigit():
            open_nodes[-1].function = int(token)
        previous = token


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _may_name_user_code(body: str, user_names: Collection[str]) -> bool:
    """With only pg_catalog in the search path, a user's object is reached by a dotted name."""
    if "." not in body:
        return False
    words = _words(body)
    if "operator" in words or "u&" in body.lower():
        return True
    return any(_words(n) <= words or len(n.encode()) > _LONGEST_WHOLE_NAME for n in user_names)


def _may_run(call: _Node, function: _Function, user_names: Collection[str]) -> bool:
    """A call with a column as an argument cannot be computed ahead of time."""
    if not function.takes_plain_arguments or not any(child.is_column for child in call.children):
        return True
    body = function.inlined_body
    return body is not None and _may_name_user_code(body, user_names)


def tables_that_run_code(connection: Connection, tables: Collection[int]) -> dict[int, str]:
    """Those of these tables that a query must not touch, each with the reason."""
    rows = connection.execute(sql_file(__package__, "planned_expressions.sql"), [list(tables)])
    calls = [(table, holder, call) for table, holder, tree in rows for call in _calls(tree)]
    if not calls:
        return {}
    called = list({call.function for _, _, call in calls})
    rows = connection.execute(sql_file(__package__, "user_functions.sql"), [called])
    functions = {oid: _Function(*fields) for oid, *fields in rows}
    user_names = []
    if any(function.inlined_body for function in functions.values()):
        rows = connection.execute(sql_file(__package__, "user_names.sql"))
        user_names = [name for (name,) in rows]
    return {
        table: f"any query on it could run the function {function.name}, which {holder} calls"
        for table, holder, call in calls
        if (function := functions.get(call.function)) and _may_run(call, function, user_names)
    }


def has_send_functions(connection: Connection) -> bool:
    """Whether any type is turned into its binary form by a function that is not in C."""
    ((found,),) = connection.execute(
        "select exists (select from pg_type t join pg_proc p on p.oid = t.typsend"
        " where t.typsend::oid >= 16384 and p.prolang not in (12, 13))"
    )
    return bool(found)
