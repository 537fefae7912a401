"""Time a whole command and take its peak memory, as a row of a Markdown table."""

import subprocess
import sys
import tempfile
from statistics import median

HEADER = (
    "| what | time | peak MiB | peer | its time | speed against it |\n|---|--:|--:|---|--:|--:|"
)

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
    runs = [(once(ours), once(peer) if peer else None) for _ in range(repeat)]
    seconds, mib = median(r[0][0] for r in runs), max(r[0][1] for r in runs)
    compared = " | | "
    if peer:
        theirs = median(r[1][0] for r in runs)
        compared = f"{peer_name} | {theirs:.3g} s | {theirs / seconds:.2f}x"
    print(f"| {name} | {seconds:.3g} s | {mib:.0f} | {compared} |", flush=True)


def python(statement):
    return [sys.executable, "-P", "-c", f"import replay; {statement}"]
