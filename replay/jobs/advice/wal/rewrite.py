"""WAL as another `wal_compression` would have written it, and its size in an archive."""

import zlib
from collections import Counter
from collections.abc import Iterable

import numpy as np

from replay.cyext.wal_rewrite import Writer
from replay.kernels import codecs, rules
from replay.model.blobs import COPY, Blobs
from replay.model.units import Method
from replay.sources.wal.plan import WalPlan
from replay.sources.wal.records import Records
from replay.system import cpu

_USUAL_SEGMENT = 16 << 20
_LZ4_BLOCK = 4 << 20  # The tool compresses blocks of this size, each by itself.
_ZSTD_LARGE_INPUT = 512 << 10  # For less, the library takes other parameters than for a segment.

# How far back each archive codec looks, with room to spare.
_REACH = {"zstd": 2 << 20, "lz4": 128 << 10, "gzip": 32 << 10}
# Each byte of a long run of zeros takes this much: 4 bytes a block, 1 in 255, and 1 in 1,030.
_COST_OF_A_ZERO = {"zstd": 4 / (128 << 10), "lz4": 1 / 255, "gzip": 1 / 1030}


def packed_size(codec: str, data: bytes) -> int:
    """As the tool of that name compresses a segment at its default level."""
    if not data:
        return 0
    if codec == "gzip":
        return len(zlib.compress(data, 6, wbits=-zlib.MAX_WBITS))
    if codec == "zstd":
        return int(
            codecs.compress("zstd", Blobs.of([data.ljust(_ZSTD_LARGE_INPUT, b"\0")])).sizes[0]
        )
    blocks = (Blobs.of([data[at : at + _LZ4_BLOCK]]) for at in range(0, len(data), _LZ4_BLOCK))
    return sum(int(min(codecs.compress("lz4", each).sizes[0], each.sizes[0])) for each in blocks)


class Rewriter:
    """Turns records into the pages that a server with this codec would write from `lsn` on."""

    def __init__(self, plan: WalPlan, codec: str, lsn: int) -> None:
        header = plan.pieces[0].header
        self._codec = codec
        self.segment_size = plan.segment_size or _USUAL_SEGMENT
        self.writer = Writer(
            cpu.crc32c(),
            plan.major,
            header.magic,
            header.timeline,
            plan.system_id,
            self.segment_size,
            lsn,
        )

    def pages(self, records: Records) -> bytes:
        images = records.images
        raw = codecs.decompress(images)
        streams = codecs.streams_as(self._codec, images, raw)
        compressed = rules.kept_compressed(images, streams.sizes)
        stored = Blobs.room_for(np.where(compressed, streams.sizes, raw.sizes))
        streams.select(compressed).apply(COPY, stored.select(compressed))
        raw.select(~compressed).apply(COPY, stored.select(~compressed))
        methods = np.where(compressed, Method[self._codec], Method.none).astype(np.uint8)
        return self.writer.write(records.data, stored.data, stored.sizes, methods)


class _Archive:
    """Compresses each segment by itself, in parts of at most the usual size."""

    def __init__(self, segment_size: int, lsn: int) -> None:
        self._part_size = min(segment_size, _USUAL_SEGMENT)
        self._room = self._part_size - lsn % self._part_size
        self._history = bytearray()  # The start of the part, which helps but does not count.
        self._counted = bytearray()
        self.sizes: Counter[str] = Counter()

    def add(self, pages: bytes, *, counts: bool) -> None:
        while pages:
            fitting, pages = pages[: self._room], pages[self._room :]
            (self._counted if counts else self._history).extend(fitting)
            self._room -= len(fitting)
            if not self._room:
                self.end_part()

    def add_zeros(self, count: int) -> None:
        self.sizes.update({codec: round(count * cost) for codec, cost in _COST_OF_A_ZERO.items()})

    def end_part(self) -> None:
        for codec, reach in _REACH.items() if self._counted else ():
            history = bytes(self._history[-reach:])
            both = packed_size(codec, history + self._counted)
            self.sizes[codec] += both - packed_size(codec, history)
        self._history, self._counted, self._room = bytearray(), bytearray(), self._part_size


def archived(
    plan: WalPlan, codec: str, lsn: int, before: Iterable[Records], counted: Iterable[Records]
) -> Counter[str]:
    """By archive codec, the bytes that the `counted` records add after those `before` them."""
    rewriter = Rewriter(plan, codec, lsn)
    archive = _Archive(rewriter.segment_size, lsn)
    for batches, counts in ((before, False), (counted, True)):
        for records in batches:
            archive.add(rewriter.pages(records), counts=counts)
            if records.ends_segment:
                zeros = rewriter.writer.switch_segment()
                archive.add_zeros(zeros if counts else 0)
                archive.end_part()
    archive.end_part()
    return archive.sizes
