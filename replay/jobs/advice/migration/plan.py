"""From the advised changes to what is done to each table, the way back, and the cost."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from replay.jobs.advice.migration import rewrite as rewriting
from replay.jobs.advice.migration.change import Change
from replay.jobs.advice.migration.estimate import ColumnWork, Cost, estimate
from replay.jobs.advice.migration.rewrite import Rewrite, Stored
from replay.jobs.advice.statements import alter_clauses, quoted
from replay.model.server_facts import (
    ColumnFacts,
    ColumnSetting,
    PartitionedTable,
    ServerFacts,
    TableFacts,
)
from replay.model.summary import Summary
from replay.model.units import Origin

_STORAGES = {"p": "PLAIN", "m": "MAIN", "x": "EXTENDED", "e": "EXTERNAL"}
_UNKNOWN_EFFECTS = "this trace does not say what an UPDATE would set off; capture again"


@dataclass
class Steps:
    """What is done to one table, in one direction."""

    clauses: list[str] = field(default_factory=list)  # Of its one ALTER TABLE.
    rewrites: list[Rewrite] = field(default_factory=list)


@dataclass
class TablePlan:
    relation: str
    schema: str
    table: str
    owner: str
    forward: Steps = field(default_factory=Steps)
    backward: Steps = field(default_factory=Steps)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # Columns, with the reason.
    cost: Cost = field(default_factory=Cost)

    @property
    def wal_bytes(self) -> float:
        return self.cost.wal_bytes

    @property
    def bloat_bytes(self) -> float:
        return self.cost.bloat_bytes


@dataclass(frozen=True)
class Migration:
    server: ServerFacts | None
    parents: list[TablePlan]  # Partitioned tables, whose new partitions take over their settings.
    tables: list[TablePlan]
    extra_sql: Sequence[str]

    @property
    def owners(self) -> list[str]:
        return sorted({table.owner for table in (*self.parents, *self.tables)})

    @property
    def wal_bytes(self) -> float:
        return sum(table.wal_bytes for table in self.tables)

    @property
    def bloat_bytes(self) -> float:
        return sum(table.bloat_bytes for table in self.tables)


def _restoring(column: ColumnFacts, setting: ColumnSetting | None, method: str) -> list[str]:
    """The clauses that take back those which gave the column `method`."""
    if setting is None:
        return alter_clauses(replace(column, method=method), column.method)
    alter, clauses = f"ALTER COLUMN {quoted(column.column)} SET", []
    if "none" in (method, column.method):
        clauses.append(f"{alter} STORAGE {_STORAGES[setting.storage]}")
    if method != "none":
        clauses.append(f"{alter} COMPRESSION {setting.own_method or 'default'}")
    return clauses


def _setting(settings: Iterable[ColumnSetting], column: ColumnFacts) -> ColumnSetting | None:
    return next((setting for setting in settings if setting.name == column.column), None)


def _table_plan(
    changes: Sequence[Change],
    table: TableFacts | None,
    server: ServerFacts | None,
    stored: Mapping[Origin, Stored],
) -> TablePlan:
    first = changes[0].column
    plan = TablePlan(first.relation, first.schema, first.table, table.owner if table else "")
    work = []
    for change in changes:
        column, restoring = change.column, []
        if change.alter:
            plan.forward.clauses += alter_clauses(column, change.method)
            setting = _setting(table.shape_columns if table else [], column)
            restoring = _restoring(column, setting, change.method)
        if change.rewrite and (column.update_hazard or not table):
            plan.left_out.append((column.column, column.update_hazard or _UNKNOWN_EFFECTS))
        elif change.rewrite and table:
            own = stored.get(column.origin, {})
            rewrite = Rewrite(column, change.method, change.with_raw, table.tuple_target)
            back = rewriting.backward(rewrite, own)
            plan.forward.rewrites.append(rewrite)
            work.append(ColumnWork(change, rewrite, own))
            if back.method != change.method:
                plan.backward.rewrites.append(back)
            if back.method != column.method:  # The setting was changed before the capture.
                restoring = alter_clauses(replace(column, method=change.method), back.method)
        plan.backward.clauses += restoring
    if table and server and work:
        staying = {c.name for c in table.shape_columns} - {w.change.column.column for w in work}
        others = [stored.get(Origin(table.relation, name), {}) for name in staying]
        plan.cost = estimate(table, server, work, others)
    return plan


def _parent_plans(changes: Sequence[Change], summary: Summary) -> list[TablePlan]:
    """A partitioned table changes with its partitions, if they all end with one method."""
    planned = {change.column.origin: change.method for change in changes}
    members: dict[tuple[str, str, str], list[ColumnFacts]] = defaultdict(list)
    for column in summary.columns:
        for schema, table in column.parents:
            members[schema, table, column.column].append(column)
    server = summary.server
    known = {(t.schema, t.table): t for t in server.partitioned_tables} if server else {}
    plans: dict[tuple[str, str], TablePlan] = {}
    for (schema, table, _), columns in members.items():
        method, *others = {planned.get(column.origin) for column in columns}
        if method is None or others:
            continue
        column, parent = columns[0], known.get((schema, table), PartitionedTable(schema, table, []))
        setting = _setting(parent.columns, column)
        if server and setting:
            own = setting.own_method or server.default_method
            column = replace(column, method=own if setting.storage in "xm" else "none")
        if column.method != method:
            new = TablePlan(f"{schema}.{table}", schema, table, parent.owner)
            plan = plans.setdefault((schema, table), new)
            plan.forward.clauses += alter_clauses(column, method)
            plan.backward.clauses += _restoring(column, setting, method)
    return list(plans.values())


def plan_migration(
    changes: Sequence[Change], summary: Summary, extra_sql: Sequence[str] = ()
) -> Migration:
    """`extra_sql` are the statements of the other recommendations."""
    by_table = defaultdict(list)
    for change in changes:
        by_table[change.column.relation].append(change)
    facts = {table.relation: table for table in summary.tables}
    stored = rewriting.stored_by_column(summary)
    tables = [
        _table_plan(own, facts.get(relation), summary.server, stored)
        for relation, own in by_table.items()
    ]
    return Migration(summary.server, _parent_plans(changes, summary), tables, extra_sql)
