"""How many pages rows and TOAST chunks fill when a table is loaded afresh."""

import bisect
from collections.abc import Iterable, Sequence

import numpy as np

from replay.model.blobs import Array
from replay.model.sampling import scramble
from replay.model.units import PAGE_SIZE

CHUNK_SIZE = 1996
_CHUNK_HEADER = 36
_LINE_POINTER = 4
_PAGE_ROOM = PAGE_SIZE - 24
_CHUNKS_IN_A_PAGE = 4
_CHUNKS_IN_AN_INDEX_PAGE = 366
_FREE_SPACE_STEP = 32  # The free space map knows a page's room only this closely.
_FREE_SPACE_MAP_PAGES = 3
_MOST_PACKED = 1500

Counted = Sequence[tuple[int, float]]  # Sizes, each with how often it occurs.


def _footprints(row_bytes: Array) -> Array:
    return np.asarray((row_bytes + 7) // 8 * 8 + _LINE_POINTER)


def systematic_sample(amounts: Array, count: int) -> Array:
    """Indexes at even steps through the summed amounts, so each is as frequent as it is large."""
    ends = np.cumsum(amounts)
    return np.asarray(ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count))


def _in_arrival_order(sizes: Array, counts: Array) -> Array:
    """A run of sizes that is typical of the whole, in a shuffled order."""
    length = int(np.clip(counts.sum(), 1, min(_MOST_PACKED, 40 * len(sizes))))
    order = np.argsort(sizes)
    typical = sizes[order][systematic_sample(counts[order], length)]
    return np.asarray(typical[np.argsort(scramble(np.arange(length)))])


def _pages_for_a_byte(footprints: Iterable[int], room: int) -> float:
    """A row goes to the page that the last one went to, else to one with room, else a new one."""
    others: list[int] = []
    free, pages, total = room, 1, 0
    for size in footprints:
        if size > free and total:
            bisect.insort(others, free // _FREE_SPACE_STEP * _FREE_SPACE_STEP)
            fitting = bisect.bisect_left(others, size)
            if fitting < len(others):
                free = others.pop((fitting + len(others)) // 2)
            else:
                free, pages = room, pages + 1
        free -= size
        total += size
    return (pages - max(free, 0) / room) / total


def heap_pages(rows: Counted, more_bytes: float, fillfactor: int) -> float:
    """`more_bytes` corrects the total of the rows' sizes."""
    row_bytes, counts = map(np.array, zip(*rows, strict=True))
    footprints = _footprints(row_bytes)
    room = _PAGE_ROOM - PAGE_SIZE * (100 - fillfactor) // 100
    typical = _in_arrival_order(footprints, counts).tolist()
    return _pages_for_a_byte(typical, room) * max(float(counts @ footprints) + more_bytes, 0)


def toast_pages(values: Counted) -> tuple[float, float]:
    """The pages of the TOAST table, and those of its index."""
    if not values:
        return 0, 0
    value_bytes, counts = map(np.array, zip(*values, strict=True))
    # Whole pages of a long value leave no gap, so only its last few chunks need to be packed.
    whole_pages = np.maximum(value_bytes // (_CHUNKS_IN_A_PAGE * CHUNK_SIZE) - 1, 0)
    rests = value_bytes - whole_pages * _CHUNKS_IN_A_PAGE * CHUNK_SIZE
    full = int(_footprints(np.array(CHUNK_SIZE + _CHUNK_HEADER)))

    def split(sizes: Array) -> tuple[Array, Array]:
        """How many full chunks each value has, and the footprint of its last chunk."""
        full_chunks, last = np.divmod(sizes - 1, CHUNK_SIZE)
        return full_chunks, _footprints(last + 1 + _CHUNK_HEADER)

    typical = zip(*(part.tolist() for part in split(_in_arrival_order(rests, counts))), strict=True)
    chunks = (size for count, last in typical for size in [*(full for _ in range(count)), last])
    full_chunks, lasts = split(rests)
    packed = _pages_for_a_byte(chunks, _PAGE_ROOM) * float(counts @ (full_chunks * full + lasts))
    index_pages = counts @ np.ceil(value_bytes / CHUNK_SIZE) / _CHUNKS_IN_AN_INDEX_PAGE
    return packed + float(counts @ whole_pages), float(index_pages)


def table_bytes(pages: Array) -> int:
    """Of tables with these pages each, with their free space maps."""
    whole = np.ceil(pages)
    return int((whole + np.where(whole > 1, _FREE_SPACE_MAP_PAGES, 0)).sum()) * PAGE_SIZE


def index_bytes(leaf_pages: Array) -> int:
    """Of indexes with these leaves each. All have a first page, and most a root."""
    leaves = np.ceil(leaf_pages)
    return int((leaves + np.where(leaves > 1, 2, 1)).sum()) * PAGE_SIZE
