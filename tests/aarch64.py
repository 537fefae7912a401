"""What scripts/test-aarch64 runs under the emulator, which has no NumPy."""

import importlib
import platform
import struct
import sys
from pathlib import Path

from replay import pglz
from replay.cyext import cpu, wal
from replay.cyext.cpu import CHAR_IS_SIGNED
from tests.pglz_oracle import Oracle

SEEDS = 600

assert (platform.machine(), cpu.paths(), CHAR_IS_SIGNED) == ("aarch64", ("neon", "portable"), False)
oracle = Oracle(sys.argv[1], "unsigned")
for seed in range(SEEDS):
    oracle.check_seed(seed)

segment = (Path(__file__).parent.parent / "traces" / "trace.wal").read_bytes()
assert pglz.decompress(pglz.compress(segment, strategy="always") or b"", len(segment)) == segment
magic, start = struct.unpack_from("<H6xQ", segment)
for path in cpu.paths():
    crc = importlib.import_module(f"replay.cyext.crc32c_{path}").ADDRESS
    walker = wal.Walker(crc, 18, magic, len(segment), start, start + len(segment))
    walker.feed(segment)
    records = sum(account["records"] for _, account in walker.rmgr_accounts())
    assert records == 4005, (path, records)  # As pg_waldump counts them.
print(f"AArch64: {SEEDS} seeds agree with PostgreSQL's object code, and every WAL checksum holds")
