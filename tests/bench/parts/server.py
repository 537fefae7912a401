"""Commands on the tables of a live server."""

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.bench import trial
from tests.bench.meter import row
from tests.support import REPLAY

ROLES = {"superuser": "postgres", "an ordinary role": "reader"}
READER = "create role reader login; alter default privileges grant select on tables to reader"


def size_of(cluster, table):
    return f"{cluster.value('select pg_table_size(%s)', table) >> 20} MiB"


def capture_rows(cluster, folder, table, size, peer_name, peer):
    for role, user in ROLES.items():
        ours = [*REPLAY, "capture", "--dsn", f"{cluster.dsn} user={user}", "--table", table]
        row(f"capture --dsn as {role}, {size}", [*ours, "-o", folder / "t"], peer_name, peer)


def relation_file_rows(cluster, folder):
    for name, rows in (("few", 300), ("many", 15_000)):  # pg_filedump stops at a long value.
        cluster.sql(
            f"create table {name} as select left(body, 7000) from large limit {rows}; checkpoint"
        )
        query = (
            "select pg_relation_filepath(oid), pg_relation_filepath(reltoastrelid) from "
            "pg_class where relname = %s"
        )
        heap, toast = (cluster.data / path for path in cluster.sql(query, name)[0])
        size = (heap.stat().st_size + toast.stat().st_size) / 2**20
        ours = [*REPLAY, "capture", heap, toast, "-o", folder / "t"]
        peer = ["pg_filedump", "-t", "-D", "text", heap]
        row(f"capture of relation files, {size:.1f} MiB", ours, "pg_filedump -t", peer)


def tables(postgres, folder, scale):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        script = workloads.add_documents(cluster)
        cluster.pgbench("-n", "-t", 750, "-f", script, "--random-seed=1")
        cluster.sql(READER)
        for name, copies in (("small", 1), ("large", max(round(20 * scale), 2))):
            cluster.sql(
                f"create table {name} as select d.* from documents d, generate_series(1, {copies})"
            )
            cluster.sql("checkpoint")
            size = size_of(cluster, name)
            copy = [postgres.program("psql"), cluster.dsn, "-c", f"copy {name} to stdout"]
            capture_rows(cluster, folder, name, size, "COPY TO", copy)
            advise = [*REPLAY, "advise", "--dsn", cluster.dsn, "--table", name]
            row(f"advise --dsn, {size}", advise, repeat=1)
        relation_file_rows(cluster, folder)


def partitions(postgres, folder, scale):
    create = (
        "create table part{0} partition of parts for values in ({0}); insert into part{0} "
        "select {0}, repeat(md5(n::text), 200) from generate_series(1, 5) n"
    )
    with temporary_cluster(postgres, workloads.QUIET) as cluster, cluster.connect() as session:
        session.execute(f"{READER}; create table parts (k int, body text) partition by list (k)")
        made = 0
        for count in (round(200 * scale), round(2000 * scale)):
            for number in range(made, count):
                session.execute(create.format(number))
            made = count
            dump = [postgres.program("pg_dump"), cluster.dsn]
            capture_rows(cluster, folder, "parts", f"{count:,} partitions", "pg_dump", dump)


def trials(postgres, folder, scale):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        trial.add_originals(cluster)
        cluster.sql("create table documents_pglz (id serial primary key, body jsonb)")
        script = trial.script(cluster, "whole", trial.WHOLE.format(method="pglz"))
        for mib in (1, 100 * scale):
            while cluster.value("select pg_table_size('documents_pglz')") < mib * 2**20:
                cluster.sql("insert into documents_pglz (body) select details from originals")
            ours = [*REPLAY, "trial", "--dsn", cluster.dsn, "-f", script, "--fast"]
            row(f"trial --fast, {size_of(cluster, 'documents_pglz')}", ours, repeat=1)
