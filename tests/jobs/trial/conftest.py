from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from replay.postgres.cluster import temporary_cluster


@pytest.fixture(scope="session")
def shop(postgres):
    """The source of the trials, in which the role reader must give a password."""
    with temporary_cluster(postgres, {"shared_buffers": "16MB", "autovacuum": "off"}) as cluster:
        cluster.sql(Path(__file__).with_name("shop.sql").read_text())
        (cluster.data / "pg_hba.conf").write_text("local all postgres trust\nlocal all all md5\n")
        cluster.restart()
        yield cluster


@pytest.fixture(scope="session")
def dsn(shop):
    return make_conninfo(shop.dsn, user="reader", password="sesame-7c1")
