"""Get the stored form of the chosen values, by the best way that this role has."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from replay.model.blobs import Array, spans
from replay.model.units import Method
from replay.postgres.connection import Connection
from replay.sources.server.batching import Group
from replay.sources.server.catalog import Access
from replay.sources.server.data_types import DataTypes
from replay.sources.server.fetched import Fetched
from replay.sources.server.rebuilt import Rebuilder
from replay.sources.server.stored import StoredReader
from replay.sources.server.strata import largest_raw_sizes

_BATCH_BYTES = 32 << 20
_VALUES_IN_A_BATCH = 32_768
# Where chunks may be read, the server is never asked to decompress a value that could be larger.
_LARGEST_REBUILT = 16 << 20


def _identities(values: Array) -> Array:
    return np.asarray(values["key"] ^ values["column"])


def _without(values: Array, fetched: list[Fetched]) -> Array:
    had = np.concatenate([values[:0], *(each.values for each in fetched)])
    return np.asarray(values[~np.isin(_identities(values), _identities(had))])


@dataclass(frozen=True)
class Fetcher:
    connection: Connection
    access: Access
    types: DataTypes

    def _stored(self, reader: StoredReader, values: Array, is_huge: Array) -> Iterator[Fetched]:
        inline, value_ids = reader.locate(values)
        # Two uncompressed columns of one size cannot be told apart by their chunks.
        is_sought = is_huge & ~(values["has_twin"] & (values["method"] == Method.none))
        is_sought[[*inline, *value_ids]] = False
        for oid in np.unique(values["table"][is_sought]).tolist():
            sought = np.flatnonzero(is_sought & (values["table"] == oid))
            taken = {chunk_id for at, chunk_id in value_ids.items() if values["table"][at] == oid}
            found = reader.search_toast(reader.tables[oid], values[sought], taken)
            value_ids |= {int(sought[position]): chunk_id for position, chunk_id in found.items()}
        if inline:
            yield reader.inline(values[list(inline)], list(inline.values()))
        if value_ids:
            yield reader.external(values[list(value_ids)], list(value_ids.values()))

    def fetch(self, group: Group, chosen: Array) -> list[Fetched]:
        """As many of the chosen values as can be had."""
        self.connection.execute("set local enable_seqscan = off")  # Not even for a small table.
        tables = {table.oid: table for table in group}
        reader = StoredReader(self.connection, self.access.page_call, tables)
        rebuilder = Rebuilder(self.connection, self.types, self.access.signed_char, tables)
        with_chunks = [table.oid for table in group if table.toast]
        costs = np.maximum(chosen["stored_size"], _BATCH_BYTES // _VALUES_IN_A_BATCH)
        fetched: list[Fetched] = []
        for span in spans(costs, _BATCH_BYTES):
            values = chosen[span]
            could_be_huge = largest_raw_sizes(values) > _LARGEST_REBUILT
            is_huge = could_be_huge & np.isin(values["table"], with_chunks)
            stored = list(self._stored(reader, values, is_huge))
            fetched += stored
            rest = _without(values[~is_huge], stored)
            for number in np.unique(rest["column"]).tolist():
                column = group[0].attributes[number - 1]
                fetched += rebuilder.read(column, rest[rest["column"] == number])
        return [each for each in fetched if len(each.values)]
