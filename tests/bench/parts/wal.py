"""Commands on large WAL: plain, compressed, and in a tar file."""

import os
import shutil
import subprocess

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.bench import tar_files
from tests.bench.meter import python, row
from tests.support import REPLAY


def write_wal(cluster, size, step):
    with workloads.written_wal(cluster) as wal:
        start = cluster.insert_lsn()
        while cluster.insert_lsn() - start < size:
            step()
    return wal.segments


def sized(files):
    return f"{16 * len(files):,} MiB"


def scan_rows(cluster, kind, files):
    os.sync()
    for part in (files[:1], files[: len(files) // 10 + 1], files):
        peer = [cluster.installation.program("pg_waldump"), "--stats", part[0], part[-1]]
        row(f"scan, {kind}, {sized(part)}", [*REPLAY, "scan", *part], "pg_waldump --stats", peer)


def packed_rows(postgres, folder, files):
    for program, suffix in (("gzip", "gz"), ("zstd", "zst")):
        archive, plain = folder / suffix, folder / "plain"
        archive.mkdir()
        for file in files:
            with (archive / f"{file.name}.{suffix}").open("wb") as packed:
                subprocess.run([program, "-c", file], stdout=packed, check=True)
        script = (
            f'mkdir -p "$2"; for f in "$1"/*; do n=${{f##*/}}; {program} -dc "$f" > '
            f'"$2/${{n%.*}}"; done; "$3" --stats -p "$2" {files[0].name} {files[-1].name}'
        )
        peer = ["sh", "-c", script, "sh", archive, plain, postgres.program("pg_waldump")]
        name = f"scan, pgbench as {suffix}, {sized(files)}"
        row(name, [*REPLAY, "scan", archive], f"{program} -d, pg_waldump", peer)
        shutil.rmtree(plain)
        shutil.rmtree(archive)


def job_rows(dsn, folder, files):
    small, tenth = files[:1], files[: len(files) // 10 + 1]
    for given in (small, files):
        row(f"scan --dsn, {sized(given)}", [*REPLAY, "scan", *given, "--dsn", dsn], repeat=1)
        row(f"bench, {sized(given)}", [*REPLAY, *given], repeat=1)
        row(f"advise, {sized(given)}", [*REPLAY, "advise", *given], repeat=1)
    for given in (small, tenth):
        row(f"scan --datums, {sized(given)}", [*REPLAY, "scan", "--datums", *given], repeat=1)
        capture = [*REPLAY, "capture", *given, "-o", folder / "trace"]
        row(f"capture of WAL, {sized(given)}", capture, repeat=1)
    row("bench --fast, 16 MiB", [*REPLAY, *small, "--fast"], repeat=1)
    reading = python(f"replay.read({list(map(str, tenth))}).to_pandas()")
    row(f"replay.read().to_pandas(), {sized(tenth)}", reading, repeat=1)


def wal(postgres, folder, scale):
    def cycle():
        cluster.sql("checkpoint")
        cluster.pgbench("-n", "-c", 2, "-M", "prepared", "-t", 2500)

    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.pgbench("-i", "-q", "-s", 10)
        files = write_wal(cluster, scale * (4 << 30), cycle)
        scan_rows(cluster, "pgbench", files)
        for part in (files[: len(files) // 20 + 1], files[: len(files) // 10 + 1]):
            packed_rows(postgres, folder, part)
        job_rows(cluster.dsn, folder, files)


def records(postgres, folder, scale):
    insert = "truncate t; insert into t select n, n, n, n, now() from generate_series(1, 1000000) n"
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.sql("create table t (a int, b int, c int, d int, e timestamp)")
        files = write_wal(cluster, scale * (1 << 30), lambda: cluster.sql(insert))
        scan_rows(cluster, "small records", files)


def tar(postgres, folder, scale):
    for log_mib in (50, round(100_000 * scale)):
        data, archive = folder / str(log_mib), folder / "backup.tar"
        tar_files.fill(data, log_mib, sparse=True)
        subprocess.run(["tar", "-cSf", archive, "-C", data, "."], check=True)
        name = f"scan, a tar file of 2 MiB of WAL and a sparse log of {log_mib:,} MiB"
        row(name, [*REPLAY, "scan", archive])
