"""Times as files that pyperf's own commands read."""

import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyperf

_LONGEST_STEM = 100


def benchmark(
    name: str, runs: Iterable[Sequence[float]], metadata: Mapping[str, object] | None = None
) -> pyperf.Benchmark:
    """Each run is a list of seconds."""
    common = {**(metadata or {}), "name": name, "unit": "second"}
    return pyperf.Benchmark(
        [pyperf.Run(list(values), metadata=common, collect_metadata=False) for values in runs]
    )


def suite_document(benchmarks: Sequence[pyperf.Benchmark]) -> dict[str, Any]:
    return dict(json.loads(suite_text(benchmarks)))


def suite_text(benchmarks: Sequence[pyperf.Benchmark]) -> str:
    """`compare_to` pairs benchmarks by name across files, and needs equal counts of values."""
    text = io.StringIO()
    pyperf.BenchmarkSuite(list(benchmarks)).dump(text)
    return text.getvalue()


def file_names(labels: Iterable[str]) -> list[str]:
    """A safe and distinct name for each label's file."""
    names: list[str] = []
    for label in labels:
        stem = re.sub(r"[^\w.=+-]+", "_", label, flags=re.ASCII)[-_LONGEST_STEM:].strip("._")
        stem = stem or "unnamed"
        while f"{stem}.json" in names:
            stem += f"-{len(names)}"
        names.append(f"{stem}.json")
    return names
