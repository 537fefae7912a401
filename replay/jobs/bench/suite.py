"""Results as pyperf suites, which its own commands read."""

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyperf

from replay.errors import InputError
from replay.jobs.bench.compare import Baseline
from replay.jobs.bench.timing import Timing
from replay.results import untyped as results
from replay.system.files import Json, StrPath

_PRIVATE = ("hostname", "python_executable", "python_cflags", "python_config_args")


def _benchmark(timing: Timing, index: int, name: str, digest: str) -> Any:
    loops = timing.runs[-1].metadata["loops"]
    bytes_a_loop = max(round(timing.raw_bytes.sum(axis=2).mean() / loops), 1)
    runs = []
    for run in timing.runs:
        per_byte = (run.seconds[:, index].sum(axis=1) / run.raw_bytes.sum(axis=1)).tolist()
        metadata = {key: value for key, value in run.metadata.items() if key not in _PRIVATE}
        metadata |= {
            "name": name,
            "inner_loops": bytes_a_loop,
            "description": "time for one raw byte",
            "replay_kernel": timing.kernels[index].description,
            "replay_input": digest,
        }
        warmups = list(zip(run.warmup_loops, per_byte, strict=False))
        runs.append(pyperf.Run(per_byte[len(warmups) :], warmups, metadata, collect_metadata=False))
    return pyperf.Benchmark(runs)


def _as_json(benchmarks: list[Any]) -> Json:
    text = io.StringIO()
    pyperf.BenchmarkSuite(benchmarks).dump(text)
    return dict(json.loads(text.getvalue()))


def save(timing: Timing, result: Json, path: StrPath) -> None:
    """A benchmark for each kernel, and our own result under a key that pyperf ignores."""
    benchmarks = [
        _benchmark(timing, index, kernel.name, result["digest"])
        for index, kernel in enumerate(timing.kernels)
    ]
    results.save(_as_json(benchmarks) | {results.PYPERF_KEY: result}, path, compact=True)


def split(timing: Timing, result: Json, folder: StrPath) -> None:
    """A file for each kernel under one benchmark name, which is how compare_to pairs them."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    taken = set()
    for index, kernel in enumerate(timing.kernels):
        stem = re.sub(r"[^\w.=+-]+", "_", kernel.name).strip("._")[-100:]
        stem = f"{stem}-{index}" if stem in taken else stem
        taken.add(stem)
        suite = _as_json([_benchmark(timing, index, result["op"], result["digest"])])
        results.save(suite, Path(folder, f"{stem}.json"), compact=True)


def load_baseline(path: StrPath) -> Baseline:
    result = results.load(path, "bench")
    try:
        suite = pyperf.BenchmarkSuite.loads(json.dumps(results.read_json(path)))
        times = {
            benchmark.get_name(): np.array([r.values for r in benchmark.get_runs() if r.values])
            for benchmark in suite
        }
        if len({values.shape for values in times.values()}) != 1:
            raise ValueError("its kernels were not timed in the same rounds")
        if not {"op", "digest", "results", "machine"} <= result.keys():
            raise ValueError("its result is incomplete")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not a file that `replay bench -o` wrote: {error}") from error
    return Baseline(str(path), result, times)
