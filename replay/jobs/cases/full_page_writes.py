"""Compressing full-page images, and recovering from them (Fujii and Syed, 2014)."""

import os
import re
import shutil
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import psutil

from replay.errors import ReplayError
from replay.jobs.advice.run import advise
from replay.jobs.cases.study import (
    Study,
    alternating,
    mean_of,
    ratio_of,
    require_stored,
    share_of,
    sql,
)
from replay.jobs.scan.run import scan
from replay.postgres import workloads
from replay.postgres.cluster import Cluster, temporary_cluster
from replay.system import processes
from replay.system.files import Json
from replay.trace.reading import Reading

TITLE = "Compressing full-page writes (Fujii and Syed, 2014)"
_NO_IMAGES = "no page images"
_ARMS = {_NO_IMAGES: "off", "uncompressed": "off", "pglz": "pglz", "lz4": "lz4", "zstd": "zstd"}
# WAL in MB and latency in ms, each multi-block and then single-block; and user CPU in percent.
_PUBLISHED = {
    _NO_IMAGES: (202, 201.5, 19.1, 19.0, None),
    "uncompressed": (6051, 6053, 55.3, 57.3, 3.34),
    "pglz": (3543, 3567, 45.0, 45.9, 3.66),
    "lz4": (3344, 3485, 44.2, 44.7, 3.60),
    "snappy": (3354, 3449.5, 43.4, 43.3, 3.41),
}


class _Size(NamedTuple):
    scale: int
    clients: int
    rate: int
    stage_seconds: float  # Between two checkpoints.
    rounds: int


_STAGES = 3
_SIZES = {
    "tiny": _Size(1, 2, 1000, 0.2, 2),
    "default": _Size(5, 4, 800, 1.25, 4),
    "published": _Size(1000, 64, 400, 300, 4),
}


def _cpu_seconds(pid: int) -> float:
    """Of a server, with the children that have ended."""
    postmaster = psutil.Process(pid)
    total = sum(postmaster.cpu_times()[:4])
    for child in postmaster.children():
        try:
            total += sum(child.cpu_times()[:2])
        except psutil.NoSuchProcess:
            return _cpu_seconds(pid)
    return float(total)


