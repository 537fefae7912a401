"""Capture from a server against pg_dump and COPY, and the load that it puts on the server.

python -m tests.bench.capture [--pg BINDIR] [--scale 0.1]
"""

import argparse
import subprocess
import sys
import time

import psutil

from replay.jobs.capture.server import DEFAULT_BUDGET, datums
from replay.model.selection import Selection
from replay.model.summary import Summary
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.postgres.connection import read_only
from replay.system.progress import silent
from tests.servers import private_peak_mib

ROLES = {"superuser": "postgres", "ordinary role": "reader"}
RUNS = 3


def fill(cluster, scale):
    script = workloads.add_documents(cluster)
    cluster.sql(
        "create role reader login; alter default privileges grant select on tables to reader"
    )
    cluster.sql("create table parts (id int, body text) partition by list ((id / 5))")
    partitions = round(2000 * scale)
    with cluster.connect() as session:
        for number in range(partitions):
            session.execute(
                f"create table part{number} partition of parts for values in ({number})"
            )
            session.execute(
                f"insert into part{number} select {5 * number} + n, repeat(md5(n::text), 200)"
                " from generate_series(0, 4) n"
            )
    cluster.pgbench("-n", "-t", 750, "-f", script, "--random-seed=1")
    cluster.sql(
        f"""create table copies as
            select documents.* from documents, generate_series(1, {max(round(20 * scale), 1)});
        create table huge as
            select repeat(t, {round(150e6 * scale)} / length(t)) as body from prose(99) t"""
    )
    cluster.sql("vacuum")
    cluster.sql("checkpoint")


def best_seconds(command, environment):
    def seconds():
        start = time.perf_counter()
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    return min(seconds() for _ in range(RUNS))


def load_on_the_server(cluster, user, table):
    """The backend's CPU seconds, and its peak memory in MiB apart from shared buffers."""
    with read_only(f"{cluster.dsn} user={user}") as connection:
        for _ in datums(
            connection, Selection(relations=table), Summary(), DEFAULT_BUDGET, 0, silent
        ):
            pass
        pid = connection.info.backend_pid
        return sum(psutil.Process(pid).cpu_times()[:2]), private_peak_mib(pid)


def rival_of(cluster, table, output):
    program = cluster.installation.program
    if table == "parts":
        return "pg_dump", [program("pg_dump"), "-t", "part*", "-f", output]
    return "COPY", [program("psql"), "-Xc", f"copy {table} to stdout", "-o", output]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pg")
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    with temporary_cluster(installation.find(options.pg), workloads.QUIET) as cluster:
        fill(cluster, options.scale)
        output = cluster.folder / "output"
        print("| Table | Role | Capture | Rival | Time, of the rival's | Server CPU | Backend |")
        print("|---|---|--:|--:|--:|--:|--:|")
        for table in ("parts", "copies", "huge"):
            name, rival = rival_of(cluster, table, output)
            theirs = best_seconds(rival, cluster.environment)
            for role, user in ROLES.items():
                capture = [
                    sys.executable,
                    "-m",
                    "replay",
                    "capture",
                    "--table",
                    table,
                    "-o",
                    output,
                ]
                ours = best_seconds([*capture, "--dsn", f"{cluster.dsn} user={user}"], None)
                cpu, memory = load_on_the_server(cluster, user, table)
                print(
                    f"| {table} | {role} | {ours:.2f} s | {name} {theirs:.2f} s "
                    f"| {ours / theirs:.2f}x | {cpu:.2f} s | {memory:.0f} MiB |"
                )


if __name__ == "__main__":
    main()
