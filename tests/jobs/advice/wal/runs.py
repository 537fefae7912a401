"""The same workload on real servers under each setting, archived with the real tools."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import replay
from replay.jobs.advice.costs import Cost
from replay.jobs.advice.wal import run as wal_side
from replay.jobs.advice.wal.predict import SETTINGS
from replay.model.sampling import Sampler
from replay.model.units import Kind
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.results.advise_wal import ARCHIVE_CODECS
from replay.trace.reading import open_input

COSTS = {
    "none": Cost(),
    "pglz": Cost(10e-9, 0.5e-9),
    "lz4": Cost(0.6e-9, 0.2e-9),
    "zstd": Cost(3e-9, 1.5e-9),
}


def advised(source, goal=None, *, budget=64 << 20, **filters):
    """The WAL side of the advice, with fixed costs in place of timed ones."""
    sampler = Sampler(budget)
    with open_input(source, replay.Reading(replay.Selection(**filters), datums=False)) as opened:
        for batch in opened.batches():
            sampler.add(batch.select(batch.rows["kind"] == Kind.page_image))
        images = sampler.finish()
        return wal_side.advise(images, opened.summary, COSTS, plan=opened.wal_plan, goal=goal)


def transactions(cluster, scale):
    """pgbench, with a document in one transaction of twenty."""
    cluster.pgbench("-i", "-q", "-s", scale)
    scripts = ["-b", "tpcb-like@19", "-f", f"{workloads.add_documents(cluster)}@1"]
    yield
    for cycle in range(3):
        cluster.sql("checkpoint")
        cluster.pgbench("-n", "-s", scale, "-t", 400 * scale, *scripts, f"--random-seed={cycle}")


def random_keys(cluster, scale):
    """Inserts all over two large indexes."""
    insert = (
        "insert into events select md5(n::text)::uuid, 'https://example.com/'"
        " || md5((n % 5000)::text) || '/' || n % 97, n from generate_series({}, {}) n"
    )
    cluster.sql("create table events (id uuid primary key, url text, n int)")
    cluster.sql("create index on events (url)")
    cluster.sql(insert.format(1, 50_000 * scale))
    yield
    for cycle in range(1, 4):
        cluster.sql("checkpoint")
        cluster.sql(insert.format(cycle * 10**7, cycle * 10**7 + 2000 * scale))


def phases(cluster, scale):
    """A load, noise, one value again and again, index builds and a rewrite, with switches."""
    cluster.sql("create table t (n int, body text); create table blobs (data bytea)")
    cluster.sql("alter table blobs alter data set storage external")
    noise = (
        "(select string_agg(sha256((n * {} + i)::text::bytea), '') from generate_series(1, {}) i)"
    )
    yield
    for statement in (
        f"insert into t select n, repeat(md5((n / 7)::text), 3)"
        f" from generate_series(1, {20_000 * scale}) n",
        f"insert into blobs select {noise.format(1000, 200)}"
        f" from generate_series(1, {200 * scale}) n",
        "create index on t (body)",
        "select pg_switch_wal()",
        f"insert into blobs select {noise.format(0, 5000)} from generate_series(1, {10 * scale}) n",
        "update t set n = -n where n % 50 = 0",
        "select pg_switch_wal()",
        "vacuum full t",
    ):
        cluster.sql("checkpoint")
        cluster.sql(statement)


WORKLOADS = {workload.__name__: workload for workload in (transactions, random_keys, phases)}


@dataclass
class RealRun:
    folder: Path
    wal_bytes: int  # Without the zeros after a switch.
    archive_bytes: dict[str, int]


def packed(codec, segment):
    return subprocess.run([codec, "-c", segment], capture_output=True, check=True).stdout


def real_runs(postgres, folder, workload, scale=1, segment_mib=1):
    runs = {}
    for setting in SETTINGS:
        # A new file ends in zeros, where a recycled one would hold old WAL.
        settings = workloads.QUIET | {"wal_compression": setting, "wal_recycle": "off"}
        (folder / setting).mkdir()
        with temporary_cluster(postgres, settings, segment_mib=segment_mib) as cluster:
            steps = workload(cluster, scale)
            next(steps)
            with workloads.written_wal(cluster) as written:
                next(steps, None)
            segments = [Path(shutil.copy(each, folder / setting)) for each in written.segments]
        used = sum(len(segment.read_bytes().rstrip(b"\0")) for segment in segments)
        archive = {
            codec: sum(len(packed(codec, segment)) for segment in segments)
            for codec in ARCHIVE_CODECS
        }
        runs[setting] = RealRun(folder / setting, used, archive)
    return runs
