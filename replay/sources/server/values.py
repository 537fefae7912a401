"""Get the stored form of chosen values: from their pages, or else by rebuilding it."""

import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from psycopg import sql
from psycopg.types.numeric import Oid

from replay.cyext.heap import SIZE_BITS
from replay.kernels import codecs, own
from replay.model.blobs import Blobs
from replay.model.units import PAGE_SIZE, Kind, Mark, Method, Origin, Units
from replay.postgres.connection import Connection
from replay.sources.heap.datums import method_of
from replay.sources.server import on_disk
from replay.sources.server.catalog import Attribute, Server, Table
from replay.system.parallel import ordered_map

_REBUILD_BYTES = 2 << 20
_SENT_AS_STORED = ("byteasend", "pg_mcv_list_send", "pg_ndistinct_send", "pg_dependencies_send")


class Row(NamedTuple):
    block: int
    line: int
    xmin: int
    stored_size: int


class Value(NamedTuple):
    stream: bytes
    kind: Kind
    method: Method
    raw_size: int
    block: int
    marks: int = 0


def as_units(values: Sequence[Value], origin: Origin) -> Units:
    fields = {name: [getattr(value, name) for value in values] for name in Value._fields[1:]}
    return Units.of(Blobs.of([value.stream for value in values]), [origin], **fields)


def escaped(*names: str) -> sql.Identifier:
    """An identifier for a query that has parameters, where a percent sign is special."""
    return sql.Identifier(*(name.replace("%", "%%") for name in names))