class _Bench:
    """Every run starts from one copy of the database, and is recovered onto that copy."""

    def __init__(self, study: Study, cluster: Cluster) -> None:
        self._study, self._cluster, self._size = study, cluster, _SIZES[study.size]
        self._base = cluster.folder / "base"
        self._script = cluster.folder / "script.sql"
        self._script.write_text(sql("full_page_writes_script"))
        self.settings = {}
        for arm, method in _ARMS.items():
            try:
                setting = workloads.checked_setting(cluster, "wal_compression", method)
                self.settings[arm] = setting | {
                    "full_page_writes": "off" if arm == _NO_IMAGES else "on"
                }
            except ReplayError as error:
                study.notes.append(f"{arm} is left out: {error}.")
        cluster.pgbench("--initialize", "--quiet", f"--scale={self._size.scale}")
        cluster.sql(sql("full_page_writes_setup"))
        for statement in ("vacuum full", "vacuum analyze", "select pg_switch_wal()", "checkpoint"):
            cluster.sql(statement)
        cluster.restart(max_wal_size="32MB", min_wal_size="32MB")  # Sheds the WAL of the set-up.
        cluster.sql("checkpoint")
        with workloads.written_wal(cluster):  # From here on, WAL is kept.
            cluster.sql("checkpoint")
        cluster.crash()
        cluster.settings |= workloads.QUIET | {"log_line_prefix": "%n "}
        cluster.data.rename(self._base)

    def _reset(self, keep_wal: bool) -> None:
        cluster, wal = self._cluster, self._cluster.folder / "wal"
        if keep_wal:
            cluster.wal.rename(wal)
        shutil.rmtree(cluster.data, ignore_errors=True)
        processes.run(["cp", "-a", "--reflink=auto", self._base, cluster.data])
        if keep_wal:
            shutil.rmtree(cluster.wal)
            wal.rename(cluster.wal)

    def write(self, arm: str) -> tuple[dict[str, float], list[Path]]:
        cluster, size = self._cluster, self._size
        self._reset(keep_wal=False)
        cluster.settings |= self.settings[arm] | {"fsync": "on"}
        cluster.start()
        each = round(size.rate * size.stage_seconds / size.clients)
        options = [
            "-n",
            "-M",
            "prepared",
            "-f",
            self._script,
            "-s",
            size.scale,
            "-R",
            size.rate,
            "-t",
            each,
        ]
        options += ["-c", size.clients, "-j", min(size.clients, os.cpu_count() or 1)]
        latencies = []
        with workloads.written_wal(cluster) as written:
            lsn, cpu, start = cluster.insert_lsn(), _cpu_seconds(cluster.pid), time.monotonic()
            for stage in range(_STAGES):
                cluster.sql("checkpoint")
                printed = cluster.pgbench(*options, *workloads.seeded(cluster, stage))
                latencies.append(workloads.pgbench_figure(printed, "latency average"))
            figures = {
                "cpu": (_cpu_seconds(cluster.pid) - cpu) / (time.monotonic() - start),
                "wal_bytes": cluster.insert_lsn() - lsn,
                "latency": mean(latencies),
            }
        cluster.crash()
        by_method = scan(written.segments, datums=False)["wal"]["by_method"]
        compressed = [m for m, amounts in by_method.items() if m != "none" and amounts["images"]]
        require_stored(
            f"the images of {arm}", compressed, [_ARMS[arm]] if _ARMS[arm] != "off" else []
        )
        has_images = sum(amounts["images"] for amounts in by_method.values()) > each
        require_stored(f"whether {arm} wrote images", has_images, arm != _NO_IMAGES)
        return figures, written.segments

    def _launch_for_recovery(self) -> None:
        self._reset(keep_wal=True)
        self._cluster.settings["fsync"] = "off"
        self._cluster.launch()

    def recover(self) -> float:
        """The seconds of redo, through all of the last run's WAL."""
        self._launch_for_recovery()
        self._cluster.start()
        self._cluster.crash()
        log = self._cluster.log.read_text(errors="replace")
        start, end = map(
            float, re.findall(r"^([\d.]+) LOG: +redo (?:starts|done)", log, re.MULTILINE)
        )
        return end - start

    def recovery_share(self, arm: str, seconds: float) -> Json:
        self._launch_for_recovery()
        name = f"recovery-{arm.replace(' ', '-')}"
        profile = self._study.profile(
            name, self._cluster.pid, seconds, self._cluster.start, only="startup"
        )
        self._cluster.crash()
        return share_of("recovery_share", profile, "decompression")


def _measure(study: Study) -> list[Json]:
    samples: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    shares = {}
    study.progress("filling the tables", None)
    with temporary_cluster(study.installation, workloads.QUIET) as cluster:
        bench = _Bench(study, cluster)
        runs = list(alternating(list(bench.settings), _SIZES[study.size].rounds))
        for number, arm in enumerate(runs):
            study.progress(arm, number / len(runs))
            figures, segments = bench.write(arm)
            if arm == "uncompressed" and "advice" not in study.parts:
                study.parts["advice"] = advise(
                    segments, reading=Reading(datums=False), pg=study.installation.bindir
                )
            figures["recovery"] = bench.recover()
            if arm not in shares:
                shares[arm] = bench.recovery_share(arm, figures["recovery"] + 0.01)
            for name, value in figures.items():
                samples[arm][name].append(value)
    rows: list[Json] = [{"images": arm} | shares[arm] for arm in samples]
    for row in rows:
        for name, values in samples[row["images"]].items():
            row |= mean_of(name, values)
        latencies = (samples[arm]["latency"] for arm in (row["images"], "uncompressed"))
        row |= ratio_of("relative_latency", *latencies)
    return [row | {"relative": row["wal_bytes"] / rows[1]["wal_bytes"]} for row in rows]


