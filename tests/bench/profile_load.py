"""How much a profile, with its samples and its probes, slows a server's queries. Needs root.

One client alternates between two like servers, query by query, so that the machine's noise falls on
both. Each server is profiled in turn, and is compared with the other.
"""

import argparse
import contextlib
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import psycopg

from replay.jobs.profile import perf
from replay.jobs.profile.live import profiling_server
from replay.model.intervals import Estimate
from replay.postgres import installation
from replay.postgres.cluster import temporary_cluster

SETUP = """
create extension pg_stat_statements;
create table docs as
    select id, (select jsonb_object_agg('k' || n, md5((id * n % 97)::text) || ' some words ' || n)
                from generate_series(1, 600) n) as body
    from generate_series(1, 50) id;
alter table docs add primary key (id);
create table notes as
    select repeat('abcdefgh', 300) || id as body from generate_series(1, 20000) id;
create function nested(count int) returns int language plpgsql as $$
begin
    for n in 1..count loop perform from docs where id = 1; end loop;
    return 0;
end $$;
analyze;
"""
BATCHES = 20
QUERY_SECONDS = 0.001


def alternate_connecting(dsns, query, seconds):
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        for dsn in dsns:
            start = time.perf_counter()
            with psycopg.connect(dsn, autocommit=True) as session:
                session.pgconn.exec_(query.encode())
            times.append(time.perf_counter() - start)
            time.sleep(0.002)  # For the backend to end.
    return np.reshape(times, (-1, 2))


def alternate(dsns, query, seconds):
    """Each query's time on each server."""
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(psycopg.connect(dsn, autocommit=True)) for dsn in dsns]
        times, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            for session in sessions:
                start = time.perf_counter()
                session.pgconn.exec_(query.encode())
                times.append(time.perf_counter() - start)
    return np.reshape(times, (-1, 2))[20:]


FOUR_READS = "select body->'k1', body->'k2', body->'k3', body->'k4' from docs limit {}"
ONE_READ = "select body->'k1' from docs where id = 1"
WORKLOADS = [  # A number in a query is chosen so that it takes QUERY_SECONDS on this machine.
    ("four reads of each of {:,} large jsonb values", alternate, FOUR_READS),
    (
        "{:,} tiny compressed values",
        alternate,
        "select sum(ascii(body)) from (table notes limit {}) _",
    ),
    ("{:,} nested statements", alternate, "select nested({})"),
    ("{:,} rows without TOAST", alternate, "select count(*) from generate_series(1, {})"),
    ("a short query with one read", alternate, ONE_READ),
    ("a new connection for each query", alternate_connecting, ONE_READ),
]


def fitting_size(dsns, query):
    size = 10
    for _ in range(6):
        seconds = np.median(alternate(dsns, query.format(size), 0.15))
        size = max(round(size * QUERY_SECONDS / seconds), 1)
    return size


def profilers_cpu_seconds():
    recorders = [child for child in psutil.Process().children() if child.name() == "perf"]
    run_times = (Path(f"/proc/{each.pid}/schedstat").read_text().split()[0] for each in recorders)
    return time.process_time() + sum(map(int, run_times)) / 1e9


def measure(client, load, dsns, query, seconds):
    slowdowns, plain_times = [], []
    for order in (dsns, dsns[::-1]):
        with profiling_server(order[0], highest_hertz=perf.GENTLE_HERTZ) as profiling:
            times = client.submit(load, order, query, seconds).result()
        assert profiling.result.by_query, profiling.result.notes
        sums = np.array([batch.sum(axis=0) for batch in np.array_split(times, BATCHES)])
        slowdowns.append(Estimate.of(np.log(sums[:, 0] / sums[:, 1]) / 2))
        plain_times.append(times[:, 1].mean())
    slowdown = slowdowns[0].plus(slowdowns[1])
    low, high = (math.expm1(end) for end in slowdown.interval())
    return (
        f"{np.mean(plain_times) * 1e3:.2f} ms | {math.expm1(slowdown.mean):.1%} | "
        f"{low:.1%} to {high:.1%}"
    )


def own_share_when_saturated(cluster, seconds):
    script, cores = cluster.folder / "script", os.cpu_count()
    script.write_text(FOUR_READS.format(6))
    with profiling_server(cluster.dsn, highest_hertz=perf.GENTLE_HERTZ):
        before = profilers_cpu_seconds()
        cluster.pgbench("-n", "-c", 2 * cores, "-T", seconds, "-f", script)
        return (profilers_cpu_seconds() - before) / (seconds * cores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--only", default="", help="A part of a workload's name.")
    options = parser.parse_args()
    settings = {"shared_preload_libraries": "pg_stat_statements", "autovacuum": "off"}
    with (
        temporary_cluster(installation.find(), settings) as first,
        temporary_cluster(installation.find(), settings) as second,
        ProcessPoolExecutor(1) as client,
    ):
        for cluster in (first, second):
            cluster.sql(SETUP)
        client.submit(int).result()  # It starts now, so that it shares no probe's descriptors.
        print("| Query | Its time | Slower by | 95% interval |")
        print("|---|--:|--:|--:|")
        dsns = [first.dsn, second.dsn]
        for name, load, query in WORKLOADS:
            if options.only in name:
                size = fitting_size(dsns, query) if "{}" in query else None
                row = measure(client, load, dsns, query.format(size), options.seconds)
                print(f"| {name.format(size)} | {row} |", flush=True)
        own_share = own_share_when_saturated(first, math.ceil(options.seconds))
        print(
            f"\nWith every core busy, perf and replay themselves take {own_share:.1%} of the CPU."
        )


if __name__ == "__main__":
    main()
