"""`advise` on the traces that are hardest for it."""

from replay.model.units import Method
from tests.bench import advice
from tests.bench.meter import row
from tests.support import REPLAY


def advise(postgres, folder, scale):
    trace = folder / "trace"
    for count in (round(500 * scale), round(advice.PARTITIONS * scale)):
        advice.partitions(trace, count)
        row(f"advise, a trace of {count:,} partitions", [*REPLAY, "advise", trace], repeat=1)
    for mib in (round(88 * scale), round(878 * scale)):
        advice.huge_value(trace, Method.pglz, mib)
        row(f"advise, one value of {mib} MiB", [*REPLAY, "advise", trace], repeat=1)
