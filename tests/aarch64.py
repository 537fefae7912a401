"""What scripts/test-aarch64 runs under the emulator, which has no NumPy."""

import ctypes
import importlib
import os
import platform
import struct
import sys
import tempfile
from pathlib import Path

from replay import pglz
from replay.cyext import cpu, server_hook, wal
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

# This process stands in for a server: it exports PostgreSQL's pglz, and then loads the hook.
folder = Path(cpu.__file__).parent
with tempfile.NamedTemporaryFile() as counters:
    Path(counters.name).write_bytes(bytes(server_hook.COUNTERS_BYTES))
    os.environ |= {
        "REPLAY_COUNTERS": counters.name,
        "REPLAY_DECOMPRESS_LIBRARY": str(folder / "libpglz_fast_decode_neon.so"),
        "REPLAY_DECOMPRESS_SYMBOL": "pglz_fast_decompress",
        "REPLAY_COMPRESS_LIBRARY": str(folder / "libpglz_fast_encode_neon.so"),
        "REPLAY_COMPRESS_SYMBOL": "pglz_fast_compress_unsigned",
    }
    stream = oracle.compress(segment)
    ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
    ctypes.CDLL(str(folder / "libpglz_server_hook.so"))
    assert oracle.compress(segment) == stream
    oracle.check_decoders(stream, len(segment))
    assert server_hook.total_calls(counters.read()) == {"decompress": 2, "compress": 1}
print(f"AArch64: {SEEDS} seeds agree with PostgreSQL's object code, and every WAL checksum holds")
