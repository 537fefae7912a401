"""How often a kernel is called different from itself, and a planted 5% slow-down is caught.

Usage: python -m tests.bench.trust [--busy]     (--busy keeps another core loaded)
"""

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

RUNS = 20
PLANTED = 0.05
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


def calibrated(folder):
    """The spins that make the decoder 5% slower than with none, and than `postgres` itself."""
    spins = [500, 500]
    for _ in range(3):
        kernels = [build(folder / f"{n}.so", count) for n, count in enumerate([0, *spins])]
        _, none, *slowed = (row["speedup"] for row in replay.benchmark(SEGMENT, kernels)["results"])
        slowdowns = [none / slowed[0] - 1, none / slowed[1] - 1]
        wanted = [PLANTED, (1 + PLANTED) * none - 1]
        spins = [
            round(n * want / got) for n, want, got in zip(spins, wanted, slowdowns, strict=True)
        ]
    return spins


def main(busy):
    verdicts, slowdowns = defaultdict(Counter), defaultdict(list)

    def count(trial, row, turned=False):
        verdict = {"faster": "slower", "slower": "faster"}.get(row["verdict"]) if turned else None
        verdicts[trial][verdict or row["verdict"]] += 1
        slowdowns[trial].append((row["speedup"] if turned else 1 / row["speedup"]) - 1)

    with scratch_folder() as folder, contextlib.ExitStack() as load:
        across, within = calibrated(folder)
        steady = build(folder / "steady.so", within)
        if busy:
            load.enter_context(processes.child([sys.executable, "-c", LOAD]))
        for run in range(RUNS + 1):
            # Slow in every other run, so that each run differs from the one before.
            changing = build(folder / "changing.so", across * (run % 2))
            baseline = folder / "last.json" if run else None
            result = replay.benchmark(
                SEGMENT, ["postgres", "postgres", steady, changing], baseline=baseline
            )
            result.save(folder / "last.json")
            if run:
                count("itself, in one run", result["results"][1])
                count("5% slower, in one run", result["results"][2])
                itself, _, changed = result["baseline"]["changes"]
                count("itself, against a baseline", itself)
                count("5% slower, against a baseline", changed, turned=run % 2 == 0)
    print(
        "| trial | mean slow-down | slower | faster | same | too noisy |\n|---|--:|--:|--:|--:|--:|"
    )
    for trial, seen in verdicts.items():
        counts = " | ".join(
            str(seen[verdict]) for verdict in ("slower", "faster", "same", "too noisy")
        )
        print(f"| {trial} | {mean(slowdowns[trial]):.1%} | {counts} |")


if __name__ == "__main__":
    main("--busy" in sys.argv)
