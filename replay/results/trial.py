"""The result of `replay trial`."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from replay.results.base import Count, Interval, Positive, Result
from replay.results.profile import Overview

BASELINE = "now"

TrialVerdict = Literal["reference", "faster", "slower", "same", "too noisy"]


class TrialRow(Struct, kw_only=True):
    """One script in one arm. Costs are those of one transaction."""

    script: str
    arm: str
    speedup: Positive  # By the server's CPU, over the first arm.
    speedup_interval: Interval | None  # None for the first arm itself.
    verdict: TrialVerdict
    cpu_seconds: Positive
    cpu_seconds_interval: Interval | None
    latency_seconds: Positive
    latency_speedup: Positive
    latency_speedup_interval: Interval | None
    buffers: float | None  # Unknown before PostgreSQL 15.
    wal_bytes: float | None
    same_rows: bool | None  # None if the script writes, or returns other rows at every run.
    kernel_calls: dict[str, Count] = {}  # In all timed transactions, by operation.
    profile: Overview | None = None


class FileRow(Struct, kw_only=True):
    """One script, with one of the user's kernel files against the first of them."""

    script: str
    arm: str
    against: str
    speedup: Positive
    speedup_interval: Interval | None
    verdict: TrialVerdict


class TrialScript(Struct, kw_only=True):
    script: str
    writes: bool
    rounds: Count
    transactions: Count  # Of each arm in each round.


class TrialArm(Struct, kw_only=True):
    arm: str
    change: str  # In words.
    postgres: str
    size_bytes: Count  # Of the tables, with their TOAST and indexes.
    load_seconds: float
    compressed_values: dict[str, Count]  # By method.
    kernel_calls: dict[str, Count] = {}  # While loading and in all runs, by operation.


class FailedArm(Struct):
    """An arm that could not hold the data or run the scripts."""

    arm: str
    reason: str


class TrialTable(Struct, kw_only=True):
    table: str
    source_bytes: Count  # With TOAST, and without indexes.
    rows: Count  # In the copy.
    share: float  # Of the source's rows; less than 1 in a sample.


class TrialResult(Result, kw_only=True):
    kind: ClassVar[str] = "trial"

    postgres: str  # The version of the source.
    results: Annotated[list[TrialRow], Meta(min_length=1)]
    against_first_file: list[FileRow] = []
    scripts: list[TrialScript]
    arms: list[TrialArm]
    failed_arms: list[FailedArm]
    tables: list[TrialTable]
    sampled: bool
    notes: list[str]
    files: list[str] = []  # What was written into the result's folder.

    @property
    def failed(self) -> bool:
        """An arm returned other rows than the first did."""
        return any(row.same_rows is False for row in self.results)

    def main_table(self) -> list[dict[str, object]]:
        return [
            {name: getattr(row, name) for name in row.__struct_fields__ if name != "profile"}
            for row in self.results
        ]
