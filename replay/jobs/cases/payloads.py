"""The files of initdb and `pgbench -i`, which pglz patches have long been measured on."""

from typing import NamedTuple

from replay.postgres import workloads
from replay.postgres.cluster import Cluster


class PgbenchFiles(NamedTuple):
    initdb: bytes  # The first segment, with its zeroed tail if it has one.
    table_load: bytes  # A whole segment from the middle of the load.
    index_build: bytes
    heap: bytes


def make(cluster: Cluster, scale: int) -> PgbenchFiles:
    """`cluster` must be fresh from initdb."""
    initdb = min(cluster.wal.glob("?" * 24)).read_bytes()
    with workloads.written_wal(cluster) as load:
        cluster.pgbench("--initialize", "--quiet", f"--scale={scale}", "--init-steps=dtgv")
    with workloads.written_wal(cluster) as build:
        cluster.pgbench("--initialize", "--quiet", "--init-steps=p")
    cluster.sql("checkpoint")
    heap = cluster.data / cluster.value("select pg_relation_filepath('pgbench_accounts')")
    middle = load.segments[(len(load.segments) - 1) // 2]
    return PgbenchFiles(
        initdb, middle.read_bytes(), build.segments[0].read_bytes(), heap.read_bytes()
    )
