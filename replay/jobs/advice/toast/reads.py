"""How a profile saw the columns being read."""

from collections import defaultdict
from dataclasses import dataclass

from replay.jobs.advice.toast.subjects import Subject
from replay.results.attribution import PLANNER_STATISTICS, TableReads
from replay.results.profile import DECOMPRESSION, ProfileResult

_NOTABLE_PREFIX_PART = 0.05


@dataclass(frozen=True)
class Use:
    """The reads of one column."""

    whole_bytes: float = 0
    whole_values: float = 0
    prefix_values: float = 0
    read_bytes: float = 0  # Whole or not.

    @property
    def is_by_prefix(self) -> bool:
        return self.prefix_values > _NOTABLE_PREFIX_PART * (self.prefix_values + self.whole_values)


def _profiled_name(subject: Subject) -> str:
    """A profile counts a partition under its root."""
    root = subject.first_table.root_relation if subject.first_table else None
    return root or subject.table.relation


def _use(subject: Subject, siblings: list[Subject], table: TableReads) -> Use:
    """Reads of no known column are shared by size among the columns that they may belong to."""
    whole_bytes = whole_values = prefix_values = read_bytes = 0.0
    for reads in table.columns:
        owners = [each for each in siblings if reads.column in (None, each.facts.column)]
        if subject in owners:
            part = subject.prediction.raw_bytes / sum(o.prediction.raw_bytes for o in owners)
            whole_bytes += part * reads.whole_bytes
            whole_values += part * reads.whole_values
            read_bytes += part * reads.bytes
            if reads.column:
                prefix_values += part * reads.prefix_values
            elif subject.facts.sliced:
                prefix_values += reads.prefix_values
    return Use(whole_bytes, whole_values, prefix_values, read_bytes)


def _has_prefix_reads(profile: ProfileResult) -> bool:
    """By its stacks, which do not tell of which table."""
    reads = [caller for caller in profile.callers if caller.direction == DECOMPRESSION]
    by_prefix = sum(caller.share for caller in reads if caller.prefix)
    return by_prefix > _NOTABLE_PREFIX_PART * sum(caller.share for caller in reads)


class Workload:
    """Without a profile, or with one that names no tables, it knows of no read."""

    def __init__(
        self, profile: ProfileResult | None, subjects: list[Subject], database: str | None
    ):
        self.names_tables = bool(profile and profile.attribution)
        self.has_unplaced_prefixes = False
        self.whole_bytes = 0.0  # Of all tables, also those that the input lacks.
        self._uses: dict[Subject, Use] = {}
        if profile and profile.attribution:
            self._place(profile.by_table, subjects, database)
            unplaced = profile.attribution.unplaced
            self.whole_bytes += unplaced.whole_bytes
            placed = sum(table.values for table in profile.by_table)
            self.has_unplaced_prefixes = unplaced.prefix_values > _NOTABLE_PREFIX_PART * placed
        elif profile:
            self.has_unplaced_prefixes = _has_prefix_reads(profile)

    def _place(
        self, tables: list[TableReads], subjects: list[Subject], database: str | None
    ) -> None:
        by_table = defaultdict(list)
        for subject in subjects:
            by_table[_profiled_name(subject)].append(subject)
        for table in tables:
            if table.table != PLANNER_STATISTICS:
                self.whole_bytes += table.whole_bytes
            if database is None or table.database in (None, database):
                siblings = by_table[table.table]
                self._uses |= {subject: _use(subject, siblings, table) for subject in siblings}

    def use(self, subject: Subject) -> Use:
        return self._uses.get(subject, Use())

    def may_read_prefixes(self, subject: Subject) -> bool:
        is_suspect = self.has_unplaced_prefixes and subject.facts.sliced
        return is_suspect or self.use(subject).is_by_prefix
