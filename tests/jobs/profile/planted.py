"""Spends a known share of its time in pglz, and prints the share by its own CPU clock."""

import sys
import time
import zlib

from replay import pglz

wanted, seconds = float(sys.argv[1]), float(sys.argv[2])
raw = b"".join(b"%d squared is %d; " % (n, n * n) for n in range(4000))
stream = pglz.compress(raw)
inside, start = 0.0, time.process_time()
print("started", flush=True)
# Long turns: short ones would fall into step with the profiler's own interruptions.
while (now := time.process_time() - start) < seconds:
    if inside < wanted * now:
        for _ in range(200):
            pglz.decompress(stream, len(raw))
        inside += time.process_time() - start - now
    else:
        for _ in range(500):
            zlib.adler32(raw)
print(f"share={inside / time.process_time()}", file=sys.stderr)
