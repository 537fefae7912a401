"""Compressing full-page images, and recovering from them (Fujii and Syed, 2014)."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from replay.errors import ReplayError
from replay.jobs.cases import full_page_writes_findings as findings
from replay.jobs.cases import image_sizes
from replay.jobs.cases.full_page_writes_findings import NO_IMAGES, UNCOMPRESSED
from replay.jobs.cases.study import Study, require_stored, sql
from replay.jobs.scan.run import scan
from replay.jobs.trial.engine.rounds import measure
from replay.jobs.trial.engine.server import Arm, Server
from replay.jobs.trial.engine.tasks import Action, Recovery, Work
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster

TITLE = "Compressing full-page writes (Fujii and Syed, 2014)"
_METHODS = {NO_IMAGES: "off", UNCOMPRESSED: "off", "pglz": "pglz", "lz4": "lz4", "zstd": "zstd"}
_STAGES = 3  # Each starts with a checkpoint.


class _Size(NamedTuple):
    scale: int
    clients: int
    transactions: int  # Of all clients in one stage.
    rounds: int
    rate: int | None = None  # Transactions a second. With a rate, fsync is on too.


_SIZES = {
    "tiny": _Size(1, 2, 200, 2),
    "default": _Size(5, 4, 1000, 8),
    "published": _Size(1000, 64, 120_000, 4, rate=400),
}


def _stock_arms(study: Study) -> list[Arm]:
    arms, fsync = [], "on" if _SIZES[study.size].rate else "off"
    with temporary_cluster(study.installation) as cluster:  # It knows this build's choices.
        for name, method in _METHODS.items():
            try:
                settings = workloads.checked_setting(cluster, "wal_compression", method)
            except ReplayError as error:
                study.notes.append(f"{name} is left out: {error}.")
                continue
            settings |= {"full_page_writes": "off" if name == NO_IMAGES else "on", "fsync": fsync}
            arms.append(Arm(name, study.installation, settings=settings))
    return arms


class _Pgbench:
    """The workload: pgbench's usual transaction, with new text in every row that it changes."""

    def __init__(self, study: Study) -> None:
        self._study, self._size = study, _SIZES[study.size]
        self.image_sizes: list[image_sizes.ImageSizes] = []

    def load(self, server: Server) -> None:
        cluster = server.cluster
        (cluster.folder / "script.sql").write_text(sql("full_page_writes_script"))
        cluster.pgbench("--initialize", "--quiet", "--init-steps=t")
        cluster.sql(sql("full_page_writes_setup", scale=self._size.scale))
        cluster.pgbench("--initialize", "--quiet", "--init-steps=vp")

    def stage(self, server: Server, seed: int) -> Work:
        size, cluster = self._size, server.cluster
        each = size.transactions // size.clients
        options = [
            *("--no-vacuum", "--protocol=prepared", f"--file={cluster.folder}/script.sql@1"),
            *(f"--scale={size.scale}", f"--transactions={each}", f"--client={size.clients}"),
            f"--jobs={min(size.clients, os.cpu_count() or 1)}",
            *([f"--rate={size.rate}"] if size.rate else []),
        ]
        server.checkpoint()
        printed = cluster.pgbench(*options, *workloads.seeded(cluster, seed))
        seconds = workloads.pgbench_figure(printed, "latency average") / 1000
        return Work(each * size.clients, each * size.clients * seconds)

    def write_and_check(self, server: Server) -> None:
        """Write the WAL that will be recovered, and see that it has the images of its arm."""
        with workloads.written_wal(server.cluster) as written:
            for seed in range(_STAGES):
                self.stage(server, seed)
        name, wal = server.arm.name, scan(written.segments, datums=False).wal
        assert wal
        method = _METHODS.get(name, "pglz")
        used = [m for m, amounts in wal.by_method.items() if m != "none" and amounts.images]
        require_stored(f"the images of {name}", used, [] if method == "off" else [method])
        has_images = wal.images > self._size.transactions // self._size.clients
        require_stored(f"whether {name} wrote images", has_images, name != NO_IMAGES)
        if name == UNCOMPRESSED:
            self.image_sizes = image_sizes.measure(written.segments, self._study.notes)


def _describe(size: _Size) -> str:
    pace = f"at {size.rate} a second" if size.rate else "as fast as they can, without fsync"
    return (
        f"pgbench runs at scale {size.scale} with {size.clients} clients. After each of {_STAGES} "
        f"checkpoints they make {size.transactions:,} transactions, {pace}. Every arm does that in "
        f"each of {size.rounds} rounds, starting from the same data."
    )


def _measure(study: Study, servers: Sequence[Server], pgbench: _Pgbench) -> findings.Runs:
    rounds = _SIZES[study.size].rounds
    writing = Action("pgbench", pgbench.stage, turns=_STAGES)
    recovery = Recovery("crash recovery", pgbench.write_and_check)
    written = measure(servers, writing, rounds, progress=study.progress)
    recovered = measure(servers, recovery, rounds, progress=study.progress)
    study.count_calls(servers, [written], "compress")
    study.count_calls(servers, [recovered], "decompress")
    shares = {}
    for server in servers:
        seconds = recovered.cost(server.arm.name, "latency_seconds").ratio()
        if profile := study.profile("recovery", server, recovery, seconds, only="startup"):
            shares[server.arm.name] = profile.decompression
    return findings.Runs(written, recovered, shares)


def run(study: Study) -> None:
    stock, pgbench = _stock_arms(study), _Pgbench(study)
    pglz = next(arm for arm in stock if arm.name == "pglz")
    with study.servers(stock, pglz, None, pgbench.load) as servers:
        runs = _measure(study, servers, pgbench)
    study.say(_describe(_SIZES[study.size]))
    findings.show(study, runs, [s.arm.name for s in servers[len(stock) :]], pgbench.image_sizes)
