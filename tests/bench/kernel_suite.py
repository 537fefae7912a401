"""Kernels on the ten payloads of the kernel suite, one thread, one call a unit.

Usage: python -m tests.bench.kernel_suite [--op compress] [--pg BINDIR] [--other-data] [--sizes]
"""

import argparse
import gzip
import random
import sysconfig
from pathlib import Path
from statistics import geometric_mean

import botocore
import numpy as np

import replay
from replay.jobs.cases import payloads
from replay.model.blobs import Blobs
from replay.model.summary import Summary
from replay.model.units import Kind, Origin, Units
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster

SIZE = 8 << 20
KERNELS = {
    "decompress": ["pglz-hacked", "pglz-fast", "lz4"],
    "compress": ["pglz-vanilla", "pglz-fast", "pglz-turbo"],
}


def sliced(data, size=8192, total=SIZE):
    return [data[at : at + size] for at in range(0, min(len(data), total), size)]


def real_files(paths):
    """The start of each, in a seeded order."""
    paths, data = sorted(paths), bytearray()
    random.Random(1).shuffle(paths)
    while paths and len(data) < SIZE:
        path = paths.pop()
        data += (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())[: 256 << 10]
    return sliced(bytes(data))


def images(wal):
    trace = replay.read(wal, replay.Selection(kinds="page_image"))
    return [trace.raw(index) for index in range(min(len(trace), SIZE // 8192))]


def suite(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        files = payloads.make(cluster, scale=10)
        with workloads.written_wal(cluster) as run:
            cluster.pgbench("-n", "-t", 2000, "--random-seed=1")
        run_images = images(run.segments)
        (cluster.folder / "index").write_bytes(files.index_build)
        index_images = images(cluster.folder / "index")
    library, source = Path(sysconfig.get_path("stdlib")), np.random.default_rng(1)
    code = (
        path for path in library.rglob("*.py") if not {"site-packages", "test"} & set(path.parts)
    )
    return {
        "WAL of initdb": sliced(files.initdb.rstrip(b"\0")),
        "WAL, table load": sliced(files.table_load),
        "WAL, index build": sliced(files.index_build),
        "heap file": sliced(files.heap),
        "page images, pgbench run": run_images,
        "page images, index build": index_images,
        "prose and source text": real_files([*code, *Path("/usr/share/common-licenses").iterdir()]),
        "JSON": real_files(Path(botocore.__file__).parent.rglob("*.json*")),
        "sorted float8 array": sliced(
            np.sort(source.integers(0, 10**8, SIZE // 8)).astype("f8").tobytes()
        ),
        "16 bytes repeated": [source.bytes(16) * 256 for _ in range(SIZE // 4096)],
    }


def other_data(postgres):
    """Payloads with few regular stretches, where branches are hard to predict."""
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        cluster.sql(
            """select setseed(0);
            create table events as select n, now() + n * interval '7 s' as at,
                   word() || ' ' || word() as what,
                   round((random() * 99)::numeric, 2) as amount
              from generate_series(1, 200000) n;
            create index words on events (what, at); checkpoint"""
        )
        heap, index = (
            (cluster.data / cluster.value("select pg_relation_filepath(%s)", name)).read_bytes()
            for name in ("events", "words")
        )
        text = cluster.value("select string_agg(events::text, chr(10)) from events").encode()
        catalogs = real_files((cluster.data / "base" / "1").glob("*[0-9]"))
    return {
        "heap of events": sliced(heap),
        "text index": sliced(index),
        "rows as text": sliced(text),
        "system catalogs": catalogs,
        "C headers": real_files(Path("/usr/include").rglob("*.h")),
        "machine code": sliced(Path(np._core._multiarray_umath.__file__).read_bytes()),
    }


def by_size(postgres):
    data = other_data(postgres)
    return {
        f"{name}, {size:,} B": sliced(
            b"".join(data[name] * 2) if size > SIZE else b"".join(data[name]), size, 2 * SIZE
        )
        for name in ("heap of events", "C headers")
        for size in (64, 512, 4096, 64 << 10, 1 << 20, 16 << 20)
    }


def as_trace(items):
    blobs = Blobs.of(items)
    units, summary = (
        Units.of(blobs, [Origin("payload")], kind=Kind.slice, raw_size=blobs.sizes),
        Summary(),
    )
    summary.add(units)
    return replay.Trace(units, summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", choices=KERNELS, default="decompress")
    parser.add_argument("--pg")
    parser.add_argument("--other-data", dest="recipes", action="store_const", const=other_data)
    parser.add_argument("--sizes", dest="recipes", action="store_const", const=by_size)
    arguments = parser.parse_args()
    postgres, kernels = installation.find(arguments.pg), KERNELS[arguments.op]
    print(f"PostgreSQL {postgres.version}\n\n| payload | postgres, ns/B | {' | '.join(kernels)} |")
    print("|---" + "|--:" * (len(kernels) + 1) + "|")
    speedups, sizes = [], []

    def show(name, nanoseconds, speedups, sizes):
        cells = (
            f"{x:.2f}x" + f" ({size - 1:+.1%})" * (size != 1)
            for x, size in zip(speedups, sizes, strict=True)
        )
        print(f"| {name} | {nanoseconds} | {' | '.join(cells)} |", flush=True)

    for name, items in (arguments.recipes or suite)(postgres).items():
        result = replay.benchmark(
            as_trace(items), kernels, op=arguments.op, effort="fast", pg=postgres.bindir
        )
        reference, *rows = result["results"]
        speedups.append([row["speedup"] for row in rows])
        sizes.append([row["stored_bytes"] / reference["stored_bytes"] for row in rows])
        show(name, f"{reference['ns_per_byte']:.3g}", speedups[-1], sizes[-1])
    show(
        "geometric mean",
        "",
        *(
            [geometric_mean(column) for column in zip(*table, strict=True)]
            for table in (speedups, sizes)
        ),
    )


if __name__ == "__main__":
    main()
