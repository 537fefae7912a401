"""What the probes write, and the maps that they share."""

import contextlib
from enum import IntEnum

import numpy as np

from replay.jobs.profile.attribution import bpf
from replay.jobs.profile.attribution.bpf import MapType

PAGE_BYTES = 8192
MOST_PAGES = 8192
_MOST_PROCESSES = 1 << 15

# From `since` on, a process works on this statement. A later record for the same time corrects it.
STATEMENT = np.dtype([("since", "<u8"), ("query_id", "<i8"), ("pid", "<u8")])
NOTHING_OPEN, BEFORE_THE_PROBES = 0, 1  # In place of a time.
# A buffer's tag, and then the start of its page's header. The last two fields tell its versions
# apart, since rows are added and moved.
PAGE_KEY = np.dtype(
    [
        ("tablespace", "<u4"),
        ("database", "<u4"),
        ("file", "<u4"),
        ("fork", "<u4"),
        ("block", "<u4"),
        ("lsn", "<u8"),
        ("checksum_and_flags", "<u4"),
        ("free_space", "<u4"),
        ("special_space", "<u2"),
        ("size_and_version", "<u2"),
    ]
)
TAG_BYTES = 20
PAGE = np.dtype([("key", PAGE_KEY), ("contents", f"V{PAGE_BYTES}")])
READ = np.dtype(
    [
        ("time", "<u8"),
        ("pid", "<u4"),
        ("database", "<u4"),
        ("access", "<u4"),
        ("slice_offset", "<i4"),
        ("slice_length", "<i4"),
        ("page_offset", "<u4"),
        ("address", "<u8"),
        ("caller", "<u8"),  # The return address, as an address in the executable.
        ("last_bytes", "<u8"),  # Of an inline value. They tell it from the next at its address.
        ("header", "u1", 24),  # The TOAST pointer, or the two lengths of an inline value.
        ("page", PAGE_KEY),  # Zeros unless the value lies in a shared buffer.
    ]
)


class Access(IntEnum):
    WHOLE = 0
    PREFIX = 1
    COPY = 2


class Tally(IntEnum):
    VALUE_PROBE_HITS = 0
    LOST_STATEMENTS = 1
    LOST_READS = 2


class Maps:
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.statements = bpf.Ring(cleanup, STATEMENT, 8 << 20)
        self.reads = bpf.Ring(cleanup, READ, 16 << 20)
        self.pages = bpf.Ring(cleanup, PAGE, 8 << 20)
        self.tallies = bpf.create_map(cleanup, MapType.ARRAY, 4, 8, len(Tally))
        self.statement_by_pid = bpf.create_map(
            cleanup, MapType.LEAST_RECENTLY_USED, 4, STATEMENT.itemsize, _MOST_PROCESSES
        )
        self.copied_pages = bpf.create_map(cleanup, MapType.HASH, PAGE_KEY.itemsize, 8, MOST_PAGES)
        self.pages_by_query_and_file = bpf.create_map(cleanup, MapType.HASH, 16, 8, MOST_PAGES)

    def tally(self, which: Tally) -> int:
        return int.from_bytes(bpf.look_up(self.tallies, which, 8), "little")

    def open_statement(self, pid: int) -> tuple[int, int]:
        """Since when a process has worked on it, and the id that was sent for that."""
        try:
            entry = bpf.look_up(self.statement_by_pid, pid, STATEMENT.itemsize)
        except FileNotFoundError:
            return BEFORE_THE_PROBES, 0
        since, query_id, _ = np.frombuffer(entry, STATEMENT).item()
        return since, query_id
