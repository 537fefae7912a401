"""Capture from a live server."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from replay.errors import ReplayError
from replay.jobs.capture.files import write_trace
from replay.model.filtering import note_units_without_lsn
from replay.model.selection import EVERYTHING, Selection
from replay.model.summary import Summary
from replay.model.units import Units, format_lsn
from replay.postgres.connection import Connection, read_only
from replay.results.capture import CaptureResult
from replay.sources.server import wal as server_wal
from replay.sources.server.names import read_names
from replay.sources.server.tables import TableReader
from replay.system.files import StrPath, scratch_folder
from replay.system.outputs import check_output
from replay.system.progress import Progress, silent
from replay.trace.reading import Paths, Reading, fingerprinted, open_input

DEFAULT_BUDGET = 256 << 20


def page_images(
    segments: Paths, connection: Connection, selection: Selection, summary: Summary
) -> Iterator[Units]:
    # Datums are taken from the tables, where they have names, so they are not sought here too.
    reading = Reading(selection, datums=False, names=read_names(connection))
    with open_input(segments, reading) as opened:
        yield from opened.batches()
    assert opened.summary.wal
    opened.summary.wal.end = "the end of the capture"
    summary.merge(replace(opened.summary, searched_datums=True))


def datums(
    connection: Connection,
    selection: Selection,
    summary: Summary,
    budget: int,
    seed: int,
    progress: Progress,
    *,
    catalogs: bool = True,
) -> Iterator[Units]:
    """A sample of the tables' large values. `summary` is whole after the last batch.

    Without `catalogs`, the only system catalogs that are read are the planner's statistics.
    """
    if not selection.allows_datums:
        summary.searched_datums = False
        return
    reader = TableReader(connection, summary, selection, budget, seed, catalogs=catalogs)
    yield from fingerprinted(reader.read(progress), summary)
    summary.keep_owners(read_names(connection).owners)
    note_units_without_lsn(summary, selection)


def capture_server(
    dsn: str,
    output: StrPath,
    *,
    selection: Selection = EVERYTHING,
    wal_seconds: float | None = None,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    progress: Progress = silent,
) -> CaptureResult:
    """The large values of the selected tables, within `budget` stored bytes, and maybe WAL."""
    check_output(output)
    if not wal_seconds and not selection.allows_datums:
        raise ReplayError("these filters leave no value to capture; page images need --wal SECONDS")
    if not wal_seconds and selection.has_lsn_range:
        raise ReplayError("an LSN range applies only to WAL, which needs --wal SECONDS")
    summary = Summary()

    def batches(connection: Connection, folder: Path) -> Iterator[Units]:
        if wal_seconds:
            start = max(
                server_wal.follow(connection, wal_seconds, folder, progress), selection.lsns[0]
            )
            since = replace(selection, start_lsn=format_lsn(start))
            yield from page_images(folder, connection, since, summary)
        yield from datums(connection, selection, summary, budget, seed, progress)

    with read_only(dsn) as connection, scratch_folder() as folder:
        return write_trace(output, batches(connection, folder), summary)
