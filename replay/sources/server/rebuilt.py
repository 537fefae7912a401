"""Read values by SELECT and compress them as the server did, for a role that cannot read pages."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from replay.kernels import codecs, own
from replay.kernels.kernel import Kernel
from replay.model.blobs import Array, Blobs
from replay.model.units import Kind, Mark, Method, header_bytes
from replay.postgres.connection import Connection, encoded, server_encoding
from replay.postgres.spelling import identifier
from replay.sources.server import on_disk
from replay.sources.server.catalog import Attribute, Table
from replay.sources.server.data_types import DataTypes
from replay.sources.server.fetched import Fetched, as_units
from replay.sources.server.on_disk import Sent
from replay.sources.server.strata import largest_raw_sizes
from replay.system.parallel import ordered_map

_SLICE = 1 << 20  # A longer value is sent in parts, which spares the server two copies of it.
_ROWS_AT_ONCE = 32
_BATCH_BYTES = 2 << 20

_Batch = tuple[Array, list[Sent]]  # Values, and what their send function made of each.


@dataclass(frozen=True)
class Rebuilder:
    connection: Connection
    types: DataTypes
    signed_char: bool
    tables: Mapping[int, Table]  # By oid. All have the same columns.

    @property
    def _converts_text(self) -> bool:
        return server_encoding(self.connection) not in ("UTF8", "SQL_ASCII")

    def _query(self, column: Attribute, sender: str, values: Array, *, sliced: bool) -> str:
        """Rows of table, ctid and bytes."""
        places = defaultdict(list)
        for table, block, line in values[["table", "block", "line"]].tolist():
            places[table].append(f'"({block},{line})"')
        rows = " union all ".join(
            f"select {oid}::oid as relation, ctid, {identifier(column.name)} as value"
            f" from only {self.tables[oid].sql} where ctid = any('{{{','.join(tids)}}}'::tid[])"
            for oid, tids in places.items()
        )
        query = f"select relation, ctid, {sender}(value) as sent from ({rows}) as chosen"
        if self._converts_text:  # Once the query is parsed, text must be sent as it is stored.
            query += " where (select set_config('client_encoding', 'SQL_ASCII', true)) is not null"
        if not sliced:
            return query
        part = f"substring(sent from generate_series(1, length(sent), {_SLICE}) for {_SLICE})"
        return f"select relation, ctid, {part} from ({query} offset 0) as whole"

    def _batches(self, query: str, values: Array) -> Iterator[_Batch]:
        tids = np.empty(len(values), [("block", ">u4"), ("line", ">u2")])
        tids["block"], tids["line"] = values["block"], values["line"]
        places = zip(values["table"].tolist(), tids.view("V6").tolist(), strict=True)
        position_of = {place: position for position, place in enumerate(places)}
        positions: list[int] = []
        sent: list[Sent] = []
        size = 0
        cursor = self.connection.cursor(binary=True)
        for table, tid, part in cursor.stream(encoded(self.connection, query), size=_ROWS_AT_ONCE):
            position = position_of[table, tid]
            if positions and positions[-1] == position:
                sent[-1] += part
            elif part is not None:
                if size >= _BATCH_BYTES:
                    yield values[positions], sent
                    positions, sent, size = [], [], 0
                positions.append(position)
                sent.append(bytearray(part) if len(part) == _SLICE else part)
            size += len(part or b"")
        if self._converts_text:
            self.connection.execute("set local client_encoding = 'UTF8'")
        yield values[positions], sent

    def _kernels(self, method: Method) -> list[Kernel]:
        if method != Method.pglz:
            return [codecs.kernel_for(method.name, "compress")]
        signs = (self.signed_char, not self.signed_char)
        return [own.kernels("compress", signed_char=sign)["pglz-fast"] for sign in signs]

    def _matching(self, values: Array, raw: Blobs, method: Method) -> Iterator[Fetched]:
        """Keeps the streams that come to the size that the server reports."""
        is_compressed = np.array(method != Method.none)
        inline_header, external_header = (
            header_bytes(np.array(kind), is_compressed)
            for kind in (Kind.inline_datum, Kind.external_datum)
        )
        for kernel in self._kernels(method):
            streams = codecs.compress(kernel, raw) if is_compressed else raw
            header = values["stored_size"] - streams.sizes
            exact = (streams.sizes > 0) & ((header == inline_header) | (header == external_header))
            kinds = np.where(header == inline_header, Kind.inline_datum, Kind.external_datum)
            units = as_units(values, streams, raw_size=raw.sizes, kind=kinds, marks=Mark.rebuilt)
            yield Fetched(values, units).select(exact)
            values, raw = values[~exact], raw.select(~exact)
            if not len(values):
                return

    def _rebuild(self, to_disk: Callable[[Sent], Sent | None], batch: _Batch) -> list[Fetched]:
        values, sent = batch
        converted = list(map(to_disk, sent))
        values = values[np.array([raw is not None for raw in converted], bool)]
        raws = [raw for raw in converted if raw is not None]
        if len(raws) == 1:  # It may be huge, so it is not copied.
            raw = Blobs(np.frombuffer(raws[0], np.uint8), np.array([0]), np.array([len(raws[0])]))
        else:
            raw = Blobs.of(raws)
        fetched: list[Fetched] = []
        for method in np.unique(values["method"]):
            which = values["method"] == method
            fetched += self._matching(values[which], raw.select(which), Method(method))
        return fetched

    def read(self, column: Attribute, values: Array) -> Iterator[Fetched]:
        sender = self.types.safe_sender(column.type_oid)
        if not sender:
            return
        rebuild = functools.partial(self._rebuild, on_disk.converter(sender, self.types.element))
        is_long = largest_raw_sizes(values) > _SLICE
        for sliced, chosen in ((False, values[~is_long]), (True, values[is_long])):
            if len(chosen):
                batches = self._batches(self._query(column, sender, chosen, sliced=sliced), chosen)
                for fetched in ordered_map(rebuild, batches, None):
                    yield from fetched
