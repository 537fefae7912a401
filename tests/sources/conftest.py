import random
import shutil

import pytest

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster


@pytest.fixture(scope="session")
def segments(postgres, tmp_path_factory):
    """1 MiB segments with every method that the server has, a switch and a very long record."""
    folder = tmp_path_factory.mktemp("segments")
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
