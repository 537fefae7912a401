"""The tables and the answer of the study of full-page writes."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from replay.jobs.cases import sentences
from replay.jobs.cases.image_sizes import ImageSizes
from replay.jobs.cases.study import Study, file_name
from replay.jobs.trial.engine.rounds import Measured
from replay.results.base import Interval, plain
from replay.results.document import Chart, Column, Point, Table
from replay.results.profile import Share
from replay.results.words import listed

NO_IMAGES, UNCOMPRESSED = "no page images", "uncompressed"


class _Published(NamedTuple):
    """Each pair is for a record's images compressed together, and for each by itself."""

    wal_mb: tuple[float, float]
    latency_ms: tuple[float, float]
    user_cpu_percent: float | None


_PUBLISHED = {
    NO_IMAGES: _Published((202, 201.5), (19.1, 19.0), None),
    UNCOMPRESSED: _Published((6051, 6053), (55.3, 57.3), 3.34),
    "pglz": _Published((3543, 3567), (45.0, 45.9), 3.66),
    "lz4": _Published((3344, 3485), (44.2, 44.7), 3.60),
    "snappy": _Published((3354, 3449.5), (43.4, 43.3), 3.41),
}


class Runs(NamedTuple):
    written: Measured
    recovered: Measured
    shares: dict[str, Share]  # Of decompression in the startup process, by arm.

    def wal_bytes(self, arm: str) -> float:
        return statistics.mean(each.wal_bytes or 0 for each in self.written.rounds[arm])


class _Row(Struct, kw_only=True):
    """The relative figures are this arm's over those of uncompressed images."""

    images: str
    wal_bytes: float  # Of a round.
    relative: float
    cpu_seconds: float  # Of all the server's processes, for one transaction.
    cpu_seconds_interval: Interval | None
    relative_cpu: float | None = None
    relative_cpu_interval: Interval | None = None
    latency: float  # In milliseconds.
    latency_interval: Interval | None
    recovery: float  # The seconds of redo.
    recovery_interval: Interval | None
    recovery_share: float | None
    recovery_share_interval: Interval | None


def _row(runs: Runs, arm: str) -> _Row:
    cpu, share = runs.written.cost(arm), runs.shares.get(arm)
    latency, redo = (run.cost(arm, "latency_seconds") for run in (runs.written, runs.recovered))
    row = _Row(
        images=arm,
        wal_bytes=runs.wal_bytes(arm),
        relative=runs.wal_bytes(arm) / runs.wal_bytes(UNCOMPRESSED),
        cpu_seconds=cpu.ratio(),
        cpu_seconds_interval=cpu.ratio_interval(),
        latency=1000 * latency.ratio(),
        latency_interval=[1000 * end for end in latency.ratio_interval() or ()] or None,
        recovery=redo.ratio(),
        recovery_interval=redo.ratio_interval(),
        recovery_share=share.share if share else None,
        recovery_share_interval=share.interval if share else None,
    )
    if arm != UNCOMPRESSED:
        relative = runs.written.speedup(UNCOMPRESSED, against=arm)
        row.relative_cpu, row.relative_cpu_interval = relative.ratio(), relative.ratio_interval()
    return row


def _measured_blocks(rows: Sequence[_Row], *, with_latency: bool) -> list[Chart | Table]:
    images = Column("images", "images", [row.images for row in rows])
    latencies = [
        Column("latency", "latency, ms", [row.latency for row in rows], "figure"),
        Column("latency_interval", "95% interval", [r.latency_interval for r in rows], "figures"),
    ]
    cpu_points = [Point(r.images, r.relative_cpu or 1, r.relative_cpu_interval) for r in rows]
    redo_points = [Point(row.images, row.recovery, row.recovery_interval) for row in rows]
    return [
        Chart(
            "The server's CPU for a transaction", "over uncompressed", cpu_points, marks_one=True
        ),
        Table.of(
            "WAL, and the server's CPU for a transaction",
            images,
            Column("wal_bytes", "WAL", [row.wal_bytes for row in rows], "size"),
            Column("relative", "of uncompressed", [row.relative for row in rows], "percent"),
            Column("cpu_seconds", "CPU", [row.cpu_seconds for row in rows], "seconds"),
            Column("relative_cpu", "over uncompressed", [r.relative_cpu for r in rows], "times"),
            Column("interval", "95% interval", [r.relative_cpu_interval for r in rows], "ratios"),
            *(latencies if with_latency else ()),
        ),
        Chart("Crash recovery", "seconds of redo", redo_points),
        Table.of(
            "Crash recovery through that WAL, and decompression in the startup process",
            images,
            Column("recovery", "redo", [row.recovery for row in rows], "seconds"),
            Column("interval", "95% interval", [r.recovery_interval for r in rows], "durations"),
            Column("share", "decompression", [row.recovery_share for row in rows], "seen"),
            Column(
                "share_interval",
                "95% interval",
                [row.recovery_share_interval for row in rows],
                "percents",
            ),
        ),
    ]


