"""COPY of random and redundant values (Vondra, 2021)."""

import contextlib
import functools
import itertools
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from psycopg.sql import SQL

from replay.jobs.bench.run import benchmark
from replay.jobs.cases.study import (
    Study,
    alternating,
    mean_of,
    ratio_of,
    require_stored,
    share_of,
    sql,
)
from replay.model.blobs import Blobs
from replay.model.summary import Summary
from replay.model.units import LARGE_VALUE, Kind, Origin, Units
from replay.postgres import workloads
from replay.postgres.cluster import Cluster, temporary_cluster
from replay.system.files import Json
from replay.trace.trace import Trace

TITLE = "Loading values that TOAST tries to compress (Vondra, 2021)"
_WIDTHS = {"1k": 1 << 10, "4k": 4 << 10, "1m": 1 << 20}
_PUBLISHED = {"random": (1.0, 0.95, 1.0), "redundant": (1.0, 0.82, 0.85)}  # Patched over master.
_SIZES = {"tiny": (2 << 20, 2), "default": (64 << 20, 6), "published": (1 << 30, 6)}
_OUR_KERNELS = ("pglz-fast", "pglz-turbo", "lz4")
_REPLAYED_BYTES = 4 << 20


class _Arm(NamedTuple):
    name: str
    cluster: Cluster
    method: str


