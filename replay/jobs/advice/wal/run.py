"""The WAL side of `advise`."""

from replay.jobs.advice.costs import Costs
from replay.jobs.advice.wal import predict, rules
from replay.model.summary import Summary
from replay.model.units import Units
from replay.results.advise_recommendation import Recommendation
from replay.results.advise_wal import Goal, WalAdvice
from replay.sources.wal.plan import WalPlan
from replay.system.progress import Progress, silent


def advise(
    images: Units,
    summary: Summary,
    costs: Costs,
    *,
    plan: WalPlan | None = None,
    goal: Goal | None = None,
    progress: Progress = silent,
) -> tuple[WalAdvice | None, Recommendation | None]:
    """What each `wal_compression` would write and cost, and which one to use.

    `images` is a sample of those that the summary counts, and `costs` are for `predict.CODECS`.
    The files of `plan` are read again, for the sizes of the archive.
    """
    if summary.images_filtered and not len(images):
        return None, rules.FILTERED
    if not summary.wal:
        return None, None
    predicted = predict.predict(images, summary, costs, plan, progress)
    on_server = summary.server.wal_compression if summary.server else None
    return predicted, rules.recommend(predicted, goal, on_server)