def _show_image_sizes(study: Study, sizes: Sequence[ImageSizes]) -> None:
    study.say(
        "The published study also tried snappy, and compressing all images of a record together. "
        "No server can do either, so they are tried here on the images of the uncompressed WAL."
    )
    study.blocks.append(
        Table.of(
            "The size of the page images, as a share of their raw size",
            Column("codec", "codec", [row.codec for row in sizes]),
            Column("one_by_one", "each by itself", [row.one_by_one for row in sizes], "percent"),
            Column("by_record", "together", [row.by_record for row in sizes], "percent"),
        )
    )
    if all(row.by_record > 0.999 * row.one_by_one for row in sizes):
        study.say(
            "Compressing them together saves nothing here, though it did in the published study. "
            "Nearly every record of this workload has at most one image."
        )


def _show_published(study: Study) -> None:
    rows = _PUBLISHED.values()
    study.say(
        "The published runs were at scale 1000 with 64 clients. Their lz4 seems to have been "
        "LZ4-HC, and their CPU figure is from a separate TPC-C run. The share of the WAL that a "
        "codec leaves depends on what the rows hold, so it differs from ours."
    )
    study.blocks.append(
        Table.of(
            "Published in 2014, with each image by itself and with a record's images together",
            Column("images", "images", list(_PUBLISHED)),
            Column("wal_single", "WAL, MB", [row.wal_mb[1] for row in rows], "plain"),
            Column("wal_multi", "together", [row.wal_mb[0] for row in rows], "plain"),
            Column("latency_single", "latency, ms", [row.latency_ms[1] for row in rows], "plain"),
            Column("latency_multi", "together", [row.latency_ms[0] for row in rows], "plain"),
            Column("user_cpu", "user CPU, %", [row.user_cpu_percent for row in rows], "plain"),
        )
    )


def _answer(runs: Runs, rows: Sequence[_Row], kernels: Sequence[str]) -> str:
    settings = [row for row in rows if row.images not in (NO_IMAGES, UNCOMPRESSED, *kernels)]
    volumes = listed([f"{row.relative:.0%} with {row.images}" for row in settings])
    published = _PUBLISHED["pglz"].wal_mb[1] / _PUBLISHED[UNCOMPRESSED].wal_mb[1]
    answer = [
        f"Compressing page images cuts the WAL to {volumes}; the published figure for pglz is "
        f"{published:.0%}.",
        "Each setting's CPU time is compared with that of uncompressed images.",
    ]
    for row in settings:
        ratio = runs.written.speedup(UNCOMPRESSED, against=row.images)
        answer.append(sentences.cost("the server's CPU time", row.images, ratio))
    for kernel in kernels:
        arm = f"{kernel} in place of pglz"
        cpu = runs.written.speedup("pglz", against=kernel)
        redo = runs.recovered.speedup(kernel, "latency_seconds", against="pglz")
        answer.append(sentences.cost("the server's CPU time", arm, cpu))
        answer.append(sentences.speed("crash recovery", arm, redo))
    return " ".join(answer)


def show(study: Study, runs: Runs, kernels: Sequence[str], sizes: Sequence[ImageSizes]) -> None:
    rows = [_row(runs, arm) for arm in runs.written.rounds]
    study.rows, study.answer = plain(rows), _answer(runs, rows, kernels)
    # Latency means something only at the published rate, and with fsync.
    study.blocks += _measured_blocks(rows, with_latency=study.size == "published")
    _show_image_sizes(study, sizes)
    _show_published(study)
    pglz = file_name("recovery", "pglz")
    study.draw("The startup process in crash recovery, with pglz", pglz)
    for arm in ("lz4", *kernels):
        study.draw(f"Crash recovery, from pglz to {arm}", file_name("recovery", arm), pglz)
