"""Compress and decompress batches as work to be done, not timed: with the fastest exact code."""

import numpy as np

from replay.cyext.convention import Convention
from replay.errors import CorruptStreamError
from replay.kernels import own, table
from replay.kernels.kernel import Kernel, Op
from replay.model.blobs import COPY, Array, Blobs
from replay.model.units import Method, Units


def memcpy(op: Op) -> Kernel:
    return Kernel("memcpy", op, "none", "no compression: the floor", Convention.COPY)


def kernel_for(codec: str, op: Op) -> Kernel:
    if codec == "none":
        return memcpy(op)
    return own.kernels(op)["pglz-fast"] if codec == "pglz" else table.library_kernel(codec, op)


def compress(codec: str | Kernel, raw: Blobs) -> Blobs:
    """The streams, with size 0 where the codec refuses."""
    kernel = kernel_for(codec, "compress") if isinstance(codec, str) else codec
    room = Blobs.room_for(kernel.capacities(raw.sizes))
    sizes = raw.apply(kernel.load(), room).clip(0)
    return Blobs(room.data, room.offsets, sizes).packed()


def try_decompress(units: Units) -> tuple[Blobs, Array]:
    """The raw bytes end to end, and which units decoded to exactly their size."""
    raw = Blobs.room_for(units.raw_sizes)
    sound = np.empty(len(units), bool)
    for method in np.unique(units.rows["method"]):
        which = units.rows["method"] == method
        entry = kernel_for(Method(method).name, "decompress").load()
        sound[which] = (
            units.streams.select(which).apply(entry, raw.select(which)) == raw.sizes[which]
        )
    return raw, sound


def decompress(units: Units) -> Blobs:
    raw, sound = try_decompress(units)
    if not sound.all():
        index = int(sound.argmin())
        method = Method(units.rows["method"][index]).name
        raise CorruptStreamError(f"{units.describe(index)}: its {method} stream is corrupt")
    return raw


def streams_as(codec: str, units: Units, raw: Blobs) -> Blobs:
    """Each unit under `codec`: its stored stream if it has that method, else made from `raw`."""
    stored = units.rows["method"] == Method.__members__.get(codec, -1)
    made = compress(codec, raw.select(~stored))
    sizes = units.streams.sizes
    sizes[~stored] = made.sizes
    streams = Blobs.room_for(sizes)
    units.streams.select(stored).apply(COPY, streams.select(stored))
    made.apply(COPY, streams.select(~stored))
    return streams
