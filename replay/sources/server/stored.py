"""Read values as they are stored: from their heap pages, and chunk by chunk from TOAST.

The server never holds a whole value for this.
"""

import struct
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from replay.cyext.heap import CHUNK_SIZE, SIZE_BITS
from replay.cyext.pages import datum_in_page
from replay.kernels import codecs
from replay.model.blobs import Array, Blobs, spans
from replay.model.units import PAGE_SIZE, Kind, Method, Units
from replay.postgres.connection import Connection, encoded
from replay.postgres.spelling import identifier
from replay.sources.server import on_disk
from replay.sources.server.catalog import Table
from replay.sources.server.fetched import Fetched, as_units

_PAGES_AT_ONCE = 512
_CHUNKS_AT_ONCE = 256
_TRIAL_BYTES = 4 << 20
_POINTER_SIZE = 18
_LENGTH_WORD = 4


class Located(NamedTuple):
    """By a value's position in its batch."""

    inline: dict[int, bytes]  # Its bytes, without the length word.
    value_ids: dict[int, int]  # Its chunk_id.


def _as_fetched(values: Array, held: Blobs, kind: Kind) -> Fetched:
    """Drops what disagrees with the census. A compressed value starts with its size and method."""
    is_compressed = values["method"] != Method.none
    first_bytes = held.data.take(held.offsets[:, None] + np.arange(4), mode="clip")
    info = first_bytes.view("<u4")[:, 0]
    raw_sizes = np.where(is_compressed, info & SIZE_BITS, held.sizes)
    agrees = ~is_compressed | (info >> 30 == values["method"] - Method.pglz)
    agrees &= (values["raw_size"] == 0) | (values["raw_size"] == raw_sizes)
    header = np.where(is_compressed, 4, 0)
    streams = Blobs(held.data, held.offsets + header, held.sizes - header)
    return Fetched(values, as_units(values, streams, raw_size=raw_sizes, kind=kind)).select(agrees)


def _decodes(units: Units) -> Array:
    parts = spans(units.raw_sizes, _TRIAL_BYTES)
    return np.concatenate([codecs.try_decompress(units.select(part))[1] for part in parts])


@dataclass(frozen=True)
class StoredReader:
    connection: Connection
    page_call: str | None
    tables: Mapping[int, Table]  # By oid. All have the same columns.

    def _pages(self, places: list[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
        query = (
            f"select relation, block, {self.page_call}"
            " from unnest(%s::oid[], %s::int8[]) as wanted(relation, block)"
        )
        parameters = [[place[0] for place in places], [place[1] for place in places]]
        rows = self.connection.execute(query, parameters, binary=True).fetchall()
        return {(oid, block): page for oid, block, page in rows if len(page or b"") == PAGE_SIZE}

    def locate(self, values: Array) -> Located:
        """Those whose very row is in its page. A file can lag behind the server."""
        located = Located({}, {})
        if not self.page_call:
            return located
        attributes = next(iter(self.tables.values())).attributes
        lengths = [attribute.length for attribute in attributes]
        alignments = [on_disk.ALIGNMENTS[attribute.alignment] for attribute in attributes]
        by_page = defaultdict(list)
        fields = values[["table", "block", "line", "xmin", "column", "stored_size"]].tolist()
        for position, (table, block, *rest) in enumerate(fields):
            by_page[table, block].append((position, *rest))
        places = list(by_page)
        for first in range(0, len(places), _PAGES_AT_ONCE):
            for place, page in self._pages(places[first : first + _PAGES_AT_ONCE]).items():
                for position, line, xmin, column, size in by_page[place]:
                    datum = datum_in_page(page, line, xmin, lengths[:column], alignments[:column])
                    if not datum:
                        continue
                    if datum[0] == 1 and len(datum) == _POINTER_SIZE:
                        held, value_id = struct.unpack_from("<II", datum, 6)
                        if held & SIZE_BITS == size and self.tables[place[0]].toast:
                            located.value_ids[position] = value_id
                    elif not datum[0] & 1 and len(datum) == size:
                        located.inline[position] = datum[_LENGTH_WORD:]
        return located

    def search_toast(self, table: Table, values: Array, taken: set[int]) -> dict[int, int]:
        """The chunk_id of values whose pointer cannot be read, by their sizes.

        Among values of one size, those that the row's own transaction wrote come first.
        """
        assert table.toast
        toast = identifier("pg_toast", table.toast)
        shortest = (int(values["stored_size"].min()) - 1) // CHUNK_SIZE
        query = (
            f"select chunk_id, xmin::text::int8, (select chunk_seq * {CHUNK_SIZE}"
            f" + length(chunk_data) from {toast} where chunk_id = long.chunk_id"
            f" order by chunk_seq desc limit 1) from {toast} as long where chunk_seq = {shortest}"
        )
        by_size: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for value_id, xmin, size in self.connection.execute(query):
            if value_id not in taken:
                by_size[size][value_id] = xmin
        found = {}
        for position, (size, xmin) in enumerate(values[["stored_size", "xmin"]].tolist()):
            if writers := by_size[size]:
                own = [value_id for value_id, writer in writers.items() if writer == xmin]
                found[position] = min(own or writers)
                del writers[found[position]]
        return found

    def inline(self, values: Array, held: list[bytes]) -> Fetched:
        fetched = _as_fetched(values, Blobs.of(held), Kind.inline_datum)
        # A page that was read while the server wrote it may be half old and half new.
        return fetched.select(_decodes(fetched.units)) if len(fetched.units) else fetched

    def external(self, values: Array, value_ids: list[int]) -> Fetched:
        held = Blobs.room_for(values["stored_size"])
        offsets, sizes = held.offsets.tolist(), held.sizes.tolist()
        positions: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for position, table in enumerate(values["table"].tolist()):
            positions[table][value_ids[position]] = position
        query = " union all ".join(
            f"select {oid}::oid, chunk_id, chunk_seq, chunk_data"
            f" from {identifier('pg_toast', self.tables[oid].toast or '')}"
            f" where chunk_id = any('{{{','.join(map(str, ids))}}}'::oid[])"
            for oid, ids in positions.items()
        )
        buffer, received = held.data.data, [0] * len(values)
        cursor = self.connection.cursor(binary=True)
        chunks = cursor.stream(encoded(self.connection, query), size=_CHUNKS_AT_ONCE)
        for table, value_id, sequence, chunk in chunks:
            position, start = positions[table][value_id], sequence * CHUNK_SIZE
            received[position] += len(chunk)
            if start + len(chunk) <= sizes[position]:
                start += offsets[position]
                buffer[start : start + len(chunk)] = chunk
        whole = held.sizes == received
        return _as_fetched(values[whole], held.select(whole), Kind.external_datum)