def _tables(study: Study, rows: list[Json]) -> None:
    size, images = _SIZES[study.size], ("images", "images")
    study.chart("Latency", "ms", "latency", rows, "images")
    study.chart("Crash recovery", "seconds of redo", "recovery", rows, "images")
    study.table(
        f"pgbench at scale {size.scale}, {size.clients} clients, {size.rate} transactions a "
        "second, "
        f"{_STAGES} checkpoints {size.stage_seconds:g} s apart, {size.rounds} rounds",
        [
            images,
            ("wal_bytes", "WAL", "size"),
            ("relative", "of uncompressed", "percent"),
            ("latency", "latency, ms", "figure"),
            ("latency_interval", "95% interval", "figures"),
            ("cpu", "server CPU, cores", "figure"),
            ("cpu_interval", "95% interval", "figures"),
        ],
        rows,
    )
    study.table(
        "Crash recovery through that WAL",
        [
            images,
            ("recovery", "redo, s", "figure"),
            ("recovery_interval", "95% interval", "figures"),
            ("recovery_share", "decompression in the startup process", "seen"),
            ("recovery_share_interval", "95% interval", "percents"),
        ],
        rows,
    )
    advice = study.parts["advice"]["wal"]
    study.table(
        "From the uncompressed WAL; snappy, lz4hc and multi-block are not server settings",
        [
            ("codec", "codec"),
            ("image_bytes", "images, single", "size"),
            ("together_bytes", "multi", "size"),
        ],
        [{"codec": row.get("setting")} | row for row in advice["settings"] + advice["studies"]],
    )
    keys = ("wal_multi", "wal_single", "latency_multi", "latency_single", "user_cpu")
    headers = ("WAL MB, multi", "single", "latency ms, multi", "single", "user CPU %")
    study.table(
        "Published, at scale 1000 with 64 clients (its lz4 seems to have been LZ4-HC; the "
        "CPU is from a TPC-C run)",
        [images, *((key, header, "plain") for key, header in zip(keys, headers, strict=True))],
        [{"images": name} | dict(zip(keys, row, strict=True)) for name, row in _PUBLISHED.items()],
    )


def _compare_latencies(study: Study, compressed: list[Json]) -> None:
    published = _PUBLISHED["pglz"][3] / _PUBLISHED["uncompressed"][3]
    for row in compressed:
        low, high = row["relative_latency_interval"]
        verdict = "in line with" if high < 1 else "too noisy to confirm or refute"
        study.say(
            f"With {row['images']}, latency is {row['relative_latency']:.2f}x that of uncompressed "
            f"images ({low:.2f}-{high:.2f}), {verdict if low <= published <= high else 'unlike'} "
            f"the {published:.2f}x published for pglz."
        )


def run(study: Study) -> None:
    rows = _measure(study)
    _tables(study, rows)
    compressed = rows[2:]
    published = _PUBLISHED["pglz"][1] / _PUBLISHED["uncompressed"][1]
    volumes = ", ".join(f"{row['relative']:.0%} with {row['images']}" for row in compressed)
    study.answer = (
        f"Compressing page images cuts WAL to {volumes} (published for pglz: {published:.0%})."
    )
    if abs(compressed[0]["relative"] - published) > 0.05:
        study.say(
            "Unlike the published result, pglz leaves another share of the WAL; the fillers' "
            "content decides it."
        )
    _compare_latencies(study, compressed)
    settings = study.parts["advice"]["wal"]["settings"]
    if all(row["together_bytes"] > 0.999 * row["image_bytes"] for row in settings):
        study.say(
            "Unlike the published result, multi-block saves nothing: nearly every record here has "
            "at most one image."
        )
    study.flame("The startup process in crash recovery, pglz", "recovery-pglz")
    study.flame("Crash recovery, from pglz to lz4", "recovery-lz4", "recovery-pglz")
