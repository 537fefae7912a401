"""Capture WAL, relation files or other traces."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from replay import trace_file
from replay.files import StrPath, check_output
from replay.reading import Paths, Reading, as_list, open_stream
from replay.results import Result
from replay.sampling import Sampler
from replay.scan_result import scan_result
from replay.summary import Summary
from replay.units import Units


def write_trace(output: StrPath, batches: Iterable[Units], summary: Summary) -> Result:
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
        return write_trace(
            output, _sampled(batches, budget, seed) if budget else batches, stream.summary
        )
