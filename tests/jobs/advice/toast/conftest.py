import pytest

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster

# Cutting pieces from one text is many times faster than composing each.
PROSE_OF = """
select setseed(0);
create schema source;
create unlogged table source.text (whole bytea);
alter table source.text alter whole set storage external;
insert into source.text select convert_to(prose(2500), 'UTF8');
create function prose_of(size int) returns text volatile language sql as $$
    select convert_from(substr(whole, 1 + (random() * (length(whole) - size))::int, size), 'UTF8')
      from source.text
$$
"""


@pytest.fixture(scope="package")
def server(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        cluster.sql(PROSE_OF)
        yield cluster
