"""The columns that advice can be given on. Partitions that are set up alike count as one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from replay.jobs.advice.toast.columns import pooled
from replay.jobs.advice.toast.values import Values
from replay.model.server_facts import ColumnFacts, TableFacts
from replay.model.summary import Summary
from replay.model.units import Origin
from replay.results import words
from replay.results.advise import ColumnAdvice

_CATALOG_SCHEMAS = ("pg_catalog", "information_schema")
_STATISTICS_TABLES = ("pg_statistic", "pg_statistic_ext_data")


class TableName(NamedTuple):
    schema: str
    name: str
    relation: str  # Both, with quotes where SQL needs them.

    def __str__(self) -> str:
        return self.relation


def is_catalog(column: ColumnAdvice | ColumnFacts) -> bool:
    return column.schema in _CATALOG_SCHEMAS


def is_statistics(column: ColumnAdvice | ColumnFacts) -> bool:
    return column.schema == "pg_catalog" and column.table in _STATISTICS_TABLES


def family_of(column: ColumnFacts, table: TableFacts | None) -> TableName:
    """The partitioned table at the top, if it was captured whole; else the column's own table."""
    if table and table.root and table.root_relation and list(table.root) in column.parents:
        return TableName(*table.root, table.root_relation)
    return TableName(column.schema, column.table, column.relation)


@dataclass(frozen=True, eq=False)
class Subject:
    label: str
    table: TableName
    members: list[ColumnFacts]  # One for each partition, with or without large values.
    first_table: TableFacts | None  # None in a trace of release 0.1.0.
    prediction: ColumnAdvice
    values: Values

    @property
    def facts(self) -> ColumnFacts:
        """What the members have in common."""
        return self.members[0]


def _setup(column: ColumnFacts) -> tuple[object, ...]:
    return column.method, column.storage, not column.stored_in_index, not column.update_hazard


def find_subjects(
    summary: Summary, predictions: Mapping[Origin, ColumnAdvice], values: Mapping[Origin, Values]
) -> list[Subject]:
    """The largest first."""
    tables = {table.relation: table for table in summary.tables}
    alike = defaultdict(list)
    for column in summary.columns:
        if not is_catalog(column):
            family = family_of(column, tables.get(column.relation))
            alike[family, column.column, _setup(column)].append(column)
    setups = Counter((family, name) for family, name, _ in alike)
    subjects = []
    for (family, name, _), members in alike.items():
        sampled = [member.origin for member in members if member.origin in predictions]
        if not sampled:
            continue
        first, prediction = members[0], pooled([predictions[origin] for origin in sampled])
        label = first.origin.label
        if family.relation != first.relation:
            prediction = replace(prediction, relation=str(family), table=family.name)
            label = prediction.label
            if setups[family, name] > 1:
                label += f" in {words.listed([member.relation for member in members], 1)}"
        joined = Values.join([values[origin] for origin in sampled])
        subjects.append(
            Subject(label, family, members, tables.get(first.relation), prediction, joined)
        )
    return sorted(subjects, key=lambda subject: -subject.prediction.raw_bytes)
