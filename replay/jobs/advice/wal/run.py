"""The WAL side of `advise`."""

from typing import Literal

from replay.jobs.advice.costs import Costs
from replay.jobs.advice.recommendation import withheld
from replay.jobs.advice.wal import predict, rules
from replay.model.selection import EVERYTHING
from replay.model.summary import Summary
from replay.model.units import Units
from replay.results.advise_recommendation import Recommendation
from replay.sources.wal.plan import WalPlan
from replay.system.files import Json
from replay.system.progress import Progress, silent

Goal = Literal["archive", "wal", "cpu"]
CODECS = ("pglz", "lz4", "zstd")


def advise(
    images: Units,
    summary: Summary,
    costs: Costs,
    *,
    plan: WalPlan | None = None,
    lsns: tuple[int, int] = EVERYTHING.lsns,
    goal: Goal | None = None,
    progress: Progress = silent,
) -> tuple[Json | None, Recommendation | None]:
    """What each `wal_compression` would write and cost, and which one to use."""
    if len(images):
        progress("compressing page images", None)
        predicted = predict.predict(images, summary, costs)
    elif summary.images_filtered:
        return None, withheld("wal_compression", "of the WAL")
    elif summary.wal:
        predicted = predict.without_images(summary)
    else:
        return None, None
    return predicted, rules.recommend(predicted)