def _datum_in_page(page: bytes, row: Row, attributes: Sequence[Attribute]) -> bytes | None:
    """The last of `attributes`, if the page holds this very row. A file can lag the server."""
    if 24 + 4 * row.line > struct.unpack_from("<H", page, 12)[0]:
        return None
    (word,) = struct.unpack_from("<I", page, 20 + 4 * row.line)
    tuple_ = page[word & 0x7FFF :][: word >> 17]
    if word >> 15 & 3 != 1:
        return None
    xmin, count, infomask, at = struct.unpack_from("<I14xHHB", tuple_)
    if xmin != row.xmin or count & 0x7FF < len(attributes):
        return None
    start = at
    for index, attribute in enumerate(attributes):
        start = at
        if infomask & 1 and not tuple_[23 + index // 8] >> index % 8 & 1:
            continue
        if attribute.length != -1 or not tuple_[at]:
            start += -at % on_disk.ALIGNMENTS[attribute.alignment]
        if attribute.length != -1:
            at = start + attribute.length
        elif tuple_[start] & 1:
            at = start + (18 if tuple_[start] == 1 else tuple_[start] >> 1)
        else:
            at = start + (struct.unpack_from("<I", tuple_, start)[0] >> 2)
    return tuple_[start:at]


def _value(held: bytes, compressed: bool, kind: Kind, row: Row) -> Value:
    if not compressed:
        return Value(held, kind, Method.none, len(held), row.block)
    info = int.from_bytes(held[:4], "little")
    return Value(held[4:], kind, method_of(info), info & SIZE_BITS, row.block)


@dataclass(frozen=True)
class Column:
    """Reads one column, inside the snapshot in which its rows were chosen."""

    connection: Connection
    server: Server
    table: Table
    attribute: Attribute

    @property
    def origin(self) -> Origin:
        return Origin(self.table.relation, self.attribute.name)

    @property
    def reads_pages(self) -> bool:
        return bool(self.server.pageinspect_schema or self.server.reads_files)

    def _pages(self, blocks: list[int]) -> dict[int, bytes]:
        if schema := self.server.pageinspect_schema:
            page = sql.SQL("{}(%(relation)s, block::int)").format(escaped(schema, "get_raw_page"))
        else:
            page = sql.SQL(
                "pg_read_binary_file(pg_relation_filepath(%(relation)s)"
                " || coalesce('.' || nullif(block / %(in_file)s, 0), ''),"
                " block %% %(in_file)s * 8192, 8192, true)"
            ).format()
        query = sql.SQL("select block, {} from unnest(%(blocks)s::int8[]) block").format(page)
        parameters = {
            "relation": self.table.relation,
            "in_file": self.server.pages_in_a_file,
            "blocks": blocks,
        }
        rows = self.connection.execute(query, parameters, binary=True)
        return {block: page for block, page in rows if page and len(page) == PAGE_SIZE}

    def _chunks(self, value_ids: list[int]) -> dict[int, bytes]:
        if not value_ids or not self.table.toast:
            return {}
        query = sql.SQL(
            "select id, (select string_agg(chunk_data, '' order by chunk_seq)"
            " from {} where chunk_id = id) from unnest(%b::oid[]) id"
        ).format(escaped("pg_toast", self.table.toast))
        rows = self.connection.execute(query, [list(map(Oid, value_ids))], binary=True)
        return {value_id: held for value_id, held in rows.fetchall() if held}

    def stored(self, rows: Sequence[Row]) -> dict[Row, Value]:
        """The rows' very bytes, for those that can be had."""
        pages = self._pages(sorted({row.block for row in rows}))
        attributes = self.table.attributes[: self.attribute.number]
        found, pointers = {}, {}
        for row in rows:
            try:
                datum = _datum_in_page(pages[row.block], row, attributes)
            except (LookupError, struct.error):  # Not written yet, or being written just now.
                continue
            if datum and datum[0] == 1 and len(datum) == 18:
                pointers[row] = struct.unpack_from("<III", datum, 2)
            elif datum and not datum[0] & 1 and len(datum) == row.stored_size:
                found[row] = _value(datum[4:], bool(datum[0] & 2), Kind.inline_datum, row)
        chunks = self._chunks([value_id for _, _, value_id in pointers.values()])
        for row, (size_with_header, info, value_id) in pointers.items():
            held = chunks.get(value_id, b"")
            if len(held) == info & SIZE_BITS == row.stored_size:
                compressed = len(held) < size_with_header - 4
                found[row] = _value(held, compressed, Kind.external_datum, row)
        return found

    def _element_type(self, oid: int) -> on_disk.ElementType:
        query = """select typlen, typbyval, typalign::text,
                          (select proname from pg_proc where oid = typsend)
                     from pg_type where oid = %s"""
        (row,) = self.connection.execute(query, [oid])
        return on_disk.ElementType(*row)

    def _selected(self) -> tuple[str, Callable[[bytes], bytes]] | None:
        """An expression for the value, and the way from its result to the bytes on disk."""
        sender = self.attribute.send_function
        if sender in on_disk.TEXT_SENDERS or sender == "xml_send":
            # A cast of char(n) to text would drop its padding.
            return "convert_to(concat({}), getdatabaseencoding())", bytes
        if sender == "jsonb_send":
            return "convert_to({}::text, getdatabaseencoding())", on_disk.jsonb
        if sender in _SENT_AS_STORED:
            return f"{sender}({{}})", bytes
        if sender in ("array_send", "anyarray_send") and self.server.encoding == "UTF8":
            type_of = functools.cache(self._element_type)
            return f"{sender}({{}})", functools.partial(on_disk.array, type_of=type_of)
        return None

    def _match(self, method: Method, fetched: tuple[list[Row], list[bytes]]) -> list[Value]:
        """Compress as the server did, and keep what comes to the size that the server reports."""
        rows, raws = fetched
        raw, values = Blobs.of(raws), []
        left = np.arange(len(rows))
        signs = (self.server.signed_char, not self.server.signed_char)
        kernels = [codecs.kernel_for(method.name, "compress")]
        if method == Method.pglz:
            kernels = [own.kernels("compress", signed_char=sign)["pglz-fast"] for sign in signs]
        header = 4 if method else 0
        for kernel in kernels:
            streams = codecs.compress(kernel, raw.select(left))
            extra = np.array([rows[index].stored_size for index in left]) - streams.sizes - header
            exact = (streams.sizes > 0) & ((extra == 0) | (extra == 4))
            for at in np.flatnonzero(exact).tolist():
                kind = Kind.inline_datum if extra[at] else Kind.external_datum
                index = left[at]
                size, block = len(raws[index]), rows[index].block
                values.append(Value(streams[at], kind, method, size, block, Mark.rebuilt))
            left = left[~exact]
        return values

    def _raw_batches(self, rows: Sequence[Row]) -> Iterator[tuple[list[Row], list[bytes]]]:
        if not rows or not (selected := self._selected()):
            return
        expression, to_disk = selected
        query = sql.SQL(
            "select n, {value} from unnest(%s::tid[]) with ordinality as wanted(place, n),"
            " lateral (select {column} from only {table} as source"
            " where source.ctid = wanted.place) as found(value)"
        ).format(
            value=sql.SQL(expression).format(sql.SQL("value")),
            column=escaped(self.attribute.name),
            table=escaped(self.table.schema, self.table.name),
        )
        # A cursor on the server, because a value can be hundreds of times its stored size.
        with self.connection.cursor("values", binary=True) as cursor:
            cursor.execute(query, [[f"({row.block},{row.line})" for row in rows]])
            count = 4
            while fetched := cursor.fetchmany(count):
                places, raws = [], []
                for number, sent in fetched:
                    try:
                        raws.append(to_disk(sent))
                    except on_disk.UnknownFormError:
                        continue
                    places.append(rows[number - 1])
                yield places, raws
                largest = max(len(sent) for _, sent in fetched)
                count = min(2 * count, _REBUILD_BYTES // (largest + 1) + 1)

    def rebuilt(self, rows: Sequence[Row], method: Method) -> Iterator[Value]:
        match = functools.partial(self._match, method)
        return itertools.chain.from_iterable(ordered_map(match, self._raw_batches(rows), None))
