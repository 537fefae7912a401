"""Workloads on a throw-away cluster, and the WAL that they write."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from replay.errors import ReplayError
from replay.postgres.cluster import Cluster
from replay.postgres.connection import sql_file

# Only the workload writes WAL, and only its own checkpoints make page images.
QUIET = {"autovacuum": "off", "checkpoint_timeout": "1d", "max_wal_size": "1TB"}


def checked_setting(cluster: Cluster, name: str, method: str) -> dict[str, str]:
    """The setting that selects a compression method, as this build spells it."""
    choices = cluster.choices(name)
    if method in choices:
        return {name: method}
    if not choices and name == "wal_compression" and method in ("off", "pglz"):
        return {name: "off" if method == "off" else "on"}
    if not choices and method == "pglz":
        return {}
    raise ReplayError(
        f"PostgreSQL {cluster.installation.version} in {cluster.installation.bindir} has no "
        f"{method} for {name}"
    )


def seeded(cluster: Cluster, seed: int) -> list[str]:
    return [f"--random-seed={seed}"] if cluster.installation.major >= 11 else []


def pgbench_figure(printed: str, name: str) -> float:
    """Such as "tps" or "latency average"."""
    found = re.search(rf"^{name} = ([\d.]+)", printed, re.MULTILINE)
    if not found:
        raise ReplayError(f"pgbench printed no {name}:\n{printed}")
    return float(found[1])


def add_documents(cluster: Cluster) -> Path:
    """Create the documents table. Returns the pgbench script that fills it."""
    cluster.sql(sql_file(__package__, "documents_schema.sql").decode())
    script = cluster.folder / "documents.sql"
    script.write_bytes(sql_file(__package__, "documents_script.sql"))
    return script


@dataclass
class WrittenWal:
    segments: list[Path]


@contextlib.contextmanager
def written_wal(cluster: Cluster) -> Iterator[WrittenWal]:
    """After the block, `segments` are the files that hold exactly its WAL."""
    cluster.sql(
        "select pg_create_physical_replication_slot('keep', true)"
        " where not exists (select from pg_replication_slots)"
    )
    # The message makes sure that there is something to switch away from.
    switch = (
        "select pg_logical_emit_message(false, '', ''); select pg_walfile_name(pg_switch_wal())"
    )
    written, before = WrittenWal([]), cluster.value(switch)
    yield written
    last = cluster.value(switch)
    written.segments = sorted(p for p in cluster.wal.glob("?" * 24) if before < p.name <= last)
