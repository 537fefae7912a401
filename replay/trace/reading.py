"""From paths to a trace or a summary."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Self

from replay.errors import ReplayError
from replay.model import filtering
from replay.model.names import Owner, RelationNames
from replay.model.selection import EVERYTHING, Selection
from replay.model.summary import Summary
from replay.model.units import Units
from replay.sources import raw
from replay.sources.heap.relation import HeapSource
from replay.sources.inputs import open_inputs
from replay.sources.listing import list_files, note_on
from replay.sources.protocol import Request, UnitSource, add_fingerprint
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.read import WalSource
from replay.system.files import StrPath
from replay.system.outputs import Guard
from replay.trace.source import TraceSource, check_distinct
from replay.trace.trace import Trace

Paths = StrPath | Sequence[StrPath]

# Looking for datums decompresses every page image, which is many times the work of a scan.
LARGEST_WAL_SEARCHED_UNASKED = 256 << 20


@dataclass(frozen=True)
class Reading:
    """How to read an input."""

    selection: Selection = EVERYTHING
    slice_size: str | int | None = None  # Take files as raw payloads: a size, or "whole".
    datums: bool | None = None  # Look for datums in WAL. None: unless the WAL is large.
    executor: Executor | None = None
    dsn: str | None = field(default=None, repr=False)  # The server that names the relations.
    names: RelationNames | None = None  # Its answer, if it has been asked already.

    def with_dsn(self, dsn: str | None) -> Self:
        return self if dsn is None else replace(self, dsn=dsn)

    def searches(self, wal_size: int) -> bool:
        if self.datums is not None or not self.selection.allows_datums:
            return bool(self.datums) and self.selection.allows_datums
        only_datums = self.selection.kinds and "page_image" not in self.selection.kinds
        return bool(only_datums) or wal_size <= LARGEST_WAL_SEARCHED_UNASKED


def as_list(paths: Paths) -> list[StrPath]:
    given = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not given:
        raise ReplayError("no input was given")
    return given


def fingerprinted(batches: Iterable[Units], summary: Summary) -> Iterator[Units]:
    for units in batches:
        add_fingerprint(units, summary)
        yield units


class OpenInput:
    """The selected units of an input, batch by batch. `summary` is whole after the last."""

    def __init__(
        self, sources: Sequence[UnitSource], reading: Reading, notes: Sequence[str] = ()
    ) -> None:
        self._sources = sources
        self._reading = reading
        self._traces = [source for source in sources if isinstance(source, TraceSource)]
        plans = (source.plan for source in sources if isinstance(source, WalSource))
        self.wal_plan: WalPlan | None = next(plans, None)
        self.summary = Summary(notes=[*notes, *check_distinct(self._traces)])
        self._names = self._fitting_names()

    def _fitting_names(self) -> RelationNames | None:
        names = self._reading.names
        if names is None and self._reading.dsn is not None:
            from replay.sources.server.names import names_from

            names = names_from(self._reading.dsn)
        if names is None or self._reading.slice_size is not None:
            return None
        clusters = {trace.stored.wal.system_id for trace in self._traces if trace.stored.wal}
        if self.wal_plan:
            clusters.add(self.wal_plan.system_id)
        if names.system_id is not None and clusters - {0, names.system_id}:
            self.summary.notes.append(
                "The WAL is from another cluster than the server of --dsn, so its relations keep "
                "their file numbers."
            )
            return None
        return names

    def _owners(self) -> dict[str, Owner]:
        """A trace knows how things stood when it was captured, so it has the last word."""
        owners = dict(self._names.owners) if self._names else {}
        for trace in self._traces:
            owners |= trace.stored.owners
        return owners

    def batches(self, *, keep_bytes: bool = True) -> Iterator[Units]:
        reading, names, summary, owners = self._reading, self._names, self.summary, self._owners()
        selection = reading.selection.with_members(owners)
        find_datums = self.wal_plan is not None and reading.searches(self.wal_plan.size)
        request = Request(selection.lsns, keep_bytes, find_datums, reading.executor)
        for source in self._sources:
            of_source = Summary()
            for units in source.units(request, of_source):
                yield selection.apply(names.rename(units) if names else units)
            summary.merge(of_source.renamed(names) if names else of_source)
        if find_datums and any(isinstance(source, HeapSource) for source in self._sources):
            summary.notes.append("A datum that is in the WAL and in a heap file counts twice.")
        if reading.names is None:  # Whoever asked the server has checked the names too.
            filtering.note_unknown_names(summary, reading.selection, owners)
        filtering.keep_selected(summary, selection)
        filtering.note_units_without_lsn(summary, selection)
        summary.keep_owners(owners)


@contextlib.contextmanager
def open_input(source: Paths | Trace, reading: Reading) -> Iterator[OpenInput]:
    if isinstance(source, Trace):
        yield OpenInput([TraceSource.in_memory(source)], reading)
    elif reading.slice_size is not None:
        size = raw.parse_slice(reading.slice_size)
        passed_over: list[str] = []
        files = list(list_files(as_list(source), passed_over))
        yield OpenInput([raw.RawSource(files, size)], reading, note_on(passed_over))
    else:
        with open_inputs(as_list(source)) as inputs:
            sources: list[UnitSource] = [WalSource(inputs.wal)] if inputs.wal else []
            if inputs.relations:
                sources.append(HeapSource(inputs.relations))
            sources += map(TraceSource.in_file, inputs.traces)
            yield OpenInput(sources, reading, inputs.notes)


def read(
    source: Paths | Trace,
    selection: Selection = EVERYTHING,
    *,
    slice_size: str | int | None = None,
    datums: bool = True,
    executor: Executor | None = None,
    dsn: str | None = None,
) -> Trace:
    """Every selected unit of any input, in memory. The server of `dsn` names its relations."""
    guard = source.guard if isinstance(source, Trace) else Guard()
    with guard, open_input(source, Reading(selection, slice_size, datums, executor, dsn)) as opened:
        return Trace(Units.join(list(opened.batches())), opened.summary, guard)
