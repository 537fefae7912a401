"""From paths to a trace or a summary."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

from replay.cyext import loop
from replay.errors import InputError, ReplayError
from replay.model import filtering
from replay.model.selection import EVERYTHING, Selection
from replay.model.summary import Summary
from replay.model.units import Origin, Units
from replay.sources import raw, relation, wal
from replay.sources.inputs import Inputs, list_files, open_inputs
from replay.sources.streams import Source
from replay.system import cpu
from replay.system.files import StrPath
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
    names: Mapping[str, str] = field(default_factory=dict)  # For the file numbers in WAL.

    def searches(self, wal_size: int) -> bool:
        if self.datums is not None or not self.selection.allows_datums:
            return bool(self.datums) and self.selection.allows_datums
        only_datums = self.selection.kinds and "page_image" not in self.selection.kinds
        return bool(only_datums) or wal_size <= LARGEST_WAL_SEARCHED_UNASKED


def as_list(paths: Paths) -> list[StrPath]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ReplayError("no input was given")
    return given


def fingerprinted(batches: Iterable[Units], summary: Summary) -> Iterator[Units]:
    for units in batches:
        summary.fingerprint += loop.checksum(cpu.crc32c(), units.streams.packed().data)
        yield units


class Stream:
    """The selected units of an input, batch by batch. `summary` is whole after the last."""

    def __init__(self, source: Paths | Trace, reading: Reading, inputs: Inputs) -> None:
        self._source = source
        self._reading = reading
        self.inputs = inputs
        self.summary = Summary(notes=list(inputs.notes))

    def _from_files(self, keep_bytes: bool) -> Iterator[Units]:
        reading, inputs, summary = self._reading, self.inputs, self.summary
        if reading.slice_size is not None and not isinstance(self._source, Trace):
            size = raw.parse_slice(reading.slice_size)
            for file in list_files(as_list(self._source)):
                yield from fingerprinted(raw.read(file.source, file.name, size), summary)
        if inputs.wal:
            summary.searched_datums = reading.searches(inputs.wal.size)
            for units in wal.read(
                inputs.wal,
                summary,
                lsns=reading.selection.lsns,
                keep_images=keep_bytes,
                find_datums=summary.searched_datums,
                executor=reading.executor,
            ):
                names = [Origin(reading.names.get(name, name)) for name, _ in units.origins]
                yield replace(units, origins=names)
            if summary.searched_datums and inputs.relations:
                summary.notes.append("A datum that is in the WAL and in a heap file counts twice.")
        yield from fingerprinted(
            relation.read(inputs.relations, summary, reading.executor), summary
        )

    def _stored(self, source: Source, summary: Summary) -> Iterator[Units]:
        from replay.trace import trace_file

        return trace_file.read(source.path, source.label, summary)

    def _from_traces(self, lsns: Selection) -> Iterator[Units]:
        labels: dict[tuple[object, ...], str] = {}
        for source in self.inputs.traces:
            stored = Summary()
            yield from filtering.in_lsn_range(self._stored(source, stored), stored, lsns)
            first = labels.setdefault((stored.digest, *stored.groups), source.label)
            if first != source.label and stored.groups:
                raise InputError(f"{first} and {source.label} are the same trace; give only one")
            named = {column.origin for column in self.summary.columns}
            if any(column.origin in named for column in stored.columns):
                stored.notes.append(f"{source.label} repeats columns; they are added up.")
            self.summary.merge(stored)
        if isinstance(self._source, Trace):
            stored = replace(self._source.summary)
            yield from filtering.in_lsn_range([self._source.units], stored, lsns)
            self.summary.merge(stored)

    def batches(self, *, keep_bytes: bool = True) -> Iterator[Units]:
        selection = self._reading.selection
        lsns = Selection(start_lsn=selection.start_lsn, end_lsn=selection.end_lsn)
        for units in map(lsns.apply, self._from_files(keep_bytes)):
            self.summary.add(units)
            yield selection.apply(units)
        yield from map(selection.apply, self._from_traces(lsns))
        if not self._reading.names:  # Else a server's catalog has checked them.
            filtering.note_unknown_names(self.summary, selection)
        filtering.keep_selected(self.summary, selection)


@contextlib.contextmanager
def open_stream(source: Paths | Trace, reading: Reading) -> Iterator[Stream]:
    if isinstance(source, Trace) or reading.slice_size is not None:
        yield Stream(source, reading, Inputs())
    else:
        with open_inputs(as_list(source)) as inputs:
            yield Stream(source, reading, inputs)


def read(
    source: Paths | Trace,
    selection: Selection = EVERYTHING,
    *,
    slice_size: str | int | None = None,
    datums: bool = True,
    executor: Executor | None = None,
) -> Trace:
    """Every selected unit of any input, in memory."""
    with open_stream(source, Reading(selection, slice_size, datums, executor)) as stream:
        return Trace(Units.join(list(stream.batches())), stream.summary)
