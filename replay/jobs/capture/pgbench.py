"""Capture a pgbench run on a throw-away cluster."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from replay.errors import ReplayError
from replay.jobs.capture.files import write_trace
from replay.jobs.capture.server import DEFAULT_BUDGET, datums, page_images
from replay.model.selection import EVERYTHING, Selection
from replay.model.summary import Summary
from replay.model.units import DATUM_KINDS, Units
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.postgres.connection import Connection, read_only
from replay.results.capture import CaptureResult
from replay.sources.server.names import read_names
from replay.system.files import StrPath
from replay.system.outputs import check_output, check_output_folder, output_folder
from replay.system.progress import Progress, silent
from replay.trace.reading import Reading, open_input

_CHECKPOINTS = 4


def _datums_in_wal(
    segments: list[Path], connection: Connection, selection: Selection, summary: Summary
) -> Iterator[Units]:
    """For a server that is too old to say how it stores a value."""
    kinds = [
        kind.name for kind in DATUM_KINDS if not selection.kinds or kind.name in selection.kinds
    ]
    reading = Reading(replace(selection, kinds=kinds), names=read_names(connection))
    with open_input(segments, reading) as opened:
        yield from opened.batches()
    summary.merge(replace(opened.summary, wal=None, images_filtered=False))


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
) -> CaptureResult:
    """Run pgbench on a throw-away cluster; one transaction in twenty writes a document."""
    check_output(output)
    found = installation.find(pg)
    if keep_wal is not None:
        check_output_folder(keep_wal)
        if any(Path(keep_wal).glob("?" * 24)):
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
            yield from page_images(written.segments, connection, selection, summary)
            if found.major >= 14:
                tables = replace(selection, relations=selection.relations or ["public.documents"])
                yield from datums(connection, tables, summary, budget, seed, progress)
            elif selection.allows_datums:
                yield from _datums_in_wal(written.segments, connection, selection, summary)

        with read_only(cluster.dsn) as connection:
            result = write_trace(output, batches(connection), summary)
        if keep_wal is not None:
            with output_folder(keep_wal) as draft:
                for segment in written.segments:
                    shutil.copy(segment, draft)  # With the server's mode, which is owner-only.
        return result
