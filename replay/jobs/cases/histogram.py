"""Planning time with large statistics (Vondra, 2015)."""

import functools
from typing import NamedTuple

from replay.jobs.advice.projection import amdahl
from replay.jobs.bench.run import benchmark
from replay.jobs.capture.server import capture_server
from replay.jobs.cases.study import Study, alternating, ratio_of, require_stored, sql
from replay.model.selection import Selection
from replay.postgres import workloads
from replay.postgres.cluster import Cluster, temporary_cluster
from replay.system.files import Json

TITLE = "Decompression in the planner (Vondra, 2015)"
_PUBLISHED_SELF_SHARE = 0.4451
_PUBLISHED_SPEEDUP = 110 / 85
_METHODS = ("pglz", "lz4")
_STATISTICS = Selection(relations=["pg_catalog.pg_statistic", "pg_catalog.pg_statistic_ext_data"])


class _Size(NamedTuple):
    rows: int
    rounds: int
    seconds: int
    profile_seconds: int


_SIZES = {
    "tiny": _Size(10_000, 2, 1, 1),
    "default": _Size(100_000, 6, 1, 3),
    "published": _Size(100_000, 10, 11, 20),  # As long in all as the published script ran.
}


class _Predicate(NamedTuple):
    name: str
    title: str
    data: str
    target: int
    condition: str


_IN_RANGE = "url between 'https://www.example.org/c' and 'https://www.example.org/e'"
_PREDICATES = (
    _Predicate("urls", "range on URLs", "urls", 10_000, _IN_RANGE),
    _Predicate("mcv", "multi-column MCV", "mcv", 10_000, "a = 50 and b = 53 and c = 56"),
    _Predicate("int8", "equality on int8", "int8", 10_000, "key = 500"),
    _Predicate("default", "URLs, default target", "urls", 100, _IN_RANGE),
)


def _analyse(cluster: Cluster, predicate: _Predicate, method: str, rows: int) -> None:
    table = f"{predicate.name}_{method}"
    cluster.sql(sql(f"histogram_{predicate.data}", table=table, target=predicate.target, rows=rows))
    # Statistics take the method of the session that runs ANALYZE.
    cluster.sql(f"set default_toast_compression = {method}; analyze {table}")
    stored = [found for (found,) in cluster.sql(sql("histogram_methods", table=table))]
    require_stored(f"the statistics of {table}", stored, [method])
    script = f"explain select * from {table} where {predicate.condition};\n"
    (cluster.folder / f"{method}.sql").write_text(script)


def _plans_a_second(cluster: Cluster, method: str, seconds: int) -> float:
    printed = cluster.pgbench("-n", "-T", seconds, "-f", cluster.folder / f"{method}.sql")
    return workloads.pgbench_figure(printed, "tps")


def _study(study: Study, cluster: Cluster, predicate: _Predicate) -> Json:
    size = _SIZES[study.size]
    cluster.sql("delete from pg_statistic; delete from pg_statistic_ext_data")
    _analyse(cluster, predicate, "pglz", size.rows)
    cluster.sql("checkpoint")
    trace = cluster.folder / f"{predicate.name}.trace"
    capture_server(cluster.dsn, trace, selection=_STATISTICS)
    _analyse(cluster, predicate, "lz4", size.rows)
    rates: dict[str, list[float]] = {method: [] for method in _METHODS}
    for method in alternating(_METHODS, size.rounds):
        rates[method].append(_plans_a_second(cluster, method, size.seconds))
    profiles = [
        study.profile(
            f"{predicate.name}-{method}",
            cluster.pid,
            size.profile_seconds,
            functools.partial(_plans_a_second, cluster, method, size.profile_seconds),
        )
        for method in _METHODS
    ]
    replayed = benchmark(
        trace, ["lz4", "pglz-fast"], effort=study.effort, pg=study.installation.bindir
    )
    study.parts[f"{predicate.name}-datums"] = replayed
    reference, lz4, ours = replayed["results"]
    under_pglz, under_lz4 = (
        profile["decompression"] if profile else Json() for profile in profiles
    )
    share = under_pglz.get("share")
    return ratio_of("measured", rates["lz4"], rates["pglz"]) | {
        "predicate": predicate.title,
        "share": share,
        "share_interval": under_pglz.get("interval"),
        "self_share": under_pglz.get("self_share"),
        "lz4_share": under_lz4.get("share"),
        "projected": share and amdahl(share, 1 / lz4["speedup"]),
        "projected_ours": share and amdahl(share, 1 / ours["speedup"]),
        "raw_bytes": replayed["raw_bytes"],
        "pglz_bytes": reference["stored_bytes"],
        "lz4_bytes": lz4["stored_bytes"],
        "pglz_ns": reference["ns_per_byte"],
        "lz4_kernel": lz4["speedup"],
        "our_kernel": ours["speedup"],
    }


