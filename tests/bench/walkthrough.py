"""Run the commands of docs/walkthrough.md on its shop, and print their whole output.

Usage, as root: python -m tests.bench.walkthrough [--keep DIR] [FIRST [LAST]]
FIRST and LAST count the page's commands from 1. Copy from the output to renew the page.
"""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.postgres.connection import sql_file
from tests.support import ROOT, page_commands

SCRIPTS = {
    "order.sql": "\\set id random(1, 3000)\nselect details->'status', details->'reference', "
    "details->'note', details->'items'->0 from orders where id = :id;",
    "order-once.sql": "\\set id random(1, 3000)\nselect d->'status', d->'reference', d->'note', "
    "d->'items'->0 from orders, lateral (select details #> '{}' as d offset 0) once "
    "where id = :id;",
    "teaser.sql": "\\set id random(1, 150)\n"
    "select title, substr(body, 1, 200) from articles where id = :id;",
    "shelf.sql": "\\set shelf random(0, 990)\n"
    "select sum(quantity) from stock where shelf between :shelf and :shelf + 9;",
}
BYTE_LOOP = re.compile(r"for \(length = Min.*?distance\];", re.DOTALL)
PATCH = """length = Min(length, raw_size - written);
    if (distance >= length)
        __builtin_memcpy(target + written, target + written - distance, length);
    else
        for (int32 at = written; at < written + length; at++)
            target[at] = target[at - distance];
    written += length;"""


def add_shop(cluster):
    cluster.sql("create database shop")
    cluster.dsn += " dbname=shop"
    cluster.environment["PGDATABASE"] = "shop"
    workloads.add_documents(cluster)
    cluster.sql(sql_file("tests.bench", "walkthrough.sql").decode())


def add_archive(cluster, archive):
    """Three checkpoint cycles of sales, archived with zstd."""
    script = cluster.folder / "sale.sql"
    script.write_text(
        "\\set id random(0, 199999)\n\\set order random(1, 3000)\n"
        "update stock set quantity = quantity - 1 where id = :id;\n"
        "update orders set details = details - 'none' where id = :order and :id % 10 = 0;"
    )
    with workloads.written_wal(cluster) as wal:
        for _ in range(3):
            cluster.sql("checkpoint")
            cluster.pgbench("-n", "-f", script, "-R", 1000, "-t", 3000, "--random-seed=1")
        cluster.sql("checkpoint")
    archive.mkdir()
    subprocess.run(["zstd", "-q", "--output-dir-flat", archive, *wal.segments], check=True)
    cluster.sql("vacuum")


def add_files(folder):
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text + "\n")
    decoder = (ROOT / "tests" / "data" / "kernel.c").read_text()
    (folder / "master.c").write_text(decoder)
    (folder / "patched.c").write_text(BYTE_LOOP.sub(PATCH, decoder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", nargs="?", type=int, default=1)
    parser.add_argument("last", nargs="?", type=int)
    parser.add_argument("--keep", type=Path, help="Copy what the commands wrote to here.")
    arguments = parser.parse_args()
    settings = workloads.QUIET | {"shared_preload_libraries": "pg_stat_statements"}
    with temporary_cluster(installation.find(), settings) as cluster:
        folder = cluster.folder / "walkthrough"
        folder.mkdir()
        add_shop(cluster)
        add_archive(cluster, folder / "archive")
        add_files(folder)
        commands = page_commands(ROOT / "docs" / "walkthrough.md")
        for command in commands[arguments.first - 1 : arguments.last]:
            print(f"\n$ {command}", flush=True)
            subprocess.run(command, shell=True, cwd=folder, env=cluster.environment, check=True)
        if arguments.keep:
            shutil.copytree(folder, arguments.keep, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
