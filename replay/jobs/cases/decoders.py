"""Which pglz decoder wins, on WAL and heap files (Borodin, 2019)."""

import itertools
import math
from collections import defaultdict
from statistics import geometric_mean

from replay.jobs.bench.run import benchmark
from replay.jobs.cases import payloads
from replay.jobs.cases.study import Study, require_stored
from replay.jobs.scan.run import scan
from replay.model.intervals import MARGIN
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.system.files import Json, scratch_folder
from replay.trace.reading import Reading

TITLE = "pglz decoders on WAL and heap files (Borodin, 2019)"
# Hacked and vanilla, in ns a byte on an i7-6700, each file as one unit.
_PUBLISHED = {
    "WAL of initdb": (0.396, 0.696),
    "WAL, table load": (0.111, 0.399),
    "WAL, index build": (0.647, 0.721),
    "heap file": (0.338, 0.837),
}
_FAMILY = ["vanilla", "hacked", *(f"hacked{n}" for n in (4, 8, 16, 32))]
_KERNELS = [*_FAMILY, "fast"]
_SLICES = ("whole", "2k", "8k")
# The scale of pgbench, and the bytes that are taken of each file.
_SIZES = {"tiny": (1, 128 << 10), "default": (10, 16 << 20), "published": (10, 1 << 30)}


def _measure(study: Study) -> list[Json]:
    scale, taken = _SIZES[study.size]
    study.progress("making the payloads", None)
    with temporary_cluster(
        study.installation, workloads.QUIET | {"wal_compression": "off"}
    ) as cluster:
        files = payloads.make(cluster, scale)
    rows: list[Json] = []
    slices = _SLICES[::2] if study.size == "tiny" else _SLICES
    with scratch_folder() as folder:
        for name, content in zip(_PUBLISHED, vars(files).values(), strict=True):
            path = folder / name
            path.write_bytes(content[:taken])
            if name.startswith("WAL"):
                images = scan(path, datums=False)["wal"]
                require_stored(
                    f"compressed images in {name}",
                    images["images"] - images["by_method"]["none"]["images"],
                    0,
                )
            for size in slices:
                study.progress(f"{name}, {size}", len(rows) / len(_PUBLISHED) / len(slices))
                result = benchmark(
                    path,
                    [f"pglz-{kernel}" for kernel in _KERNELS],
                    reading=Reading(slice_size=size),
                    effort=study.effort,
                    pg=study.installation.bindir,
                )
                study.parts[f"{name.lower().replace(',', '').replace(' ', '-')}-{size}"] = result
                row: Json = {"payload": name, "slice": size}
                for timed in result["results"]:
                    kernel = timed["kernel"].removeprefix("pglz-")
                    row[kernel] = timed["ns_per_byte"]
                    row[f"{kernel}_interval"] = timed["ns_per_byte_interval"]
                    low, high = timed["speedup_interval"]
                    row[f"{kernel}_error"] = math.log(high / low) / 2
                rows.append(row | {"winner": _winners(row)})
    return rows


def _differs(row: Json, first: str, second: str, expected: float = 1) -> bool:
    """Whether two kernels' ratio is beyond both its 95% interval and the margin from `expected`."""
    error = math.hypot(row[f"{first}_error"], row[f"{second}_error"])
    return abs(math.log(row[first] / row[second] / expected)) > max(error, MARGIN)


def _winners(row: Json) -> str:
    ranked = sorted(_FAMILY, key=row.__getitem__)
    return " = ".join(kernel for kernel in ranked if not _differs(row, kernel, ranked[0]))


def _mean(rows: list[Json]) -> Json:
    mean = {kernel: geometric_mean(row[kernel] for row in rows) for kernel in _KERNELS}
    errors = (f"{kernel}_error" for kernel in _KERNELS)
    return mean | {key: math.hypot(*(row[key] for row in rows)) / len(rows) for key in errors}


def run(study: Study) -> None:
    rows = _measure(study)
    by_slice = defaultdict(list)
    for row in rows:
        by_slice[row["slice"]].append(row)
    means = {size: _mean(group) for size, group in by_slice.items()}
    totals = [
        {"payload": "geometric mean", "slice": size, "winner": _winners(mean)} | mean
        for size, mean in means.items()
    ]
    bars = [
        {"payload": row["payload"], "kernel": k, "ns": row[k], "ns_interval": row[f"{k}_interval"]}
        for row, k in itertools.product(by_slice["8k"], ("vanilla", "hacked", "fast"))
    ]
    study.chart("In 8 KiB slices", "ns a raw byte", "ns", bars, "payload", "kernel")
    names = [("payload", "payload"), ("slice", "slice")]
    study.table(
        "ns a raw byte; the winner is among the published decoders, with ties within "
        f"{MARGIN:.0%} or the 95% interval",
        [*names, *((k, k, "figure") for k in _KERNELS), ("winner", "winner")],
        [*rows, *totals],
    )
    compared: list[Json] = [
        row
        | dict(
            zip(("published_hacked", "published_vanilla"), _PUBLISHED[row["payload"]], strict=True)
        )
        | {"gain": row["vanilla"] / row["hacked"]}
        | {"published_gain": _PUBLISHED[row["payload"]][1] / _PUBLISHED[row["payload"]][0]}
        for row in by_slice["whole"]
    ]
    study.table(
        "Whole files, beside the figures published for an i7-6700",
        [
            names[0],
            ("hacked", "hacked", "figure"),
            ("hacked_interval", "95% interval", "figures"),
            ("vanilla", "vanilla", "figure"),
            ("vanilla_interval", "95% interval", "figures"),
            ("gain", "gain", "times"),
            ("published_hacked", "published hacked", "figure"),
            ("published_vanilla", "published vanilla", "figure"),
            ("published_gain", "published gain", "times"),
        ],
        compared,
    )
    if unlike := [
        f"{row['payload']} ({row['gain']:.2f}x against {row['published_gain']:.2f}x)"
        for row in compared
        if _differs(row, "vanilla", "hacked", row["published_gain"])
    ]:
        study.say(f"The gain of hacked is unlike the published one on: {'; '.join(unlike)}.")
    whole, paged = (_winners(means[size]) for size in ("whole", "8k"))
    agreement = (
        "as published"
        if "hacked" in whole.split()
        else "unlike the published result, where plain hacked won"
    )
    study.answer = (
        f"On whole files {whole} wins, {agreement}; in 8 KiB slices {paged} wins, and pglz-fast "
        f"is {means['8k']['hacked'] / means['8k']['fast']:.2f}x as fast as hacked."
    )
