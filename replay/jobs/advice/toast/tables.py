"""The plan by table: size on disk now and after, and how busy the table is."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from replay.jobs.advice.methods import CODECS, METHODS, other_codec
from replay.jobs.advice.migration.plan import Migration
from replay.jobs.advice.toast.decisions import Decision
from replay.jobs.advice.toast.disk import TableModel
from replay.jobs.advice.toast.pages import CHUNK_SIZE
from replay.jobs.advice.toast.reads import Workload
from replay.jobs.advice.toast.subjects import Subject, TableName
from replay.jobs.advice.toast.values import Values
from replay.model.server_facts import TableFacts
from replay.model.summary import Summary
from replay.model.units import Origin
from replay.results.advise import CodecTime, DiskSize, Outcome, TableAdvice, Total

# A cell is one value of one simulated row, and takes about a microsecond.
_CELLS_FOR_A_TABLE = 40_000
_CELLS_FOR_ALL = 200_000
_ROUGH = 0.1


def _size_now(members: Sequence[TableFacts]) -> DiskSize:
    return DiskSize.of(sum(m.heap_bytes for m in members), sum(m.toast_bytes for m in members))


def _traffic(members: Sequence[TableFacts], values: Values) -> tuple[int, int]:
    """The raw bytes of large values that were read and written.

    The server counts TOAST chunks. For values in a row it only counts rows: an upper bound.
    """
    rows = values.rows
    raw_bytes, is_external = rows["weight"] * rows["raw_size"], rows["is_external"]
    chunks = (rows["weight"] * np.ceil(rows["stored_size"] / CHUNK_SIZE))[is_external].sum()
    in_a_chunk = raw_bytes[is_external].sum() / chunks if chunks else 0
    in_a_row = raw_bytes[~is_external].sum() / max(sum(member.rows for member in members), 1)
    return (
        round(sum(m.chunks_read * in_a_chunk + m.rows_read * in_a_row for m in members)),
        round(sum(m.chunks_written * in_a_chunk + m.rows_written * in_a_row for m in members)),
    )


class _Sizes(NamedTuple):
    after: DiskSize
    after_at_worst: DiskSize  # If values that were not sampled do not compress at all.
    by_method: dict[str, DiskSize]
    reloaded: DiskSize


def _with_unread_columns(sizes: _Sizes, now: DiskSize) -> _Sizes:
    """What the columns that were read do not explain may be the others', and so it stays."""

    def whole(size: DiskSize) -> DiskSize:
        return DiskSize.of(
            size.heap_bytes + max(now.heap_bytes - sizes.reloaded.heap_bytes, 0),
            size.toast_bytes + max(now.toast_bytes - sizes.reloaded.toast_bytes, 0),
        )

    by_method = {method: whole(size) for method, size in sizes.by_method.items()}
    if sizes.after == now:
        return _Sizes(now, now, by_method, now)
    return _Sizes(whole(sizes.after), whole(sizes.after_at_worst), by_method, now)