def _conclude(study: Study, rows: list[Json]) -> None:
    urls = rows[0]
    share = (
        f"pglz decompression is {urls['self_share']:.0%} self ({urls['share']:.0%} inclusive) of "
        "planning a range on URLs, and "
        if urls["share"]
        else ""
    )
    study.answer = (
        f"With large statistics, {share}lz4 makes that planning {urls['measured']:.2f}x as fast "
        f"(published for multivariate histograms: {_PUBLISHED_SELF_SHARE:.2%} self, "
        f"{_PUBLISHED_SPEEDUP:.2f}x)."
    )
    for row in rows:
        low, high = row["measured_interval"]
        if not low <= _PUBLISHED_SPEEDUP <= high:
            outcome = (
                "gains more"
                if low > _PUBLISHED_SPEEDUP
                else "gains less"
                if low > 1
                else "gains less, if anything"
            )
            study.say(
                f"Unlike the published result, for {row['predicate']} lz4 "
                f"{'loses' if high < 1 else outcome}."
            )


def run(study: Study) -> None:
    rows: list[Json] = []
    with temporary_cluster(study.installation, workloads.QUIET) as cluster:
        workloads.checked_setting(cluster, "default_toast_compression", "lz4")
        for predicate in _PREDICATES:
            study.progress(predicate.title, len(rows) / len(_PREDICATES))
            rows.append(_study(study, cluster, predicate))
    published = {
        "predicate": "published, 2015",
        "self_share": _PUBLISHED_SELF_SHARE,
        "measured": _PUBLISHED_SPEEDUP,
    }
    study.chart(
        "Planning with lz4 against pglz", "measured speed-up", "measured", rows, "predicate"
    )
    study.table(
        f"pgbench looping EXPLAIN on {_SIZES[study.size].rows:,} rows; the published "
        "histograms never shipped",
        [
            ("predicate", "predicate"),
            ("self_share", "pglz self", "percent"),
            ("share", "pglz inclusive", "percent"),
            ("lz4_share", "lz4 inclusive", "percent"),
            ("projected", "lz4, projected", "times"),
            ("measured", "lz4, measured", "times"),
            ("measured_interval", "95% interval", "ratios"),
        ],
        [*rows, published],
    )
    study.table(
        "The statistics datums replayed, each looped as the planner loops it",
        [
            ("predicate", "predicate"),
            ("raw_bytes", "raw", "size"),
            ("pglz_bytes", "as pglz", "size"),
            ("lz4_bytes", "as lz4", "size"),
            ("pglz_ns", "pglz ns/B", "figure"),
            ("lz4_kernel", "lz4", "times"),
            ("our_kernel", "pglz-fast", "times"),
            ("projected_ours", "planning with pglz-fast, projected", "times"),
        ],
        rows,
    )
    _conclude(study, rows)
    for predicate in _PREDICATES[:2]:
        pglz, lz4 = (f"{predicate.name}-{method}" for method in _METHODS)
        study.flame(f"Planning, {predicate.title}, pglz", pglz)
        study.flame(f"Planning, {predicate.title}, lz4", lz4)
        study.flame(f"Planning, {predicate.title}, from pglz to lz4", lz4, pglz)
