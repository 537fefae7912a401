"""Commands on the bundled inputs, and single calls of `replay.pglz`."""

import timeit
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path

import lz4.block

from replay import pglz
from tests.bench.kernel_suite import real_files
from tests.bench.meter import python, row
from tests.support import REPLAY, SEGMENT, TRACE


def small(postgres, folder, scale):
    row("--help", [*REPLAY, "--help"], repeat=9)
    row("kernels", [*REPLAY, "kernels"])
    row("doctor", [*REPLAY, "doctor"], repeat=1)
    row("bench, traces/trace.wal", [*REPLAY, SEGMENT, "-o", folder / "a.json"], repeat=1)
    row("report of that bench", [*REPLAY, "report", folder / "a.json", "-o", folder / "r.html"])
    row("profile, traces/trace.wal", [*REPLAY, "profile", SEGMENT], repeat=1)
    row("advise, traces/pgbench.trace", [*REPLAY, "advise", TRACE], repeat=1)
    row("capture --pgbench", [*REPLAY, "capture", "--pgbench", "-o", folder / "t"], repeat=1)
    row(
        "replay.read().to_pandas(), traces/pgbench.trace",
        python(f"replay.read({str(TRACE)!r}).to_pandas()"),
    )


def calls(postgres, folder, scale):
    text = b"".join(real_files(Path("/usr/include").rglob("*.h")))

    def each(function, arguments):
        runs = timeit.repeat(lambda: deque(starmap(function, arguments), 0), number=1, repeat=7)
        return min(runs) / len(arguments)

    def show(name, ours, theirs):
        print(
            f"| {name} | {ours * 1e6:.3g} us | | lz4.block | {theirs * 1e6:.3g} us | "
            f"{theirs / ours:.2f}x |"
        )

    for size in (64, 8192, 1 << 20):
        raws = [text[at : at + size] for at in range(0, min(len(text) - size, 20_000 * size), size)]
        raws = [raw for raw in raws if pglz.compress(raw)]
        ours = [(pglz.compress(raw), size) for raw in raws]
        theirs = [(lz4.block.compress(raw, store_size=False), size) for raw in raws]
        show(
            f"pglz.decompress, {size:,} B",
            each(pglz.decompress, ours),
            each(lz4.block.decompress, theirs),
        )
        inputs = [(raw,) for raw in raws]
        show(
            f"pglz.compress, {size:,} B",
            each(pglz.compress, inputs),
            each(lz4.block.compress, inputs),
        )
        if size == 64:  # Too short a call to give up the GIL for.
            continue
        for function, arguments in ((pglz.decompress, ours * 10), (pglz.compress, inputs)):
            with ThreadPoolExecutor(2) as pool:
                both = max(pool.map(each, [function] * 2, [arguments] * 2)) / 2
            one = each(function, arguments)
            print(
                f"| pglz.{function.__name__} on two threads, {size:,} B | {both * 1e6:.3g} us "
                f"| | one thread | {one * 1e6:.3g} us | {one / both:.2f}x |"
            )