def _values(data: str, width: int, total: int) -> Iterator[bytes]:
    source = random.Random(width)
    for _ in range(total // width):
        yield source.randbytes(width) if data == "random" else source.randbytes(16) * (width // 16)


@contextlib.contextmanager
def _arms(study: Study) -> Iterator[list[_Arm]]:
    with contextlib.ExitStack() as stack:
        clusters = [
            stack.enter_context(temporary_cluster(each, workloads.QUIET))
            for each in study.installations
        ]
        if len(clusters) == 2:
            yield [_Arm("first", clusters[0], "pglz"), _Arm("second", clusters[1], "pglz")]
        else:
            yield [_Arm(method, clusters[0], method) for method in ("pglz", "lz4")]


def _load(arm: _Arm, file: Path) -> float:
    settings = workloads.checked_setting(arm.cluster, "default_toast_compression", arm.method)
    with arm.cluster.connect() as connection:
        for name, value in settings.items():
            connection.execute("select set_config(%s, %s, false)", [name, value])
        connection.execute(sql("toast_load").encode())
        start = time.perf_counter()
        connection.execute(SQL("copy loaded from {}").format(str(file)))
        return time.perf_counter() - start


def _check_stored(arm: _Arm, what: str, compressible: bool) -> None:
    method = "pg_column_compression(value)"
    if arm.cluster.installation.major < 14:
        method = "case when pg_column_size(value) < octet_length(value) then 'pglz' end"
    stored = [found for (found,) in arm.cluster.sql(f"select distinct {method} from loaded")]
    require_stored(what, stored, [arm.method if compressible else None])


def _loads(study: Study, arms: list[_Arm], data: str, size: str) -> list[Json]:
    total, rounds = _SIZES[study.size]
    # Both servers run as one user, who owns the first one's folder.
    file = arms[0].cluster.folder / "values"
    with file.open("w") as copy:
        os.fchmod(copy.fileno(), 0o644)
        copy.writelines(f"\\\\x{value.hex()}\n" for value in _values(data, _WIDTHS[size], total))
    rows: dict[_Arm, Json] = {}
    seconds = {arm: list[float]() for arm in arms}
    for arm in arms:  # This first load also warms the caches.
        first = _load(arm, file)
        _check_stored(arm, f"{data} {size}", data == "redundant" and _WIDTHS[size] > LARGE_VALUE)
        rows[arm] = {"values": f"{data} {size}", "arm": arm.name}
        rows[arm]["relation_bytes"] = arm.cluster.value("select pg_total_relation_size('loaded')")
        profile = study.profile(
            f"{data}-{size}-{arm.name}", arm.cluster.pid, first, functools.partial(_load, arm, file)
        )
        rows[arm] |= share_of("share", profile, "compression")
    for arm in alternating(arms, rounds):
        seconds[arm].append(_load(arm, file))
    rows[arms[1]] |= ratio_of("relative", seconds[arms[1]], seconds[arms[0]])
    rows[arms[1]]["published"] = _PUBLISHED[data][list(_WIDTHS).index(size)]
    return [rows[arm] | mean_of("seconds", seconds[arm]) for arm in arms]


def _replayed(study: Study, data: str, size: str) -> Json:
    total = min(_SIZES[study.size][0], _REPLAYED_BYTES)
    values = Blobs.of(list(_values(data, _WIDTHS[size], total)))
    units = Units.of(
        values, [Origin("loaded", "value")], kind=Kind.external_datum, raw_size=values.sizes
    )
    summary = Summary()
    summary.add(units)
    study.parts[f"{data}-{size}-kernels"] = result = benchmark(
        Trace(units, summary),
        _OUR_KERNELS,
        op="compress",
        effort=study.effort,
        pg=study.installation.bindir,
    )
    reference, *others = result["results"]
    row = {"values": f"{data} {size}", "reference": reference["ns_per_byte"]}
    for other in others:
        row |= {
            other["kernel"]: other["speedup"],
            f"{other['kernel']}_interval": other["speedup_interval"],
        }
    return row


def run(study: Study) -> None:
    cases = list(itertools.product(_PUBLISHED, _WIDTHS))
    rows: list[Json] = []
    with _arms(study) as arms:
        for data, size in cases:
            study.progress(f"loading {data} {size}", len(rows) / 2 / len(cases))
            rows += _loads(study, arms, data, size)
    study.progress("replaying the values", None)
    replayed = [_replayed(study, data, size) for data, size in cases]
    before, after = (arm.name for arm in arms)
    study.chart("Load time", "seconds", "seconds", rows, "values", "arm")
    study.table(
        f"Text COPY of {_SIZES[study.size][0] >> 20} MiB of bytea into an unlogged table; the "
        "published column is a pglz patch over master, on 1 GB",
        [
            ("values", "values"),
            ("arm", "with"),
            ("seconds", "load", "seconds"),
            ("relation_bytes", "relation", "size"),
            ("share", "compression share", "seen"),
            ("share_interval", "95% interval", "percents"),
            ("relative", f"time over {before}", "times"),
            ("relative_interval", "95% interval", "ratios"),
            ("published", "published", "times"),
        ],
        rows,
    )
    speeds = [((k, k, "times"), (f"{k}_interval", "95% interval", "ratios")) for k in _OUR_KERNELS]
    study.table(
        "Compressors on the same values, as speed-ups over PostgreSQL's (a server leaves 1k "
        "values alone)",
        [("values", "values"), ("reference", "its ns/B", "figure"), *itertools.chain(*speeds)],
        replayed,
    )
    compared = rows[1::2]
    if unlike := [
        f"{row['values']} ({row['relative']:.0%} against {row['published']:.0%})"
        for row in compared
        if not row["relative_interval"][0] - 0.02
        <= row["published"]
        <= row["relative_interval"][1] + 0.02
    ]:
        study.say(f"Unlike the published patch, {after} over {before} is: {', '.join(unlike)}.")
    study.answer = (
        f"Redundant 4 kB and 1 MB values, the only ones that get compressed, load in "
        f"{compared[4]['relative']:.0%} and {compared[5]['relative']:.0%} of the time with {after} "
        f"as with {before} (published for a pglz patch: 82% and 85%)."
    )
    study.flame(f"Loading redundant 4k values, {before}", f"redundant-4k-{before}")
    study.flame(f"From {before} to {after}", f"redundant-4k-{after}", f"redundant-4k-{before}")
