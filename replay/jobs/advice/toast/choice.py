"""Which method suits a column's values best. docs/advice.md gives the rules.

The choice starts from the column's setting and never from what is stored, so it stays the same
all through a migration.
"""

from collections.abc import Sequence

from replay.jobs.advice.methods import UNCOMPRESSED
from replay.jobs.advice.recommendation import TOLERATED_GROWTH, WORTH_LESS_CPU
from replay.jobs.advice.toast.columns import NO_GAIN
from replay.results.advise import ColumnAdvice

SMALLEST_COLUMN = 64 << 10
WORTH_COMPRESSING = 0.75
_SLOWER = 1.05


def growth(column: ColumnAdvice, old: str, new: str) -> float:
    return column.by_method[new].stored_bytes / column.by_method[old].stored_bytes


def gaining_codecs(column: ColumnAdvice, available: Sequence[str]) -> list[str]:
    """Those that shrink the column noticeably, lz4 first."""
    most = column.by_method[UNCOMPRESSED].stored_bytes - NO_GAIN * column.raw_bytes
    offered = [codec for codec in ("lz4", "pglz") if codec in available]
    return [codec for codec in offered if column.by_method[codec].stored_bytes <= most]


def _reads_within(column: ColumnAdvice, old: str, new: str, factor: float) -> bool:
    return column.by_method[new].read_seconds <= factor * column.by_method[old].read_seconds


def _is_better(column: ColumnAdvice, old: str, new: str) -> bool:
    """For two codecs that both shrink the column."""
    if not _reads_within(column, old, new, _SLOWER):
        return False
    if new == "pglz":
        return growth(column, old, new) <= WORTH_COMPRESSING
    is_much_faster = _reads_within(column, old, new, WORTH_LESS_CPU)
    return growth(column, old, new) <= (TOLERATED_GROWTH if is_much_faster else 1)


def best_method(column: ColumnAdvice, setting: str, available: Sequence[str]) -> str:
    gaining = gaining_codecs(column, available)
    if setting in gaining:
        return next(
            (c for c in gaining if c != setting and _is_better(column, setting, c)), setting
        )
    worthwhile = (c for c in gaining if growth(column, setting, c) <= WORTH_COMPRESSING)
    return next(worthwhile, UNCOMPRESSED)


def is_worth_rewriting(column: ColumnAdvice, old: str, new: str) -> bool:
    """Whether values that one codec stored should get the other, which the column is set to."""
    if new == "pglz":
        return _is_better(column, old, new)
    # More lenient than the choice, so that another sample does not stop a migration halfway.
    return growth(column, old, new) <= 1 / WORTH_COMPRESSING
