"""The WAL and the archive that `advise` predicts for each setting, against real runs.

Usage: python -m tests.bench.archive [--pg BINDIR] [--segment MIB] [--scale N] [WORKLOAD...]
Each row has the worst error over the four settings.
"""

import argparse

import pytest

from replay.jobs.advice.wal import archive
from replay.postgres import installation
from replay.results.advise_wal import ARCHIVE_CODECS
from replay.system.files import scratch_folder
from tests.jobs.advice.wal.runs import WORKLOADS, advised, real_runs


def worst(pairs):
    return f"{max((ours / real - 1 for ours, real in pairs), key=abs):+.1%}"


def show(name, runs, written_with):
    wal, _ = advised(runs[written_with].folder)
    errors = [worst((row.wal_bytes, runs[row.setting].wal_bytes) for row in wal.settings)]
    for codec in ARCHIVE_CODECS:
        sizes = wal.archive_bytes
        pairs = ((sizes[setting][codec], run.archive_bytes[codec]) for setting, run in runs.items())
        errors.append(worst(pairs) if sizes else "withheld")
    how = "a sample" if wal.archive_bytes_interval or not wal.archive_bytes else "all of it"
    size = f"{runs['off'].wal_bytes >> 20} MiB"
    print(f"| {name}, {size} | {written_with} | {how} | {' | '.join(errors)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--pg")
    parser.add_argument("--segment", type=int, default=16)
    parser.add_argument("--scale", type=int, default=3)
    arguments = parser.parse_args()
    print("| workload | written with | from | WAL | zstd | lz4 | gzip |")
    print("|---|---|---|--:|--:|--:|--:|")
    for name in arguments.workloads or WORKLOADS:
        with scratch_folder() as folder, pytest.MonkeyPatch.context() as patch:
            postgres = installation.find(arguments.pg)
            runs = real_runs(postgres, folder, WORKLOADS[name], arguments.scale, arguments.segment)
            patch.setattr(archive, "BYTES_FOR_A_WINDOW", 1 << 30)
            show(name, runs, "off")
            patch.setattr(archive, "BYTES_FOR_A_WINDOW", 0)
            show(name, runs, "lz4")


if __name__ == "__main__":
    main()
