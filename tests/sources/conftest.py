import functools
import random
import shutil

import pytest

from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster


@pytest.fixture(scope="session")
def segments_from(tmp_path_factory):
    """1 MiB segments with every method that a server has, a switch and a very long record."""

    @functools.cache
    def write(bindir):
        folder = tmp_path_factory.mktemp("segments")
        postgres = installation.find(bindir)
        with temporary_cluster(postgres, workloads.QUIET, segment_mib=1) as cluster:
            cluster.pgbench("-i", "-q")
            with workloads.written_wal(cluster) as written:
                for method in cluster.choices("wal_compression") or ["on", "off"]:
                    cluster.restart(wal_compression=method)
                    cluster.pgbench("-n", "-t", 100 if method == "off" else 250)
                    if method == "on":
                        noise = random.Random(1).randbytes(2_500_000)
                        cluster.sql("select pg_logical_emit_message(false, 'p', %s::bytea)", noise)
                        cluster.sql("select pg_switch_wal()")
            for segment in written.segments:
                shutil.copy(segment, folder)
        return sorted(folder.iterdir())

    return lambda postgres: write(postgres.bindir)


@pytest.fixture(scope="session")
def any_postgres():
    """For tests of what does not depend on the version."""
    return installation.find(None)


@pytest.fixture(scope="session")
def segments(segments_from, any_postgres):
    return segments_from(any_postgres)


@pytest.fixture(scope="session")
def few(segments):
    return segments[:3]
