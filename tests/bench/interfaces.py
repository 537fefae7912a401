"""Each command and public function on a small and a large input, beside its peer.

Usage: python -m tests.bench.interfaces [--gib 4] [GROUP...]
Needs pg_filedump, and about twice --gib of disk and of memory for the page cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path
from statistics import median

import lz4.block

from replay import pglz
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from tests.bench.kernel_suite import real_files
from tests.support import REPLAY, SEGMENT, TRACE

# Its own process, because a child's peak memory starts at that of its parent.
METER = (
    "import os, sys, time; start = time.perf_counter()\n"
    "_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)\n"
    "open(sys.argv[1], 'w').write(f'{time.perf_counter() - start} {usage.ru_maxrss} {status}')"
)


def once(command):
    with tempfile.NamedTemporaryFile("r") as figures, tempfile.TemporaryFile("w+") as said:
        metered = [sys.executable, "-S", "-c", METER, figures.name, *map(str, command)]
        subprocess.run(metered, stdout=subprocess.DEVNULL, stderr=said, check=True)
        seconds, kib, status = map(float, figures.read().split())
        said.seek(0)
        assert not status or any("pg_waldump" in str(part) for part in command), said.read()
    return seconds, kib / 1024


def row(name, ours, peer_name="", peer=None, repeat=3):
    """The two take turns. Only pg_waldump may fail, as it does wherever WAL ends."""
    runs = [(once(ours), peer and once(peer)) for _ in range(repeat)]
    seconds, mib = median(r[0][0] for r in runs), max(r[0][1] for r in runs)
    theirs = peer and median(r[1][0] for r in runs)
    compared = f"{peer_name} | {theirs:.3g} s | {theirs / seconds:.2f}x" if peer else " | | "
    print(f"| {name} | {seconds:.3g} s | {mib:.0f} | {compared} |", flush=True)


def python(statement):
    return [sys.executable, "-P", "-c", f"import replay; {statement}"]


def write_wal(cluster, size, step):
    with workloads.written_wal(cluster) as wal:
        start = cluster.insert_lsn()
        while cluster.insert_lsn() - start < size:
            step()
    return wal.segments


def scan(postgres, folder, gib):
    def pgbench(cluster):
        cluster.sql("checkpoint")
        cluster.pgbench("-n", "-c", 2, "-M", "prepared", "-t", 2500)

    def small_rows(cluster):
        cluster.sql(
            "truncate pgbench_history; insert into pgbench_history select n, n, n, n, now() "
            "from generate_series(1, 1000000) n"
        )

    for kind, step in (("pgbench", pgbench), ("small records", small_rows)):
        with temporary_cluster(postgres, workloads.QUIET) as cluster:
            cluster.pgbench("-i", "-q", "-s", 10)
            files = write_wal(cluster, gib * 2**30, lambda: step(cluster))  # noqa: B023
            cluster.stop()
            os.sync()
            for part in (files[:1], files[: len(files) // 10], files):
                peer = [postgres.program("pg_waldump"), "--stats", part[0], part[-1]]
                row(
                    f"scan, {kind}, {16 * len(part):,} MiB",
                    [*REPLAY, "scan", *part],
                    "pg_waldump --stats",
                    peer,
                )
            if kind == "pgbench":
                large_inputs(postgres, folder, files)


def large_inputs(postgres, folder, files):
    part = files[: len(files) // 10]
    size = f"{16 * len(part):,} MiB"
    for program, suffix in (("gzip", "gz"), ("zstd", "zst")):
        archive, plain = folder / suffix, folder / "plain"
        archive.mkdir()
        for file in part:
            with (archive / f"{file.name}.{suffix}").open("wb") as packed:
                subprocess.run([program, "-c", file], stdout=packed, check=True)
        unpack = (
            f'mkdir -p "$2"; for f in "$1"/*; do n=${{f##*/}}; {program} -dc "$f" > '
            f'"$2/${{n%.*}}"; done'
        )
        dump = f'"$3" --stats -p "$2" {part[0].name} {part[-1].name}'
        peer = [
            "sh",
            "-c",
            f"{unpack}; {dump}",
            "sh",
            archive,
            plain,
            postgres.program("pg_waldump"),
        ]
        row(
            f"scan, pgbench as {suffix}, {size}",
            [*REPLAY, "scan", archive],
            f"{program} -d, pg_waldump",
            peer,
        )
        shutil.rmtree(plain)
    for given, label in ((part, size), (files, f"{16 * len(files):,} MiB")):
        row(f"scan --datums, {label}", [*REPLAY, "scan", "--datums", *given], repeat=1)
        row(
            f"capture of WAL, {label}",
            [*REPLAY, "capture", *given, "-o", folder / "trace"],
            repeat=1,
        )
        row(f"bench, {label}", [*REPLAY, *given], repeat=1)
        row(f"advise, {label}", [*REPLAY, "advise", *given], repeat=1)
    row("bench, 16 MiB", [*REPLAY, files[0]], repeat=1)
    row("bench --fast, 16 MiB", [*REPLAY, files[0], "--fast"], repeat=1)
    row(
        f"replay.read().to_pandas(), {size}",
        python(f"replay.read({list(map(str, part))}).to_pandas()"),
    )


def tables(postgres, folder, gib):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        script = workloads.add_documents(cluster)
        cluster.pgbench("-n", "-t", 750, "-f", script, "--random-seed=1")
        cluster.sql("create role reader login")
        for name, copies in (("small", 1), ("large", 20)):
            cluster.sql(
                f"create table {name} as select d.* from documents d, generate_series(1, "
                f"{copies}); grant select on {name} to reader; checkpoint"
            )
            size = f"{cluster.value(f'select pg_table_size({name!r})') >> 20} MiB"
            copy = [postgres.program("psql"), cluster.dsn, "-c", f"copy {name} to stdout"]
            for user in ("postgres", "reader"):
                ours = [
                    *REPLAY,
                    "capture",
                    "--dsn",
                    f"{cluster.dsn} user={user}",
                    "--table",
                    name,
                    "-o",
                    folder / "t",
                ]
                row(
                    "capture --dsn as "
                    f"{'superuser' if user == 'postgres' else 'an ordinary role'}, {size}",
                    ours,
                    "COPY TO",
                    copy,
                )
        for name, rows in (("few", 300), ("many", 15_000)):  # pg_filedump stops at a long value.
            cluster.sql(
                f"create table {name} as select left(body, 7000) from large limit {rows}; "
                "checkpoint"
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


def profile(postgres, folder, gib):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.pgbench("-i", "-q")
        for unwinding, hertz, seconds in (
            ("fp", 1000, 2),
            ("fp", 10000, 15),
            ("dwarf,8192", 5000, 30),
        ):
            data = folder / "perf.data"
            client = [postgres.program("pgbench"), "-n", "-c", "2", "-T", str(seconds), cluster.dsn]
            options = [
                "-N",
                "-e",
                "cpu-clock",
                "-F",
                str(hertz),
                "--call-graph",
                unwinding,
                "-o",
                data,
            ]
            processes.run(["perf", "record", *options, "-p", str(cluster.pid), "--", *client])
            samples = processes.run(["perf", "script", "-i", data, "-F", "pid"]).count("\n")
            name = f"profile --from, {samples:,} samples, {unwinding.partition(',')[0]}"
            ours = [*REPLAY, "profile", "--from", data, "-o", folder / "profile"]
            row(name, ours, "perf script", ["perf", "script", "--no-inline", "-i", data])
            row(name, ours, "perf report", ["perf", "report", "--stdio", "--no-inline", "-i", data])
    row("report of that profile", [*REPLAY, "report", folder / "profile", "-o", folder / "r.html"])


def small(postgres, folder, gib):
    row("--help", [*REPLAY, "--help"], repeat=9)
    row("kernels", [*REPLAY, "kernels"])
    row("doctor", [*REPLAY, "doctor"], repeat=1)
    row("bench, traces/trace.wal", [*REPLAY, SEGMENT, "-o", folder / "a.json"], repeat=1)
    row("report of that bench", [*REPLAY, "report", folder / "a.json", "-o", folder / "r.html"])
    row("profile, traces/trace.wal", [*REPLAY, "profile", SEGMENT], repeat=1)
    row("advise, traces/pgbench.trace", [*REPLAY, "advise", TRACE], repeat=1)
    row("capture --pgbench", [*REPLAY, "capture", "--pgbench", "-o", folder / "t"], repeat=1)
    row(
        "replay.read().to_pandas(), traces/pgbench.trace",
        python(f"replay.read({str(TRACE)!r}).to_pandas()"),
    )


def calls(postgres, folder, gib):
    text = b"".join(real_files(Path("/usr/include").rglob("*.h")))

    def each(function, arguments):
        runs = timeit.repeat(lambda: deque(starmap(function, arguments), 0), number=1, repeat=7)
        return min(runs) / len(arguments)

    def show(name, ours, theirs):
        print(
            f"| {name} | {ours * 1e6:.3g} us | | lz4.block | {theirs * 1e6:.3g} us | "
            f"{theirs / ours:.2f}x |"
        )

    for size in (64, 8192, 1 << 20):
        raws = [text[at : at + size] for at in range(0, min(len(text) - size, 20_000 * size), size)]
        raws = [raw for raw in raws if pglz.compress(raw)]
        ours = [(pglz.compress(raw), size) for raw in raws]
        theirs = [(lz4.block.compress(raw, store_size=False), size) for raw in raws]
        show(
            f"pglz.decompress, {size:,} B",
            each(pglz.decompress, ours),
            each(lz4.block.decompress, theirs),
        )
        inputs = [(raw,) for raw in raws]
        show(
            f"pglz.compress, {size:,} B",
            each(pglz.compress, inputs),
            each(lz4.block.compress, inputs),
        )
        for function, arguments in ((pglz.decompress, ours * 10), (pglz.compress, inputs)) * (
            size > 64
        ):
            with ThreadPoolExecutor(2) as pool:
                both = max(pool.map(each, [function] * 2, [arguments] * 2)) / 2
            one = each(function, arguments)
            print(
                f"| pglz.{function.__name__} on two threads, {size:,} B | {both * 1e6:.3g} us "
                f"| | one thread | {one * 1e6:.3g} us | {one / both:.2f}x |"
            )


GROUPS = {group.__name__: group for group in (small, calls, scan, tables, profile)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--gib", type=float, default=4)
    arguments = parser.parse_args()
    print(
        "| what | time | peak MiB | peer | its time | speed against it |\n|---|--:|--:|---|--:|--:|"
    )
    for name in arguments.groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            GROUPS[name](installation.find(), Path(folder), arguments.gib)


if __name__ == "__main__":
    main()
