"""What the rules for WAL and for columns share: two thresholds, and words for a reason."""

from replay.results import words

WORTH_LESS_CPU = 0.8
TOLERATED_GROWTH = 1.25


def change(new: float, old: float) -> str:
    by = abs(new / old - 1)
    return f"{by:.{0 if by >= 0.01 else 1}%} {'more' if new > old else 'less'}"


def cpu_change(new: float, old: float) -> str:
    if not new:
        return "no CPU"
    if not old:
        return f"{words.seconds(new)} of CPU"
    return f"{max(new, old) / min(new, old):.1f}x {'more' if new > old else 'less'} CPU"
