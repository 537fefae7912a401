"""Which pglz decoder wins, on WAL and heap files (Borodin, 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from replay.errors import KernelError
from replay.jobs.bench.run import benchmark
from replay.jobs.cases import payloads, sentences
from replay.jobs.cases.study import DEFAULT_KERNEL, Study, file_name, require_stored
from replay.jobs.scan.run import scan
from replay.model.intervals import MARGIN, Estimate
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.results.base import Interval
from replay.results.bench import KernelRow
from replay.results.document import Cell, Chart, Column, Point, Table
from replay.results.words import listed
from replay.system.files import scratch_folder
from replay.trace.reading import Reading

TITLE = "pglz decoders on WAL and heap files (Borodin, 2019)"
_FAMILY = ("vanilla", "hacked", "hacked4", "hacked8", "hacked16", "hacked32")
_MEAN = "geometric mean"
_Z = 1.959964


class _Published(NamedTuple):
    """In ns a byte on an i7-6700, with each file as one unit."""

    hacked: float
    vanilla: float

    @property
    def gain(self) -> float:
        return self.vanilla / self.hacked


_PUBLISHED = {  # In the order of payloads.PgbenchFiles.
    "WAL of initdb": _Published(0.396, 0.696),
    "WAL, table load": _Published(0.111, 0.399),
    "WAL, index build": _Published(0.647, 0.721),
    "heap file": _Published(0.338, 0.837),
}


class _Size(NamedTuple):
    scale: int  # Of pgbench.
    file_bytes: int  # As much of each file is taken.
    slices: tuple[str, ...]


_SIZES = {
    "tiny": _Size(1, 128 << 10, ("whole", "8k")),
    "default": _Size(10, 16 << 20, ("whole", "2k", "8k")),
    "published": _Size(10, 1 << 30, ("whole", "2k", "8k")),
}


class _Time(NamedTuple):
    ns_per_byte: float
    interval: Interval | None
    error: float  # Half the 95% interval of the logarithm of its speed-up over the reference.

    @classmethod
    def of(cls, row: KernelRow) -> "_Time":
        low, high = row.speedup_interval or (1, 1)
        return cls(row.ns_per_byte, row.ns_per_byte_interval, math.log(high / low) / 2)


@dataclass(frozen=True)
class _Timing:
    payload: str
    slice: str
    times: dict[str, _Time]  # By decoder.

    def speedup(self, decoder: str, over: str) -> Estimate:
        """Of the logarithm. The errors are intervals already, so they count as exactly known."""
        new, old = self.times[decoder], self.times[over]
        variance = (math.hypot(new.error, old.error) / _Z) ** 2
        return Estimate(math.log(old.ns_per_byte / new.ns_per_byte), variance, math.inf)

    @property
    def winners(self) -> list[str]:
        """The fastest published decoder, and those that it does not clearly beat."""
        best = min(_FAMILY, key=lambda decoder: self.times[decoder].ns_per_byte)

        def ties(decoder: str) -> bool:
            lead = self.speedup(best, over=decoder)
            return lead.mean <= max(_Z * math.sqrt(lead.variance), MARGIN)

        return list(filter(ties, _FAMILY))

    def row(self) -> dict[str, Cell]:
        row: dict[str, Cell] = {"payload": self.payload, "slice": self.slice}
        for name, (ns_per_byte, interval, error) in self.times.items():
            row |= {name: ns_per_byte, f"{name}_interval": interval, f"{name}_error": error}
        return row | {"winner": ", ".join(self.winners)}


def _measure(study: Study) -> list[_Timing]:
    size = _SIZES[study.size]
    kernels = [*(f"pglz-{name}" for name in _FAMILY), *(study.kernels or [DEFAULT_KERNEL])]
    study.progress("making the payloads", None)
    settings = workloads.QUIET | {"wal_compression": "off"}
    with temporary_cluster(study.installation, settings) as cluster:
        files = payloads.make(cluster, size.scale)
    timings: list[_Timing] = []
    with scratch_folder() as folder:
        for name, content in zip(_PUBLISHED, files, strict=True):
            path = folder / name
            path.write_bytes(content[: size.file_bytes])
            if name.startswith("WAL") and (wal := scan(path, datums=False).wal):
                compressed = wal.images - wal.by_method["none"].images
                require_stored(f"the number of compressed images in {name}", compressed, 0)
            for cut in size.slices:
                study.progress(f"{name}, {cut}", len(timings) / len(_PUBLISHED) / len(size.slices))
                study.benchmarks[file_name(name.lower(), cut)] = result = benchmark(
                    path,
                    kernels,
                    reading=Reading(slice_size=cut),
                    effort=study.effort,
                    pg=study.installation.bindir,
                )
                for failure in result.failures:
                    raise KernelError(f"{failure.kernel} {failure.problem}, on {failure.unit}")
                times = {r.kernel.removeprefix("pglz-"): _Time.of(r) for r in result.results}
                timings.append(_Timing(name, cut, times))
    return timings


def _mean(timings: Sequence[_Timing]) -> _Timing:
    def mean_time(decoder: str) -> _Time:
        times = [timing.times[decoder] for timing in timings]
        error = math.hypot(*(time.error for time in times)) / len(times)
        return _Time(geometric_mean(time.ns_per_byte for time in times), None, error)

    return _Timing(_MEAN, timings[0].slice, {name: mean_time(name) for name in timings[0].times})


def _show_times(study: Study, timings: Sequence[_Timing], others: Sequence[str]) -> None:
    points = [
        Point(timing.payload, timing.times[name].ns_per_byte, timing.times[name].interval, name)
        for timing in timings
        if timing.slice == "8k" and timing.payload != _MEAN
        for name in ("vanilla", "hacked", *others)
    ]
    study.say(
        "vanilla copies a match byte by byte, as PostgreSQL did before 13. hacked copies it with "
        "memcpy, and hacked4 to hacked32 do so only from that length on. A decoder shares the "
        f"first place if it is within {MARGIN:.0%} of the fastest, or within their 95% interval."
    )
    study.blocks += [
        Chart("Decompression in slices of 8 KiB", "ns a raw byte", points),
        Table.of(
            "Nanoseconds for a raw byte",
            Column("payload", "payload", [timing.payload for timing in timings]),
            Column("slice", "slice", [timing.slice for timing in timings]),
            *(
                Column(name, name, [timing.times[name].ns_per_byte for timing in timings], "figure")
                for name in (*_FAMILY, *others)
            ),
            Column("winner", "first of the published", [", ".join(t.winners) for t in timings]),
        ),
    ]


def _show_published(study: Study, whole_files: Sequence[_Timing]) -> None:
    gains = [timing.speedup("hacked", over="vanilla") for timing in whole_files]
    published = _PUBLISHED.values()
    beside = list(map(sentences.beside_published, gains, (row.gain for row in published)))
    study.blocks.append(
        Table.of(
            "hacked against vanilla on whole files, and as published for an i7-6700",
            Column("payload", "payload", list(_PUBLISHED)),
            Column("gain", "speed-up", [gain.ratio() for gain in gains], "times"),
            Column("interval", "95% interval", [gain.ratio_interval() for gain in gains], "ratios"),
            Column("published_gain", "published", [row.gain for row in published], "times"),
            Column("beside", "ours is", beside),
            Column("published_hacked", "its hacked, ns", [r.hacked for r in published], "figure"),
            Column(
                "published_vanilla", "its vanilla, ns", [r.vanilla for r in published], "figure"
            ),
        )
    )


def _first_place(winners: Sequence[str]) -> str:
    if len(winners) == 1:
        return f"{winners[0]} is the fastest"
    return f"{listed(winners, len(winners))} share the first place"


def _answer(whole: _Timing, paged: _Timing, others: Sequence[str]) -> str:
    also = "also " if "hacked" in whole.winners else ""
    answer = [
        f"Of the published decoders, {_first_place(whole.winners)} on whole files.",
        f"In 2019, hacked {also}came first.",
        f"In slices of 8 KiB, {_first_place(paged.winners)}.",
    ]
    for name in others:
        arm = f"{'pglz-fast' if name == 'fast' else name} in place of hacked"
        answer.append(sentences.speed("decoding such slices", arm, paged.speedup(name, "hacked")))
    return " ".join(answer)


def run(study: Study) -> None:
    timings = _measure(study)
    by_slice = {cut: [t for t in timings if t.slice == cut] for cut in _SIZES[study.size].slices}
    means = {cut: _mean(group) for cut, group in by_slice.items()}
    others = [name for name in list(timings[0].times)[1:] if name not in _FAMILY]
    timings += means.values()
    study.rows = [timing.row() for timing in timings]
    study.answer = _answer(means["whole"], means["8k"], others)
    _show_times(study, timings, others)
    _show_published(study, by_slice["whole"])
