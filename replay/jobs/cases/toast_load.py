"""COPY of random and redundant values (Vondra, 2021)."""

import os
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from psycopg.sql import SQL

from replay.jobs.bench.run import benchmark
from replay.jobs.cases import sentences
from replay.jobs.cases.study import DEFAULT_KERNEL, Study, file_name, require_stored
from replay.jobs.trial.engine.rounds import Measured, measure
from replay.jobs.trial.engine.server import Arm, Server
from replay.jobs.trial.engine.tasks import Action
from replay.model.blobs import Blobs
from replay.model.summary import Summary
from replay.model.units import LARGE_VALUE, Kind, Origin, Units
from replay.results.base import Interval, plain
from replay.results.document import Chart, Column, Point, Table
from replay.trace.trace import Trace

TITLE = "Loading values that TOAST tries to compress (Vondra, 2021)"
_REPLAYED_BYTES = 4 << 20


class _Size(NamedTuple):
    loaded_bytes: int
    rounds: int


_SIZES = {"tiny": _Size(2 << 20, 2), "default": _Size(32 << 20, 6), "published": _Size(1 << 30, 6)}


class _Values(NamedTuple):
    name: str
    width: int
    is_random: bool
    published: float  # The time of a load with the patch, over that with master.

    def generate(self, total_bytes: int) -> Iterator[bytes]:
        source = random.Random(self.width)
        period = self.width if self.is_random else 16
        for _ in range(total_bytes // self.width):
            yield source.randbytes(period) * (self.width // period)


_REDUNDANT_4K = _Values("redundant 4k", 4 << 10, False, 0.82)
_REDUNDANT_1M = _Values("redundant 1m", 1 << 20, False, 0.85)
_VALUES = (
    _Values("random 1k", 1 << 10, True, 1.0),
    _Values("random 4k", 4 << 10, True, 0.95),
    _Values("random 1m", 1 << 20, True, 1.0),
    _Values("redundant 1k", 1 << 10, False, 1.0),
    _REDUNDANT_4K,
    _REDUNDANT_1M,
)


class _Row(Struct, kw_only=True):
    values: str
    arm: str
    seconds: float
    seconds_interval: Interval | None
    relation_bytes: int
    share: float | None  # Of compression, in all of the server's CPU.
    share_interval: Interval | None
    relative: float | None = None  # The time of a load, over that of the first arm.
    relative_interval: Interval | None = None
    published: float | None = None


class _Copy:
    """The task of loading one file, which also checks and measures what each arm has stored."""

    def __init__(self, values: _Values, file: Path) -> None:
        self._values, self._file = values, file
        self.relation_bytes: dict[str, int] = {}
        self.task = Action(f"loading {values.name}", self._run, after=self._check)

    def _run(self, server: Server, seed: int) -> None:
        server.cluster.sql(SQL("copy loaded from {}").format(str(self._file)))

    def _check(self, server: Server) -> None:
        cluster, values = server.cluster, self._values
        method = "pg_column_compression(value)"
        if cluster.installation.major < 14:
            method = "case when pg_column_size(value) < octet_length(value) then 'pglz' end"
        stored = [found for (found,) in cluster.sql(f"select distinct {method} from loaded")]
        is_compressed = not values.is_random and values.width > LARGE_VALUE
        require_stored(values.name, stored, [server.arm.method if is_compressed else None])
        self.relation_bytes[server.arm.name] = cluster.value(
            "select pg_total_relation_size('loaded')"
        )


def _make_table(server: Server) -> None:
    server.cluster.sql("create unlogged table loaded (value bytea)")


def _load(study: Study, servers: Sequence[Server], values: _Values) -> tuple[Measured, list[_Row]]:
    size = _SIZES[study.size]
    file = servers[0].cluster.folder / "values"  # All servers run as the owner of this folder.
    with file.open("w") as text:
        os.fchmod(text.fileno(), 0o644)
        text.writelines(f"\\\\x{value.hex()}\n" for value in values.generate(size.loaded_bytes))
    copy = _Copy(values, file)
    measured = measure(servers, copy.task, size.rounds, progress=study.progress)
    rows = []
    for server in servers:
        arm = server.arm
        seconds = measured.cost(arm.name, "latency_seconds")
        profile = study.profile(values.name, server, copy.task, seconds.ratio())
        row = _Row(
            values=values.name,
            arm=arm.name,
            seconds=seconds.ratio(),
            seconds_interval=seconds.ratio_interval(),
            relation_bytes=copy.relation_bytes[arm.name],
            share=profile.compression.share if profile else None,
            share_interval=profile.compression.interval if profile else None,
        )
        if server is not servers[0]:
            relative = measured.speedup(servers[0].arm.name, "latency_seconds", against=arm.name)
            row.relative, row.relative_interval = relative.ratio(), relative.ratio_interval()
            row.published = values.published if arm.method == "pglz" else None
        rows.append(row)
    return measured, rows


def _show_loads(study: Study, rows: Sequence[_Row]) -> None:
    values = Column("values", "values", [row.values for row in rows])
    arms = Column("arm", "with", [row.arm for row in rows])
    points = [Point(row.values, row.seconds, row.seconds_interval, row.arm) for row in rows]
    study.say(
        f"Each load is a text COPY of {_SIZES[study.size].loaded_bytes >> 20} MiB of bytea into an "
        "unlogged table. The published figures compare a patch that makes pglz faster with "
        "master, on 1 GB. A server does not try to compress values of 1 kB."
    )
    study.blocks += [
        Chart("The time of a load", "seconds", points),
        Table.of(
            "The time of a load",
            values,
            arms,
            Column("seconds", "time", [row.seconds for row in rows], "seconds"),
            Column("relative", f"over {rows[0].arm}", [row.relative for row in rows], "times"),
            Column("interval", "95% interval", [row.relative_interval for row in rows], "ratios"),
            Column("published", "published", [row.published for row in rows], "times"),
        ),
        Table.of(
            "Size on disk, and compression as a share of all the server's CPU",
            values,
            arms,
            Column("relation_bytes", "table", [row.relation_bytes for row in rows], "size"),
            Column("share", "compression", [row.share for row in rows], "seen"),
            Column("interval", "95% interval", [row.share_interval for row in rows], "percents"),
        ),
    ]


def _as_trace(values: _Values, total_bytes: int) -> Trace:
    blobs = Blobs.of(list(values.generate(total_bytes)))
    origins = [Origin("loaded", "value")]
    units = Units.of(blobs, origins, kind=Kind.external_datum, raw_size=blobs.sizes)
    summary = Summary()
    summary.add(units)
    return Trace(units, summary)


def _show_compressors(study: Study) -> None:
    study.progress("timing the compressors alone", None)
    total_bytes = min(_SIZES[study.size].loaded_bytes, _REPLAYED_BYTES)
    kernels = [*(study.kernels or (DEFAULT_KERNEL, "pglz-turbo")), "lz4"]
    names, rows = [], []
    for values in _VALUES:
        study.benchmarks[file_name(values.name, "kernels")] = result = benchmark(
            _as_trace(values, total_bytes),
            kernels,
            op="compress",
            effort=study.effort,
            pg=study.installation.bindir,
        )
        names += [values.name for _ in result.results[1:]]
        rows += result.results[1:]
    study.blocks.append(
        Table.of(
            "The compressors alone, outside the server, against PostgreSQL's",
            Column("values", "values", names),
            Column("kernel", "compressor", [row.kernel for row in rows]),
            Column("ns_per_byte", "ns a byte", [row.ns_per_byte for row in rows], "figure"),
            Column("speedup", "speed-up", [row.speedup for row in rows], "times"),
            Column("interval", "95% interval", [row.speedup_interval for row in rows], "ratios"),
        )
    )


def _answer(runs: dict[_Values, Measured], arms: Sequence[str]) -> str:
    answer = [f"Redundant values of 4 kB and 1 MB get compressed, and the baseline is {arms[0]}."]
    for arm in reversed(arms[1:]):
        for values, width in ((_REDUNDANT_4K, "4 kB"), (_REDUNDANT_1M, "1 MB")):
            speedup = runs[values].speedup(arm, "latency_seconds")
            answer.append(sentences.speed(f"loading {width} values", arm, speedup))
    answer.append(
        f"The published patch made them {1 / _REDUNDANT_4K.published:.2f}x and "
        f"{1 / _REDUNDANT_1M.published:.2f}x as fast."
    )
    return " ".join(answer)


def run(study: Study) -> None:
    first, last = study.installations[0], study.installations[-1]
    stock = [Arm("pglz", first, "pglz"), Arm("lz4", first, "lz4")]
    if len(study.installations) == 2:
        stock = [Arm("first", first, "pglz"), Arm("second", last, "pglz")]
    runs, rows = {}, []
    with study.servers(stock, stock[0], "compress", _make_table) as servers:
        for values in _VALUES:
            runs[values], its_rows = _load(study, servers, values)
            rows += its_rows
        study.count_calls(servers, list(runs.values()), "compress")
    arms = [server.arm.name for server in servers]
    study.rows, study.answer = plain(rows), _answer(runs, arms)
    _show_loads(study, rows)
    _show_compressors(study)
    title, before = "Loading redundant 4 kB values", file_name(_REDUNDANT_4K.name, arms[0])
    study.draw(f"{title}, with {arms[0]}", before)
    for arm in arms[1:]:
        study.draw(f"{title}, from {arms[0]} to {arm}", file_name(_REDUNDANT_4K.name, arm), before)
