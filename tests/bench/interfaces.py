"""Each command and public function on a small and a large input, beside its peer.

Usage: python -m tests.bench.interfaces [--scale 1] [--pg BINDIR] [PART...]
Needs pg_filedump and perf, and at full scale about 8 GiB of disk and of memory for the page cache.
"""

import argparse

from replay.postgres import installation
from replay.system.files import scratch_folder
from tests.bench import meter
from tests.bench.parts import profiling, server, small, traces, wal

PARTS = {
    part.__name__: part
    for part in (
        small.small,
        small.calls,
        wal.wal,
        wal.records,
        wal.tar,
        server.tables,
        server.partitions,
        server.trials,
        traces.advise,
        profiling.profile,
        profiling.folded,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="of the large inputs")
    parser.add_argument("--pg")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    print(meter.HEADER)
    for name in arguments.parts or PARTS:
        with scratch_folder() as folder:
            PARTS[name](installation.find(arguments.pg), folder, arguments.scale)


if __name__ == "__main__":
    main()
