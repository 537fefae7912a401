"""Scan an input, in bounded memory."""

from concurrent.futures import Executor

from replay.jobs.scan.result import scan_result
from replay.model.selection import EVERYTHING, Selection
from replay.results.scan import ScanResult
from replay.trace.reading import Paths, Reading, open_input
from replay.trace.trace import Trace


def scan(
    source: Paths | Trace,
    selection: Selection = EVERYTHING,
    *,
    slice_size: str | int | None = None,
    datums: bool | None = None,
    executor: Executor | None = None,
    dsn: str | None = None,
) -> ScanResult:
    """What an input holds, in bounded memory. The server of `dsn` names its relations."""
    return summarise(source, Reading(selection, slice_size, datums, executor, dsn))


def summarise(source: Paths | Trace, reading: Reading) -> ScanResult:
    with open_input(source, reading) as opened:
        for _ in opened.batches(keep_bytes=False):
            pass
        return scan_result(opened.summary)
