"""Measured ratios in words that claim no more than their intervals show."""

import math

from replay.model.intervals import Estimate
from replay.results.words import ratios, times

_WIDEST_WITH_A_FIGURE = 1.5  # The upper end of an interval over its lower end.


def _amount(ratio: Estimate) -> str:
    """Such as "1.80x (1.75-1.85)". A wide interval is given without a figure."""
    interval = ratio.ratio_interval()
    assert interval
    low, high = interval
    if high / low > _WIDEST_WITH_A_FIGURE:
        return f"between {times(low)} and {times(high)}"
    return f"{times(ratio.ratio())} ({ratios(interval)})"


def speed(what: str, arm: str, speedup: Estimate) -> str:
    """What an arm does to the speed of `what`. `speedup` estimates a logarithm."""
    verdict = speedup.verdict(1)
    if verdict == "too noisy":
        return f"The runs cannot tell whether {arm} changes the speed of {what}."
    if verdict == "same":
        return f"With {arm}, {what} is as fast as before."
    slower = "only " if verdict == "slower" else ""
    return f"With {arm}, {what} is {slower}{_amount(speedup)} as fast."


def cost(what: str, arm: str, ratio: Estimate) -> str:
    """What an arm does to the cost `what`. `ratio` estimates the logarithm of after over before."""
    verdict = ratio.verdict(1)
    if verdict == "too noisy":
        return f"The runs cannot tell whether {arm} changes {what}."
    if verdict == "same":
        return f"With {arm}, {what} stays the same."
    return f"With {arm}, {what} is {_amount(ratio)} as much."


def beside_published(speedup: Estimate, published: float) -> str:
    """For a table: whether a measured speed-up is larger or smaller than a published one."""
    verdict = speedup.minus(Estimate(math.log(published), 0, math.inf)).verdict(1)
    return {"faster": "larger", "slower": "smaller", "same": "the same"}.get(verdict, "cannot tell")
