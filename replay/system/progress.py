"""How long jobs tell their caller how far they are."""

from collections.abc import Callable

# What is being done, and the share of it that is done, or None if that is not known.
Progress = Callable[[str, float | None], None]


def silent(activity: str, done: float | None) -> None:
    """The default."""
