import pytest

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster


@pytest.fixture(scope="session")
def cluster(postgres):
    """The tests share it, each with tables of its own. The role `reader` may read them all."""
    with temporary_cluster(postgres, workloads.QUIET | {"wal_compression": "on"}) as cluster:
        workloads.add_documents(cluster)
        cluster.sql(
            "create role reader login; alter default privileges grant select on tables to reader"
        )
        yield cluster


@pytest.fixture(params=["postgres", "reader"])
def any_role(cluster, request):
    """A connection string."""
    return f"{cluster.dsn} user={request.param}"
