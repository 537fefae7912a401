"""Capture WAL, relation files or other traces."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay.jobs.scan.result import capture_result
from replay.model.sampling import Sampler
from replay.model.summary import Summary
from replay.model.units import Units
from replay.results.capture import CaptureResult
from replay.system.files import StrPath
from replay.system.outputs import Guard, check_output
from replay.trace import trace_file
from replay.trace.reading import Paths, Reading, open_input


def write_trace(output: StrPath, batches: Iterable[Units], summary: Summary) -> CaptureResult:
    written = trace_file.write(output, batches, summary)
    return capture_result(summary, written)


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
    dsn: str | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> CaptureResult:
    """All units of any input, or with `budget` a sample of about that many raw bytes.

    The server of `dsn` names the relations.
    """
    check_output(output)
    reading = (reading or Reading()).with_dsn(dsn)
    with (
        Guard(output),
        open_input(source, replace(reading, datums=reading.datums is not False)) as opened,
    ):
        batches = opened.batches()
        return write_trace(
            output, _sampled(batches, budget, seed) if budget else batches, opened.summary
        )