class _Planner:
    def __init__(
        self,
        summary: Summary,
        values: Mapping[Origin, Values],
        decisions: Sequence[Decision],
        migration: Migration,
    ) -> None:
        self._tables = {table.relation: table for table in summary.tables}
        self._default_method = summary.server.default_method if summary.server else "pglz"
        self._values = values
        self._all_bytes = max(_size_now(summary.tables).total_bytes, 1)
        self._migrations = {table.relation: table for table in migration.tables}
        self._rewrites: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._changes: defaultdict[TableName, dict[str, str]] = defaultdict(dict)
        for decision in decisions:
            subject = decision.subject
            if decision.change_to:
                self._changes[subject.table][subject.facts.column] = decision.change_to
            for member in subject.members if decision.rewrites else ():
                self._rewrites[member.relation][member.column] = decision.best

    def _values_by_column(self, members: Sequence[TableFacts]) -> dict[str, Values]:
        by_column = {}
        for column in members[0].shape_columns:
            origins = [Origin(member.relation, column.name) for member in members]
            if parts := [self._values[origin] for origin in origins if origin in self._values]:
                by_column[column.name] = Values.join(parts)
        return by_column

    def _kept_methods(self, table: TableFacts, values: Mapping[str, Values]) -> dict[str, str]:
        """A column that keeps its codec applies it to more values if their rows get wider."""
        methods = {}
        for column in table.shape_columns:
            codec, own = column.own_method or self._default_method, values.get(column.name)
            if column.storage != "e" and not (own and own.has_method(other_codec(codec))):
                methods[column.name] = codec
        return methods

    def _sizes(self, members: Sequence[TableFacts]) -> _Sizes:
        """For partitions that are alike."""
        now, values = _size_now(members), self._values_by_column(members)
        if not values or not any(member.row_shapes for member in members):
            return _Sizes(now, now, dict.fromkeys(METHODS, now), now)
        # Every table gets an equal part of the work, and a large one more.
        part = len(members) / len(self._tables) + now.total_bytes / self._all_bytes
        cells = min(round(part * _CELLS_FOR_ALL), _CELLS_FOR_A_TABLE)
        model = TableModel(members, values, cells)
        names = [column.name for column in members[0].shape_columns]
        by_method = {method: model.size(dict.fromkeys(names, method)) for method in METHODS}
        after = after_at_worst = now
        if rewrites := self._rewrites[members[0].relation]:
            methods = self._kept_methods(members[0], values) | rewrites
            after = after_at_worst = model.size(methods)
            if model.has_guessed:
                cautious = TableModel(members, values, cells, guesses=False)
                after_at_worst = cautious.size(methods)
        sizes = _Sizes(after, after_at_worst, by_method, model.size({}))
        has_unread_columns = any(member.has_unread_columns for member in members)
        return _with_unread_columns(sizes, now) if has_unread_columns else sizes

    def table(self, name: TableName, subjects: Sequence[Subject]) -> TableAdvice:
        relations = dict.fromkeys(m.relation for subject in subjects for m in subject.members)
        members = [self._tables[relation] for relation in relations if relation in self._tables]
        alike = defaultdict(list)
        for member in members:
            setup = (member.fillfactor, member.tuple_target, *member.shape_columns)
            alike[setup, *self._rewrites[member.relation].items()].append(member)
        parts = [self._sizes(group) for group in alike.values()]
        after = DiskSize.sum(part.after for part in parts)
        doubt = sum(abs(part.after_at_worst.total_bytes - part.after.total_bytes) for part in parts)
        read_bytes, written_bytes = _traffic(members, Values.join([s.values for s in subjects]))
        migrations = [self._migrations[r] for r in relations if r in self._migrations]
        is_partitioned = name.relation != members[0].relation
        return TableAdvice(
            table=str(name),
            partitions=len(members) if is_partitioned else 0,
            changes=self._changes[name],
            now=_size_now(members),
            after=after,
            after_is_rough=doubt > _ROUGH * after.total_bytes,
            reloaded=DiskSize.sum(part.reloaded for part in parts),
            by_method={m: DiskSize.sum(part.by_method[m] for part in parts) for m in METHODS},
            read_bytes=read_bytes,
            written_bytes=written_bytes,
            migration_wal_bytes=round(sum(each.wal_bytes for each in migrations)),
            migration_bloat_bytes=round(sum(each.bloat_bytes for each in migrations)),
            migration_growth_bytes=round(sum(each.cost.growth_bytes for each in migrations)),
            migration_is_rough=any(each.cost.is_rough for each in migrations),
            not_rewritten=dict(pair for each in migrations for pair in each.left_out),
            columns=[subject.prediction for subject in subjects],
        )


def plan_tables(
    summary: Summary,
    values: Mapping[Origin, Values],
    subjects: Sequence[Subject],
    decisions: Sequence[Decision],
    migration: Migration,
    workload: Workload,
) -> list[TableAdvice]:
    """The busiest first: by the profile's reads, and then by the server's own counts."""
    by_table, profiled = defaultdict(list), Counter[str]()
    for subject in subjects:
        if subject.first_table:
            by_table[subject.table].append(subject)
            profiled[str(subject.table)] += round(workload.use(subject).read_bytes)
    planner = _Planner(summary, values, decisions, migration)
    return sorted(
        (planner.table(name, own) for name, own in by_table.items()),
        key=lambda t: (profiled[t.table], t.read_bytes + t.written_bytes, t.now.total_bytes),
        reverse=True,
    )


def _codec_time(outcomes: Sequence[Outcome]) -> CodecTime:
    return CodecTime(
        read_seconds=sum(outcome.read_seconds for outcome in outcomes),
        write_seconds=sum(outcome.write_seconds for outcome in outcomes),
    )


def total(tables: Sequence[TableAdvice], decisions: Sequence[Decision]) -> Total:
    changing = [(d.subject.prediction.by_method, d) for d in decisions if d.change_to in CODECS]
    return Total(
        now=DiskSize.sum(table.now for table in tables),
        after=DiskSize.sum(table.after for table in tables),
        migration_wal_bytes=sum(table.migration_wal_bytes for table in tables),
        migration_bloat_bytes=sum(table.migration_bloat_bytes for table in tables),
        migration_growth_bytes=sum(table.migration_growth_bytes for table in tables),
        codec_now=_codec_time([by_method[each.old_method] for by_method, each in changing]),
        codec_after=_codec_time([by_method[each.best] for by_method, each in changing]),
    )
