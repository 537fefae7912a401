"""Make a trace file from files, a live server, or a pgbench run of our own."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from replay import trace_file
from replay.errors import ReplayError
from replay.files import StrPath, atomic_output, check_output, scratch_folder
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.postgres.connection import Connection, read_only
from replay.progress import Progress, silent
from replay.reading import Paths, Reading, as_list, fingerprinted, open_stream
from replay.results import Result
from replay.sampling import Sampler
from replay.scan_result import scan_result
from replay.selection import EVERYTHING, Selection
from replay.sources.server import catalog
from replay.sources.server import wal as server_wal
from replay.sources.server.tables import TableReader
from replay.summary import Summary
from replay.units import Units, format_lsn

DEFAULT_BUDGET = 256 << 20
_CHECKPOINTS = 4


def _write(output: StrPath, batches: Iterable[Units], summary: Summary) -> Result:
    written = trace_file.write(output, batches, summary)
    return scan_result(summary, "capture", units=written)


def _sampled(batches: Iterable[Units], budget: int, seed: int) -> Iterator[Units]:
    sampler = Sampler(budget, seed, by_column=True)
    for units in batches:
        sampler.add(units)
    yield sampler.finish()


def capture_files(
    source: Paths,
    output: StrPath,
    *,
    reading: Reading | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Result:
    """All units of any input, or with `budget` a sample of about that many raw bytes."""
    check_output(output, as_list(source))
    reading = reading or Reading()
    with open_stream(source, replace(reading, datums=reading.datums is not False)) as stream:
        batches = stream.batches()
        return _write(
            output, _sampled(batches, budget, seed) if budget else batches, stream.summary
        )


def _page_images(
    segments: Paths, connection: Connection, selection: Selection, summary: Summary
) -> Iterator[Units]:
    # Datums are taken from the tables, where they have names, so they are not sought here too.
    reading = Reading(selection, datums=False, names=catalog.file_names(connection))
    with open_stream(segments, reading) as stream:
        yield from stream.batches()
    assert stream.summary.wal
    stream.summary.wal.end = "the end of the capture"
    summary.merge(replace(stream.summary, searched_datums=True))


def _datums(
    connection: Connection,
    selection: Selection,
    summary: Summary,
    budget: int,
    seed: int,
    progress: Progress,
) -> Iterator[Units]:
    if selection.allows_datums and not selection.has_lsn_range:
        reader = TableReader(connection, summary, selection, budget, seed)
        yield from fingerprinted(reader.read(progress), summary)
    else:
        summary.searched_datums = False


def capture_server(
    dsn: str,
    output: StrPath,
    *,
    selection: Selection = EVERYTHING,
    wal_seconds: float | None = None,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """The large values of the selected tables, within `budget` stored bytes, and maybe WAL."""
    check_output(output)
    if not wal_seconds and (selection.has_lsn_range or not selection.allows_datums):
        raise ReplayError("these filters leave no value to capture; page images need --wal SECONDS")
    summary = Summary()

    def batches(connection: Connection, folder: Path) -> Iterator[Units]:
        if wal_seconds:
            start = max(
                server_wal.follow(connection, wal_seconds, folder, progress), selection.lsns[0]
            )
            since = replace(selection, start_lsn=format_lsn(start))
            yield from _page_images(folder, connection, since, summary)
        yield from _datums(connection, selection, summary, budget, seed, progress)

    with read_only(dsn) as connection, scratch_folder() as folder:
        return _write(output, batches(connection, folder), summary)


def capture_pgbench(
    output: StrPath,
    *,
    scale: int = 10,
    transactions: int = 10_000,
    wal_compression: str = "pglz",
    toast_compression: str = "pglz",
    segment_mib: int | None = None,
    keep_wal: StrPath | None = None,
    selection: Selection = EVERYTHING,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    pg: StrPath | None = None,
    progress: Progress = silent,
) -> Result:
    """Run pgbench on a throw-away cluster; one transaction in twenty writes a document."""
    check_output(output)
    found = installation.find(pg)
    if keep_wal and Path(keep_wal).exists() and any(Path(keep_wal).glob("?" * 24)):
        raise ReplayError(f"{keep_wal}: already holds WAL segments; give another folder")
    progress("starting PostgreSQL", None)
    with temporary_cluster(found, workloads.QUIET, segment_mib=segment_mib) as cluster:
        cluster.restart(
            **workloads.checked_setting(cluster, "wal_compression", wal_compression),
            **workloads.checked_setting(cluster, "default_toast_compression", toast_compression),
        )
        progress("filling the tables", None)
        cluster.pgbench("--initialize", "--quiet", f"--scale={scale}")
        scripts = ["-b", "tpcb-like@19", "-f", f"{workloads.add_documents(cluster)}@1"]
        with workloads.written_wal(cluster) as written:
            for stage in range(_CHECKPOINTS):
                progress("running pgbench", stage / _CHECKPOINTS)
                cluster.sql("checkpoint")
                count = max(transactions // _CHECKPOINTS, 1)
                seeding = workloads.seeded(cluster, seed * _CHECKPOINTS + stage)
                cluster.pgbench("-n", f"--scale={scale}", "-t", count, *scripts, *seeding)
        cluster.sql("checkpoint")
        summary = Summary()

        def batches(connection: Connection) -> Iterator[Units]:
            yield from _page_images(written.segments, connection, selection, summary)
            if found.major >= 14:
                tables = replace(selection, relations=selection.relations or ["public.documents"])
                yield from _datums(connection, tables, summary, budget, seed, progress)
            else:
                datums = replace(selection, kinds=["inline_datum", "external_datum"])
                with open_stream(written.segments, Reading(datums)) as stream:
                    yield from stream.batches()
                summary.merge(replace(stream.summary, wal=None))

        if keep_wal:
            Path(keep_wal).mkdir(parents=True, exist_ok=True)
            for segment in written.segments:
                with atomic_output(Path(keep_wal, segment.name), private=True) as draft:
                    shutil.copyfile(segment, draft)
        with read_only(cluster.dsn) as connection:
            return _write(output, batches(connection), summary)
