"""Read files, a server or both into a sample."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from replay.errors import InputError
from replay.jobs.advice.sample import Collector, Sample
from replay.model.selection import Selection
from replay.model.summary import Summary
from replay.model.units import Kind
from replay.sources.wal.plan import WalPlan
from replay.system.progress import Progress
from replay.trace.reading import OpenInput, Paths, Reading, open_input
from replay.trace.trace import Trace


@dataclass(frozen=True)
class Gathered:
    sample: Sample
    summary: Summary
    wal_plan: WalPlan | None  # Its files can be read for as long as the block of `gather` lasts.


def _all_units(opened: OpenInput, collector: Collector) -> Summary:
    for units in opened.batches():
        collector.add(units)
    return opened.summary


def _page_images(opened: OpenInput, collector: Collector) -> Summary:
    """A server gives its values by column, so those of the files would count twice."""
    for units in opened.batches():
        collector.add(units.select(units.rows["kind"] == Kind.page_image))
    whole = opened.summary
    if not whole.wal:
        raise InputError("with --dsn, the values come from the server, so INPUT has to be WAL")
    images = {group: n for group, n in whole.groups.items() if group.kind == Kind.page_image.name}
    return replace(
        whole,
        groups=images,
        columns=[],
        tables=[],
        server=None,
        searched_datums=True,
        incomplete_datums=0,
        datums_filtered=False,
        columns_filtered=False,
    )


def _server_values(
    dsn: str, selection: Selection, collector: Collector, progress: Progress
) -> Summary:
    # Imported here, since advice on files should not wait for the database driver.
    from replay.jobs.capture.server import datums
    from replay.postgres.connection import read_only

    summary = Summary()
    stored_budget = collector.budget // 2  # Values are stored in about half their raw size.
    with read_only(dsn) as connection:
        for units in datums(
            connection, selection, summary, stored_budget, collector.seed, progress, catalogs=False
        ):
            collector.add(units)
    return summary


def _check(sample: Sample, summary: Summary) -> None:
    if not len(sample) and (summary.images_filtered or summary.datums_filtered):
        raise InputError(" ".join(["the filters leave no unit.", *summary.notes]))
    if not len(sample) and not summary.wal and not summary.server:
        raise InputError(" ".join(["the input holds no WAL and no large value.", *summary.notes]))


@contextlib.contextmanager
def gather(
    source: Paths | Trace | None, reading: Reading, collector: Collector, progress: Progress
) -> Iterator[Gathered]:
    """With `reading.dsn`, the values come from that server and only the WAL from `source`."""
    summary, wal_plan = Summary(), None
    with contextlib.ExitStack() as stack:
        if source is not None:
            progress("reading", None)
            how = reading if reading.dsn is None else replace(reading, datums=False)
            opened = stack.enter_context(open_input(source, how))
            take = _all_units if reading.dsn is None else _page_images
            summary, wal_plan = take(opened, collector), opened.wal_plan
        if reading.dsn is not None:
            summary.merge(_server_values(reading.dsn, reading.selection, collector, progress))
        progress("compressing the sample", None)
        sample = collector.finish()
        _check(sample, summary)
        yield Gathered(sample, summary, wal_plan)
