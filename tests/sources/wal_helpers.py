"""What pg_waldump says of WAL, beside what we say."""

import re
import struct
import subprocess
from collections import Counter

import replay
from tests.support import PAGE, SEGMENT

WAL = SEGMENT.read_bytes()
WAL_START = struct.unpack_from("<Q", WAL, 8)[0]


def pg_waldump(postgres, *arguments):
    """Its exit status is ignored: it fails wherever WAL ends."""
    command = [postgres.program("pg_waldump"), *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


def waldump(postgres, *files_and_options):
    printed = pg_waldump(postgres, "--bkp-details", *files_and_options)
    records = re.findall(r"len \(rec/tot\): +\d+/ *(\d+), tx: +\d+, lsn: (\S+),", printed)
    images = Counter()
    for hole, rest in re.findall(r"\(FPW.*?hole: offset: \d+, length: (\d+)(.*)", printed):
        saved, method = re.search(r"(?:saved: (\d+))?(?:, method: (\w+))?$", rest).groups()
        method = method or ("pglz" if saved else "none")
        images[method, "images"] += 1
        images[method, "raw_bytes"] += PAGE - int(hole)
        images[method, "stored_bytes"] += PAGE - int(hole) - int(saved or 0)
    record_bytes = sum(int(size) for size, _ in records)
    return len(records), record_bytes, records[0][1], records[-1][1], images


def figures(scan):
    wal = scan["wal"]
    images = Counter({(m, k): n for m, row in wal["by_method"].items() for k, n in row.items()})
    return wal["records"], wal["record_bytes"], wal["first_lsn"], wal["last_lsn"], +images


def ours(source, *arguments):
    return figures(replay.scan(source, *arguments, datums=False))


def written(folder, data, name="trace.wal"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return folder / name


def copied(files, folder):
    return [written(folder, file.read_bytes(), file.name) for file in files]
