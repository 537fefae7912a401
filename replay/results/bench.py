"""Kernels side by side."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from replay.results.base import Count, Interval, Positive, Result
from replay.results.scan import Contents

Op = Literal["decompress", "compress"]
By = Literal["size", "relation"]
Verdict = Literal["reference", "faster", "slower", "same", "too noisy"]
AtLeastOne = Annotated[int, Meta(ge=1)]


class Comparison(Struct, kw_only=True):
    kernel: str
    speedup: Positive
    speedup_interval: Interval | None  # None from a single process.
    verdict: Verdict


class Speed(Comparison, kw_only=True):
    """Against the reference kernel."""

    ns_per_byte: Positive
    ns_per_byte_interval: Interval | None
    gb_per_second: Positive


class KernelRow(Speed, kw_only=True):
    op: Op
    stored_bytes: Count
    kept_raw: Count
    description: str


class GroupRow(Speed, kw_only=True):
    group: str
    units: AtLeastOne
    raw_bytes: AtLeastOne
    share_of_time: float


class FileComparison(Comparison, kw_only=True):
    against: str


class Failure(Struct, frozen=True):
    kernel: str
    problem: str
    unit: str | None


class Stages(Struct, kw_only=True):
    """Shares of the CPU time of a whole replay."""

    kernel: str
    decompression_share: float
    stages: dict[str, float]
    reads: str


class Change(Comparison, kw_only=True):
    """Now against the baseline."""

    regression: bool
    decided: bool = True  # False if a regression was neither shown nor ruled out.


class BaselineComparison(Struct, kw_only=True):
    control: str
    threshold_percent: float
    changes: list[Change]
    not_in_baseline: list[str]
    only_in_baseline: list[str]
    doubt: str | None = None  # Why some kernel is undecided.


class BenchResult(Result, kw_only=True):
    kind: ClassVar[str] = "bench"

    op: Op
    digest: str
    sample_digest: str | None = None  # Of the units that were timed. 0.1.0 had it in `digest`.
    input: Contents
    units: AtLeastOne
    raw_bytes: AtLeastOne
    left_out: Count
    sampled: bool
    too_small: bool
    reference: str
    processes: AtLeastOne
    values: AtLeastOne
    disturbed_processes: list[Count] = []  # Those, counted from 0, that ran on a busy machine.
    results: Annotated[list[KernelRow], Meta(min_length=1)]
    against_first_file: list[FileComparison]
    failures: list[Failure]
    by: By | None
    by_size: list[GroupRow]
    by_relation: list[GroupRow]
    stages: Stages | None
    baseline: BaselineComparison | None
    notes: list[str]

    def main_table(self) -> Sequence[KernelRow]:
        return self.results

    @property
    def changes(self) -> list[Change]:
        return self.baseline.changes if self.baseline else []

    @property
    def failed(self) -> bool:
        """A kernel was wrong, or regressed against the baseline."""
        return bool(self.failures) or any(change.regression for change in self.changes)

    @property
    def undecided(self) -> bool:
        """For some kernel, a regression against the baseline was neither shown nor ruled out."""
        return not all(change.decided for change in self.changes)
