"""`advise` on the inputs that are hardest for it: many partitions, one huge value, many values.

Usage: python -m tests.bench.advice
"""

import numpy as np

import replay
from replay.kernels import codecs
from replay.model.blobs import Blobs
from replay.model.summary import Summary
from replay.model.units import Kind, Method, Origin, Units
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.system.files import scratch_folder
from replay.trace import trace_file
from tests.bench.meter import once
from tests.support import REPLAY, TRACE

PARTITIONS = 5000
MIB = 1 << 20


def partitions(path, count=PARTITIONS):
    settings = workloads.QUIET | {"max_locks_per_transaction": 1024}
    with temporary_cluster(installation.find(None), settings) as cluster:
        workloads.add_documents(cluster)
        cluster.sql("create table events (k int, v jsonb) partition by list (k)")
        create = "create table events{0} partition of events for values in ({0});".format
        for first in range(0, count, 500):
            cluster.sql("".join(map(create, range(first, min(first + 500, count)))))
        cluster.sql(
            "with some_orders as (select n, purchase(60 + n) v from generate_series(0, 49) n)"
            f" insert into events select k % {count}, v"
            f" from generate_series(1, {8 * count}) k join some_orders on n = k % 47"
        )
        replay.capture_server(cluster.dsn, path, selection=replay.Selection(relations="events"))


def documents():
    """The values of the bundled trace, end to end."""
    units = replay.read(TRACE).units
    return codecs.decompress(units.select(units.rows["kind"] != Kind.page_image)).data


def write_values(path, raw, method, copies=1):
    streams = raw if method == Method.none else codecs.compress(method.name, raw)
    units = Units.of(
        streams, [Origin("values")], kind=Kind.external_datum, method=method, raw_size=raw.sizes
    )
    units = units.select(streams.sizes > 0)
    summary = Summary()
    for _ in range(copies):
        summary.add(units)
    trace_file.write(path, [units for _ in range(copies)], summary)


def huge_value(path, method, mib=878):
    value = np.resize(documents(), mib * MIB)
    write_values(path, Blobs(value, np.array([0]), np.array([len(value)])), method)


def many_values(path):
    data, size = np.resize(documents(), 16 * MIB), 8192
    offsets = np.arange(0, len(data), size)
    write_values(path, Blobs(data, offsets, np.full(len(offsets), size)), Method.none, copies=64)


INPUTS = {
    f"a trace of {PARTITIONS:,} partitions": partitions,
    "one value of 878 MiB, stored with pglz": lambda path: huge_value(path, Method.pglz),
    "one value of 878 MiB, stored uncompressed": lambda path: huge_value(path, Method.none),
    "1 GiB of values": many_values,
}


def main():
    print("| `advise` on | Time | Peak memory |\n|---|--:|--:|")
    for name, write in INPUTS.items():
        with scratch_folder() as folder:
            write(folder / "trace")
            seconds, mib = once([*REPLAY, "advise", folder / "trace"])
            print(f"| {name} | {seconds:.3g} s | {mib:,.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
