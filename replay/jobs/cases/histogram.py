"""Planning time with large statistics (Vondra, 2015)."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from replay.jobs.advice.projection import amdahl
from replay.jobs.bench.run import benchmark
from replay.jobs.bench.suite import Benchmark
from replay.jobs.capture.server import capture_server
from replay.jobs.cases import attributed, sentences
from replay.jobs.cases.study import DEFAULT_KERNEL, Study, file_name, require_stored, sql
from replay.jobs.trial.engine.rounds import Measured, measure
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.engine.server import Arm, Server
from replay.model.selection import Selection
from replay.results.document import Cell, Chart, Column, Point, Table
from replay.results.profile import Share
from replay.results.words import percent, times

TITLE = "Decompression in the planner (Vondra, 2015)"
_PUBLISHED_SELF_SHARE = 0.4451
_PUBLISHED_SPEEDUP = 110 / 85
_STATISTICS = Selection(relations=["pg_catalog.pg_statistic", "pg_catalog.pg_statistic_ext_data"])
_NO_SHARE = Share(None, None, None, None, {})


class _Size(NamedTuple):
    rows: int
    rounds: int
    turn_seconds: float  # An arm has four turns in a round.
    profile_seconds: float


_SIZES = {
    "tiny": _Size(10_000, 2, 0.01, 0.2),
    "default": _Size(100_000, 8, 0.04, 1.5),
    "published": _Size(100_000, 10, 2.75, 20),  # As long in all as the published script ran.
}


class _Predicate(NamedTuple):
    table: str
    title: str
    data: str
    target: int
    condition: str

    @property
    def query(self) -> str:
        return f"explain select * from {self.table}_rows where {self.condition};\n"


_IN_RANGE = "url between 'https://www.example.org/c' and 'https://www.example.org/e'"
_PREDICATES = (
    _Predicate("urls", "range on URLs", "urls", 10_000, _IN_RANGE),
    _Predicate("mcv", "multi-column MCV", "mcv", 10_000, "a = 50 and b = 53 and c = 56"),
    _Predicate("int8", "equality on int8", "int8", 10_000, "key = 500"),
    _Predicate("default", "URLs, default target", "urls", 100, _IN_RANGE),
)


@dataclass(frozen=True)
class _Outcome:
    predicate: _Predicate
    measured: Measured
    pglz: Share  # Of decompression, in all of the server's CPU.
    lz4: Share
    replayed: Benchmark  # Of PostgreSQL's decoder, lz4 and one kernel, in that order.

    def projected(self, index: int) -> float | None:
        share = self.pglz.share
        return amdahl(share, 1 / self.replayed.results[index].speedup) if share else None


def _load(rows: int, server: Server) -> None:
    for predicate in _PREDICATES:
        table, cluster = f"{predicate.table}_rows", server.cluster
        values = {"table": table, "target": predicate.target, "rows": rows}
        cluster.sql(sql(f"histogram_{predicate.data}", **values))
        cluster.sql(f"analyze {table}")
        stored = [found for (found,) in cluster.sql(sql("histogram_methods", table=table))]
        require_stored(f"the statistics of {table}", stored, [server.arm.method])


def _replay_statistics(study: Study, server: Server, predicate: _Predicate) -> Benchmark:
    """The next start of the server brings back the statistics that are deleted here."""
    server.start_afresh()
    server.cluster.sql(sql("histogram_keep_one", table=f"{predicate.table}_rows"))
    server.checkpoint()
    trace = server.cluster.folder / f"{predicate.table}.trace"
    capture_server(server.cluster.dsn, trace, selection=_STATISTICS)
    server.halt()
    kernels = ["lz4", *(study.kernels[:1] or [DEFAULT_KERNEL])]
    replayed = benchmark(trace, kernels, effort=study.effort, pg=study.installation.bindir)
    study.benchmarks[file_name(predicate.table, "datums")] = replayed
    return replayed


def _plan(study: Study, servers: Sequence[Server], predicate: _Predicate) -> _Outcome:
    size = _SIZES[study.size]
    script = Script(f"planning: {predicate.title}", predicate.query.encode(), size.turn_seconds)
    measured = measure(servers, script, size.rounds, progress=study.progress)
    profiled = servers if predicate == _PREDICATES[0] else servers[:2]
    profiles = [study.profile(predicate.table, s, script, size.profile_seconds) for s in profiled]
    pglz, lz4 = (profile.decompression if profile else _NO_SHARE for profile in profiles[:2])
    return _Outcome(
        predicate, measured, pglz, lz4, _replay_statistics(study, servers[0], predicate)
    )


def _row(outcome: _Outcome, kernels: Sequence[str]) -> dict[str, Cell]:
    reference, lz4, kernel = (outcome.replayed.results[index] for index in (0, 1, -1))
    row: dict[str, Cell] = {
        "predicate": outcome.predicate.title,
        "share": outcome.pglz.share,
        "share_interval": outcome.pglz.interval,
        "self_share": outcome.pglz.self_share,
        "lz4_share": outcome.lz4.share,
        "projected": outcome.projected(1),
        "projected_ours": outcome.projected(-1),
        "raw_bytes": outcome.replayed.raw_bytes,
        "pglz_bytes": reference.stored_bytes,
        "lz4_bytes": lz4.stored_bytes,
        "pglz_ns": reference.ns_per_byte,
        "lz4_kernel": lz4.speedup,
        "our_kernel": kernel.speedup,
    }
    for key, arm in [("measured", "lz4"), *((name, name) for name in kernels)]:
        speedup = outcome.measured.speedup(arm)
        row |= {key: speedup.ratio(), f"{key}_interval": speedup.ratio_interval()}
    return row


def _show_speedups(study: Study, outcomes: Sequence[_Outcome], arms: Sequence[str]) -> None:
    titles, names, speedups = zip(
        *((o.predicate.title, arm, o.measured.speedup(arm)) for o in outcomes for arm in arms),
        strict=True,
    )
    points = [
        Point(title, speedup.ratio(), speedup.ratio_interval(), arm)
        for title, arm, speedup in zip(titles, names, speedups, strict=True)
    ]
    beside = [sentences.beside_published(speedup, _PUBLISHED_SPEEDUP) for speedup in speedups]
    study.say(
        f"Each table has {_SIZES[study.size].rows:,} rows, and pgbench repeats one EXPLAIN on it. "
        "A speed-up compares the server's CPU time for an EXPLAIN with that under its own pglz."
    )
    study.blocks += [
        Chart("The speed of planning", "speed-up over pglz", points, marks_one=True),
        Table.of(
            "Speed-ups measured in the server",
            Column("predicate", "predicate", titles),
            Column("arm", "with", names),
            Column("speedup", "speed-up", [point.value for point in points], "times"),
            Column("interval", "95% interval", [point.interval for point in points], "ratios"),
            Column("published", f"against {times(_PUBLISHED_SPEEDUP)} published", beside),
        ),
    ]


def _show_causes(study: Study, outcomes: Sequence[_Outcome]) -> None:
    titles = Column("predicate", "predicate", [each.predicate.title for each in outcomes])
    pglz, lz4, kernel = ([each.replayed.results[n] for each in outcomes] for n in (0, 1, -1))
    study.blocks += [
        Table.of(
            "Decompression as a share of all the server's CPU",
            titles,
            Column("self_share", "pglz, self", [o.pglz.self_share for o in outcomes], "percent"),
            Column("share", "pglz, inclusive", [o.pglz.share for o in outcomes], "percent"),
            Column("lz4_share", "lz4, inclusive", [o.lz4.share for o in outcomes], "percent"),
            Column("projected", "projected for lz4", [o.projected(1) for o in outcomes], "times"),
        ),
        Table.of(
            "The statistics alone, decompressed outside the server",
            titles,
            Column("raw_bytes", "raw", [each.replayed.raw_bytes for each in outcomes], "size"),
            Column("pglz_bytes", "as pglz", [row.stored_bytes for row in pglz], "size"),
            Column("lz4_bytes", "as lz4", [row.stored_bytes for row in lz4], "size"),
            Column("pglz_ns", "pglz, ns a byte", [row.ns_per_byte for row in pglz], "figure"),
            Column("lz4_kernel", "lz4", [row.speedup for row in lz4], "times"),
            Column("our_kernel", kernel[0].kernel, [row.speedup for row in kernel], "times"),
        ),
    ]


def _answer(urls: _Outcome, arms: Sequence[str]) -> str:
    answer = ["A range on URLs with large statistics was planned again and again."]
    if urls.pglz.share and urls.pglz.self_share is not None:
        answer.append(
            f"Decompression by pglz took {percent(urls.pglz.share)} of the server's CPU, and "
            f"{percent(urls.pglz.self_share)} without the functions that it calls."
        )
    answer += [sentences.speed("planning", arm, urls.measured.speedup(arm)) for arm in arms]
    answer.append(
        f"The published figures are {percent(_PUBLISHED_SELF_SHARE)} without called functions, and "
        f"{times(_PUBLISHED_SPEEDUP)} with lz4, for a kind of histogram that was never released."
    )
    return " ".join(answer)


def _draw(study: Study, kernels: Sequence[str]) -> None:
    for predicate in _PREDICATES[:2]:
        title, pglz = f"Planning: {predicate.title}", file_name(predicate.table, "pglz")
        study.draw(f"{title}, with pglz", pglz)
        study.draw(f"{title}, with lz4", file_name(predicate.table, "lz4"))
        for arm in ("lz4", *kernels):
            study.draw(f"{title}, from pglz to {arm}", file_name(predicate.table, arm), pglz)


def run(study: Study) -> None:
    stock = [Arm("pglz", study.installation, "pglz"), Arm("lz4", study.installation, "lz4")]
    size = _SIZES[study.size]
    load = functools.partial(_load, size.rows)
    with study.servers(stock, stock[0], "decompress", load) as servers:
        outcomes = [_plan(study, servers, predicate) for predicate in _PREDICATES]
        study.count_calls(servers, [each.measured for each in outcomes], "decompress")
        queries = [predicate.query for predicate in _PREDICATES]
        attributed.profile_mix(study, servers[0], queries, math.ceil(2 * size.profile_seconds))
    kernels = [server.arm.name for server in servers[2:]]
    study.rows = [_row(outcome, kernels) for outcome in outcomes]
    study.rows.append(
        {
            "predicate": "published, 2015",
            "self_share": _PUBLISHED_SELF_SHARE,
            "measured": _PUBLISHED_SPEEDUP,
        }
    )
    study.answer = _answer(outcomes[0], ["lz4", *kernels])
    _show_speedups(study, outcomes, ["lz4", *kernels])
    _show_causes(study, outcomes)
    _draw(study, kernels)
