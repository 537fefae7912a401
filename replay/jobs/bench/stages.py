"""The whole replay in four stages: read, check, decompress, restore pages."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay.cyext import loop
from replay.cyext.pages import restore_pages
from replay.jobs.bench.workload import all_streams
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array, Blobs, Entry, spans, starts
from replay.model.units import PAGE_SIZE, Kind, Units
from replay.results.bench import Stages
from replay.sources.wal.pieces import Piece
from replay.sources.wal.stretch import Stretch
from replay.sources.wal.walk import WalkTask, new_walker
from replay.system import cpu

STAGES = ("read", "check", "decompress", "restore pages")
LARGEST_STRETCH = 32 << 20
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_STEP = 1 << 20


@dataclass(frozen=True)
class _Batch:
    jobs: Array
    images: Array  # These come first among the jobs.


@dataclass(frozen=True)
class Replay:
    """Everything that a replay needs, in a form that another process can take."""

    kernel: Kernel
    stored: Path  # What is read and checked: pages of WAL, or else the units' streams.
    pieces: list[Piece]
    streams: Array
    batches: list[_Batch]

    @property
    def description(self) -> str:
        if not self.pieces:
            return "reading the stored units from a cached file and taking their checksum"
        reads = "reading the WAL from a cached file and checking each record"
        if any(len(batch.images) < len(batch.jobs) for batch in self.batches):
            return f"{reads}; unlike recovery, it decompresses more than page images"
        return reads


def fair_part(units: Units, share: float) -> Units:
    """That share of the raw bytes, drawn evenly from every kind and size of unit."""
    if share >= 1:
        return units
    sizes = units.raw_sizes
    due = share * sizes.sum()
    ranked = np.lexsort((units.rows["stream_size"], sizes, units.rows["kind"]))
    ranked = ranked[sizes[ranked] <= max(due, sizes.min())]
    # Any start of this order is spread evenly over the ranks.
    order = ranked[np.argsort(np.arange(1, len(ranked) + 1) * _GOLDEN_RATIO % 1)]
    count = int(np.abs(np.cumsum(sizes[order]) - due).argmin()) + 1
    return units.select(np.sort(order[:count]))


def prepare(units: Units, kernel: Kernel, stretch: Stretch, folder: Path) -> Replay:
    """`stretch` is as much WAL as goes with these units, or empty if they are not from WAL."""
    units = units.select(np.argsort(units.rows["kind"] != Kind.page_image, kind="stable"))
    streams, rows = all_streams(units, kernel.codec), units.rows
    batches = []
    for span in spans(rows["raw_size"].astype(np.int64), _STEP):
        sizes = rows["raw_size"][span].astype(np.int64)
        images = rows[span][rows["kind"][span] == Kind.page_image]
        batches.append(_Batch(streams.select(span).jobs(sizes, starts(sizes)), images))
    stored = folder / "stored"
    stored.write_bytes(b"".join(pages for _, pages in stretch) or streams.data.data)
    return Replay(kernel, stored, [piece for piece, _ in stretch], streams.data, batches)


class Player:
    """Allocates once; `play` can then run any number of times."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._entry: Entry = replay.kernel.load()
        self._block = memoryview(bytearray(_STEP))
        batches = replay.batches
        self._raw = Blobs.room_for(np.array([max(b.jobs["capacity"].sum() for b in batches)])).data
        self._pages = np.ones(max(len(b.images) for b in batches) * PAGE_SIZE, np.uint8)
        self._results = np.empty(max(len(b.jobs) for b in batches), np.int64)
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._mark = 0.0

    def _charge(self, stage: str) -> None:
        now = time.thread_time()  # Not the clock, which runs on while py-spy holds us.
        self.seconds[stage] += now - self._mark
        self._mark = now

    def _read_and_check(self) -> None:
        replay, crc = self._replay, cpu.crc32c()
        with replay.stored.open("rb", buffering=0) as file:
            for piece in replay.pieces:
                walker = new_walker(WalkTask(piece))
                for start in range(0, piece.length, _STEP):
                    count = file.readinto(self._block[: piece.length - start])
                    self._charge("read")
                    walker.feed(self._block[:count])
                    self._charge("check")
            while count := file.readinto(self._block):
                self._charge("read")
                loop.checksum(crc, self._block[:count])
                self._charge("check")
        self._charge("read")

    def play(self, seconds: float) -> None:
        """Whole replays, until this much CPU time has passed."""
        self._mark = start = time.thread_time()
        while self._mark == start or self._mark - start < seconds:
            self._read_and_check()
            for batch in self._replay.batches:
                results = self._results[: len(batch.jobs)]
                loop.run(self._entry, batch.jobs, self._replay.streams, self._raw, results)
                self._charge("decompress")
                if len(batch.images):
                    restore_pages(self._raw, batch.images, self._pages)
                    self._charge("restore pages")

    def shares(self) -> Stages:
        total = sum(self.seconds.values())
        return Stages(
            kernel=self._replay.kernel.name,
            decompression_share=self.seconds["decompress"] / total,
            stages={stage: seconds / total for stage, seconds in self.seconds.items()},
            reads=self._replay.description,
        )


def measure(replay: Replay) -> Stages:
    Player(replay).play(0)
    player = Player(replay)
    player.play(0.3)
    return player.shares()
