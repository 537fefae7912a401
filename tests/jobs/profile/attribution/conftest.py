import pytest

from replay.postgres.cluster import temporary_cluster

SETTINGS = {"shared_preload_libraries": "pg_stat_statements", "autovacuum": "off", "jit": "off"}
SCHEMA = """
create extension pg_stat_statements;
create function document(seed int) returns jsonb language sql as $$
    select jsonb_object_agg('k' || n, md5((seed * n % 97)::text) || ' some words ' || n)
    from generate_series(1, 600) n
$$;
create function words(seed int, count int) returns text language sql as $$
    select string_agg(md5((seed * n % 97)::text) || ' some words', ' ')
    from generate_series(1, count) n
$$;
create table four (id int primary key, body jsonb);
insert into four select id, document(id) from generate_series(1, 50) id;
create table once (like four including all);
insert into once select * from four;
analyze;
"""


@pytest.fixture(scope="package")
def server(postgres):
    with temporary_cluster(postgres, SETTINGS) as cluster:
        # Otherwise glibc gives memory back after each query that runs alone, but not in a mix.
        cluster.environment["MALLOC_TOP_PAD_"] = str(16 << 20)
        cluster.restart()
        cluster.sql(SCHEMA)
        yield cluster
