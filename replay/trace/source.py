"""A trace, saved or in memory, as a source of units."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from replay.errors import InputError
from replay.model.selection import in_lsn_range
from replay.model.summary import Summary
from replay.model.units import Origin, Units
from replay.sources.packing.source import Source
from replay.sources.protocol import Request
from replay.trace.trace import Trace


@dataclass(frozen=True)
class TraceSource:
    label: str
    stored: Summary
    batches: Callable[[], Iterable[Units]]

    @classmethod
    def in_memory(cls, trace: Trace) -> Self:
        return cls("the trace", trace.summary, lambda: [trace.units])

    @classmethod
    def in_file(cls, source: Source) -> Self:
        from replay.trace import trace_file

        stored = trace_file.read_summary(source.path, source.label)
        return cls(source.label, stored, lambda: trace_file.read(source.path, source.label))

    def units(self, request: Request, summary: Summary) -> Iterator[Units]:
        stored, facts, (start, end) = self.stored, self.stored.wal, request.lsns
        if facts is None or start <= facts.first_lsn <= facts.last_lsn < end:
            yield from self.batches()
            summary.merge(stored)
            return
        recounted = Summary()
        for batch in self.batches():
            units = in_lsn_range(batch, request.lsns)
            recounted.add(units)
            yield units
        groups = {group: totals for group, totals in stored.groups.items() if group.column}
        summary.merge(
            replace(
                stored,
                wal=facts.within(start, end),
                groups=recounted.groups | groups,  # A server's own count beats that of a sample.
                estimated=stored.estimated or recounted.estimated,
            )
        )


def check_distinct(traces: Sequence[TraceSource]) -> list[str]:
    """Refuse two copies of a trace. Returns notes on traces that share columns."""
    labels: dict[tuple[object, ...], str] = {}
    columns: set[Origin] = set()
    notes = []
    for trace in traces:
        stored = trace.stored
        first = labels.setdefault((stored.digest, *stored.groups), trace.label)
        if first != trace.label and stored.groups:
            raise InputError(f"{first} and {trace.label} are the same trace; give only one")
        own = {column.origin for column in stored.columns}
        if own & columns:
            notes.append(f"{trace.label} repeats columns; they are added up.")
        columns |= own
    return notes
