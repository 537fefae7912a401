"""A tar file of WAL with a large log beside it: the time of a scan, and the room that it takes.

Usage: python -m tests.bench.tar_files
"""

import lzma
import os
import subprocess
import tempfile
import time
from pathlib import Path

from replay.trace.reading import Reading, open_input
from tests.support import ROOT

SEGMENTS = ROOT / "tests" / "data" / "wal-14"
LOG_LINES = b"LOG:  duration: 0.123 ms  statement: select 1\n" * 20_000


def fill(folder, log_mib, *, sparse):
    folder.mkdir()
    for packed in SEGMENTS.iterdir():
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    with (folder / "server.log").open("wb") as log:
        while not sparse and log.tell() < log_mib << 20:
            log.write(LOG_LINES)
        log.truncate(log_mib << 20)


def measure(archive, scratch):
    """Seconds, and the MiB that lie under TMPDIR once all that is needed has been unpacked."""
    start = time.perf_counter()
    with open_input(archive, Reading(datums=False)) as opened:
        for _ in opened.batches(keep_bytes=False):
            pass
        seconds = time.perf_counter() - start
        files = (path for path in scratch.rglob("*") if path.is_file())
        return seconds, sum(map(os.path.getsize, files)) / 2**20


def main():
    print("| 2 MiB of WAL, and | in | time of a scan | MiB unpacked |\n|---|---|--:|--:|")
    for log_mib, sparse in ((50, False), (500, False), (1 << 10, True), (1 << 20, True)):
        with tempfile.TemporaryDirectory() as name:
            folder, scratch, archive = (Path(name, part) for part in ("data", "tmp", "backup"))
            fill(folder, log_mib, sparse=sparse)
            scratch.mkdir()
            for kind, options in ((".tar", []), (".tar.zst", ["--zstd"])):
                subprocess.run(["tar", "-cSf", archive, *options, "-C", folder, "."], check=True)
                tempfile.tempdir = str(scratch)
                seconds, mib = measure(archive, scratch)
                tempfile.tempdir = None
                log = f"a {'sparse ' if sparse else ''}log of {log_mib:,} MiB"
                print(f"| {log} | {kind} | {seconds:.2f} s | {mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
