"""How often a kernel is called different from itself, and a planted 5% slow-down is caught.

Usage: python -m tests.bench.trust [--busy N] [--short]
--busy keeps N other processes running. --short makes 6 runs with --fast, in place of 20.
"""

import argparse
import contextlib
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import replay
from replay.postgres import installation
from replay.system import processes
from replay.system.files import scratch_folder
from tests.support import SEGMENT

PLANTED = 0.05
THRESHOLD = 3  # In percent. At the default, the planted slow-down would lie on the line.
COLUMNS = ("slower", "faster", "same", "too noisy", "regression")
LOAD = "import zlib, os\nwhile True: zlib.compress(os.urandom(1 << 16) * 256, 1)"


def build(path, spins):
    source, archive = Path(__file__).with_name("slowed.c"), installation.find().common_archive()
    processes.run(
        [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic",
            f"-DSPINS={spins}",
            "-o",
            path,
            source,
            archive,
        ]
    )
    return f"{path},fn=slowed"


def calibrated(folder, effort):
    """The spins that make the decoder 5% slower than with none, and than `postgres` itself."""
    spins = [500, 500]
    for _ in range(3):
        kernels = [build(folder / f"{n}.so", count) for n, count in enumerate([0, *spins])]
        rows = replay.benchmark(SEGMENT, kernels, effort=effort).results
        _, none, *slowed = (row.speedup for row in rows)
        slowdowns = [none / slowed[0] - 1, none / slowed[1] - 1]
        wanted = [PLANTED, (1 + PLANTED) * none - 1]
        spins = [
            round(n * want / got) for n, want, got in zip(spins, wanted, slowdowns, strict=True)
        ]
    return spins


def main(busy, runs, effort, time_limit):
    verdicts, slowdowns = defaultdict(Counter), defaultdict(list)

    def count(trial, row, turned=False):
        verdict = {"faster": "slower", "slower": "faster"}.get(row["verdict"]) if turned else None
        verdicts[trial][verdict or row["verdict"]] += 1
        verdicts[trial]["regression"] += row.get("regression", False)
        slowdowns[trial].append((row["speedup"] if turned else 1 / row["speedup"]) - 1)

    with scratch_folder() as folder, contextlib.ExitStack() as load:
        across, within = calibrated(folder, effort)
        steady = build(folder / "steady.so", within)
        for _ in range(busy):
            load.enter_context(processes.child([sys.executable, "-c", LOAD]))
        for run in range(runs + 1):
            # Slow in every other run, so that each run differs from the one before.
            changing = build(folder / "changing.so", across * (run % 2))
            baseline = folder / f"{run - 1}.json" if run else None
            result = replay.benchmark(
                SEGMENT,
                ["postgres", "postgres", steady, changing],
                baseline=baseline,
                effort=effort,
                time_limit=time_limit,
                threshold=THRESHOLD,
            )
            result.save(folder / f"{run}.json")
            if run:
                count("itself, in one run", result["results"][1])
                count("5% slower, in one run", result["results"][2])
                itself, _, changed = result["baseline"]["changes"]
                count("itself, against a baseline", itself)
                count("5% slower, against a baseline", changed, turned=run % 2 == 0)
    print(f"| trial | mean slow-down | {' | '.join(COLUMNS)} |\n|---|--:|--:|--:|--:|--:|--:|")
    for trial, seen in verdicts.items():
        counts = " | ".join(str(seen[verdict]) for verdict in COLUMNS)
        print(f"| {trial} | {mean(slowdowns[trial]):.1%} | {counts} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", type=int, nargs="?", const=1, default=0)
    parser.add_argument("--short", action="store_true")
    given = parser.parse_args()
    if given.short:
        main(given.busy, runs=6, effort="fast", time_limit=3)
    else:
        main(given.busy, runs=20, effort="default", time_limit=15)
