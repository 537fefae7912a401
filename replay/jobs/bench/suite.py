"""A finished benchmark, which can be saved as pyperf suites."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import msgspec
import pyperf

from replay.jobs.bench import pyperf_files
from replay.jobs.bench.measurements import WorkerRun
from replay.results import saved
from replay.results.bench import BenchResult
from replay.system import outputs
from replay.system.files import StrPath

_PRIVATE = ("hostname", "python_executable", "python_cflags", "python_config_args")
_LARGEST_SPLIT_FILE = 4 << 20


class _OurMetadata(msgspec.Struct):
    replay_kernel: str


class _SplitFile(msgspec.Struct, forbid_unknown_fields=True):
    """Only a file that `split` wrote has this shape."""

    version: str
    benchmarks: msgspec.Raw
    metadata: _OurMetadata


def _earlier_split_files(folder: Path) -> Iterator[str]:
    for path in folder.glob("*.json"):
        try:
            if path.is_file() and path.stat().st_size <= _LARGEST_SPLIT_FILE:
                msgspec.json.decode(path.read_bytes(), type=_SplitFile)
                yield path.name
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            continue


class Benchmark(BenchResult, kw_only=True):
    in_memory: ClassVar[tuple[str, ...]] = ("runs",)

    # Without those added to settle a baseline: pyperf calls any difference significant between
    # unequal numbers of values.
    runs: list[WorkerRun]

    def _of_kernel(self, index: int, name: str) -> pyperf.Benchmark:
        last = self.runs[-1]
        ours = {
            "name": name,
            "inner_loops": max(round(last.times.raw_bytes.sum(axis=1).mean() / last.loops), 1),
            "description": "time for one raw byte",
            "replay_kernel": self.results[index].description,
            "replay_input": self.digest,
        }
        runs = []
        for run in self.runs:
            seconds = run.times.seconds[:, index].sum(axis=1)
            per_byte = (seconds / run.times.raw_bytes.sum(axis=1)).tolist()
            metadata = {key: value for key, value in run.metadata.items() if key not in _PRIVATE}
            warmups = list(zip(run.warmup_loops, per_byte, strict=False))
            values = per_byte[len(warmups) :]
            runs.append(pyperf.Run(values, warmups, metadata | ours, collect_metadata=False))
        return pyperf.Benchmark(runs)

    def save(self, path: StrPath) -> None:
        """As a pyperf suite, which is also a baseline and an input of reports."""
        benchmarks = [self._of_kernel(index, row.kernel) for index, row in enumerate(self.results)]
        document = pyperf_files.suite_document(benchmarks) | {saved.PYPERF_KEY: self.to_json()}
        with self.guard:
            outputs.write_text(path, saved.dumps(document, compact=True))

    def split(self, folder: StrPath) -> None:
        """As a pyperf file for each kernel. Those of an earlier run in that folder go."""
        names = pyperf_files.file_names(row.kernel for row in self.results)
        stale = list(_earlier_split_files(Path(folder)))
        with self.guard, outputs.output_folder(folder, stale) as draft:
            for index, name in enumerate(names):
                text = pyperf_files.suite_text([self._of_kernel(index, self.op)])
                (draft / name).write_text(text, encoding="utf-8", errors="backslashreplace")
