"""The saved form of a trace: an Arrow IPC file. docs/trace-format.md describes it."""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from replay.errors import InputError
from replay.model.blobs import Array, Blobs, spans, starts
from replay.model.summary import Summary
from replay.model.units import LARGEST_UNIT, PAGE_SIZE, Kind, Mark, Method, Origin, Units
from replay.system.files import StrPath
from replay.system.outputs import atomic_output

VERSION = 2
_READABLE_VERSIONS = ("1", "2")  # They differ only in fields that the summary has gained.
_SMALL_BATCH_BYTES = 1 << 20
_BATCH_BYTES = 16 << 20
_LARGEST_RATIO = 255  # lz4's; pglz stays below it, and zstd is only used for pages.
_COPIED = ("block", "fork", "hole_offset", "hole_length", "weight")
_NUMPY_TYPES = {pa.int32(): "i4", pa.int64(): "i8", pa.uint64(): "u8", pa.float64(): "f8"}

SCHEMA = pa.schema(
    [
        ("kind", pa.string()),
        ("method", pa.string()),
        ("raw_size", pa.int64()),
        ("stored_size", pa.int64()),
        ("stream_size", pa.int64()),
        ("lsn", pa.uint64()),
        ("relation", pa.string()),
        ("column", pa.string()),
        ("block", pa.int64()),
        ("fork", pa.int32()),
        ("hole_offset", pa.int32()),
        ("hole_length", pa.int32()),
        ("weight", pa.float64()),
        ("inferred", pa.bool_()),
        ("rebuilt", pa.bool_()),
        ("stream", pa.large_binary()),
    ],
    metadata={"replay.format": str(VERSION)},
)


# pyarrow's own conversions from and to NumPy import pandas, which doubles a small command's time.
def _column(kind: Any, values: Array | Blobs, valid: Array | None = None) -> Any:
    if isinstance(values, Blobs):
        data = values.end_to_end()
        edges = np.append(starts(values.sizes), len(data))
        buffers = [edges.astype(np.int32 if kind == pa.string() else np.int64), data]
    elif kind == pa.bool_():
        buffers = [np.packbits(values, bitorder="little")]
    else:
        buffers = [np.ascontiguousarray(values, _NUMPY_TYPES[kind])]
    bitmap = valid if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(values), [bitmap, *map(pa.py_buffer, buffers)])


def _numbers(column: Any) -> Array:
    """Nulls read as 0."""

    def bits(buffer: Any) -> Array:
        unpacked = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
        return unpacked[column.offset :][: len(column)]

    valid, data = column.buffers()
    if column.type == pa.bool_():
        return bits(data)
    values = np.frombuffer(data, _NUMPY_TYPES[column.type], column.offset + len(column))
    values = values[column.offset :]
    return np.where(bits(valid), values, 0) if column.null_count else values


def to_batch(units: Units, *, with_streams: bool = True) -> Any:
    rows = units.rows

    def spelled(names: Iterable[str | None], field: str) -> Blobs:
        return Blobs.of([(name or "").encode() for name in names]).select(rows[field])

    column_names = spelled((origin.column for origin in units.origins), "origin")
    columns: dict[str, Array | Blobs] = {
        "kind": spelled(Kind.__members__, "kind"),
        "method": spelled(Method.__members__, "method"),
        "stored_size": units.stored_sizes,
        "relation": spelled((origin.relation for origin in units.origins), "origin"),
        "column": column_names,
        **{name: rows[name] for name in ("raw_size", "stream_size", "lsn", *_COPIED)},
        **{name: rows["marks"] & mark != 0 for name, mark in Mark.__members__.items()},
        "stream": units.streams,
    }
    valid = {"lsn": rows["lsn"] != 0, "column": column_names.sizes > 0}
    schema = SCHEMA if with_streams else SCHEMA.remove(SCHEMA.get_field_index("stream"))
    arrays = [_column(field.type, columns[field.name], valid.get(field.name)) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _checksum(units: Units, start: int) -> int:
    """Of what a batch means, not of Arrow's layout, which its next version may change."""
    rows = units.rows
    for name in ("kind", "method", "raw_size", "stream_size", "lsn", "marks", *_COPIED):
        start = zlib.crc32(rows[name].tobytes(), start)
    used, first = np.unique(rows["origin"], return_index=True)
    names = [units.origins[origin] for origin in used[np.argsort(first)]]
    start = zlib.crc32(json.dumps(names).encode(), start)
    return zlib.crc32(units.streams.end_to_end().data, start)


def _without_small_batches(batches: Iterable[Units]) -> Iterator[Units]:
    """Each batch costs a millisecond to read, and a server gives one for every partition."""
    waiting: list[Units] = []
    waiting_bytes = 0
    for units in filter(len, batches):
        size = int(units.rows["stream_size"].sum())
        is_small = size < _SMALL_BATCH_BYTES
        if is_small:
            waiting.append(Units.join([units]))  # A copy, which lets go of any larger buffer.
            waiting_bytes += size + units.rows.nbytes
        if waiting and (not is_small or waiting_bytes > _BATCH_BYTES // 2):
            yield Units.join(waiting)
            waiting, waiting_bytes = [], 0
        if not is_small:
            yield units
    yield Units.join(waiting)


def write(path: StrPath, batches: Iterable[Units], summary: Summary) -> int:
    """Returns the number of units. `summary` is read last, so the batches may still fill it in."""
    checksum = count = 0
    with (
        atomic_output(path, private=True) as draft,
        draft.open("wb") as file,
        pa.ipc.new_file(file, SCHEMA) as writer,
    ):
        for units in _without_small_batches(batches):
            for span in spans(units.rows["stream_size"], _BATCH_BYTES):
                part = units.select(span)
                writer.write_batch(to_batch(part))
                checksum = _checksum(part, checksum)
                count += len(part)
        # The schema's metadata is fixed at the start, so the summary rides on an empty batch.
        stored = summary.to_stored()
        closing = {
            "replay.summary": stored,
            "replay.crc32": str(zlib.crc32(stored, checksum)),
        }
        writer.write_batch(to_batch(Units.join([])), custom_metadata=closing)
    return count


def _codes(column: Any, names: Iterable[str]) -> Array:
    encoded = column.dictionary_encode()
    known = list(names)
    codes = np.array([known.index(name) for name in encoded.dictionary.to_pylist()], np.uint8)
    return codes[_numbers(encoded.indices)]


def _from_batch(batch: Any) -> Units:
    batch.validate(full=True)
    stream = batch["stream"]
    edges = np.frombuffer(stream.buffers()[1], np.int64, len(batch) + 1, 8 * stream.offset)
    streams = Blobs(np.frombuffer(stream.buffers()[2], np.uint8), edges[:-1], np.diff(edges))
    relations, columns = (
        batch[name].dictionary_encode(null_encoding="encode") for name in ("relation", "column")
    )
    width = len(columns.dictionary)
    pairs = _numbers(relations.indices).astype(np.int64) * width + _numbers(columns.indices)
    used, origin = np.unique(pairs, return_inverse=True)
    origins = [
        Origin(str(relations.dictionary[n // width]), columns.dictionary[n % width].as_py())
        for n in used.tolist()
    ]
    return Units.of(
        streams,
        origins,
        origin=origin,
        kind=_codes(batch["kind"], Kind.__members__),
        method=_codes(batch["method"], Method.__members__),
        raw_size=_numbers(batch["raw_size"]),
        lsn=_numbers(batch["lsn"]),
        marks=sum(np.where(_numbers(batch[mark.name]), mark.value, 0) for mark in Mark),
        **{name: _numbers(batch[name]) for name in _COPIED},
    )


def _check_sizes(units: Units) -> None:
    rows, raw, stream = units.rows, units.raw_sizes, units.streams.sizes
    image = rows["kind"] == Kind.page_image
    hole = rows["hole_length"].astype(np.int64)
    sound = (
        np.where(
            image,
            (raw + hole == PAGE_SIZE) & (rows["hole_offset"] <= raw),
            raw <= np.minimum(stream * _LARGEST_RATIO, LARGEST_UNIT),
        )
        & ((rows["method"] != Method.none) | (raw == stream))
        & (rows["weight"] >= 1)
        & (rows["weight"] < 2**53)
    )
    if not sound.all():
        raise ValueError(f"{units.describe(int(sound.argmin()))} has impossible sizes")


@contextlib.contextmanager
def _naming_damage(label: str, place: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{label}: the trace is damaged or cut short at {place}: {error}"
        ) from error


@contextlib.contextmanager
def _reader(path: Path, label: str) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        with _naming_damage(label, "its footer"):
            # It is not mapped into memory, where a file that shrinks would be a SIGBUS.
            reader = pa.ipc.open_file(stack.enter_context(pa.OSFile(os.fsencode(path))))
            version = (reader.schema.metadata or {}).get(b"replay.format", b"").decode()
            if not version:
                raise InputError(f"{label}: an Arrow file, but not a trace")
            if version not in _READABLE_VERSIONS:
                raise InputError(
                    f"{label}: a trace of format {version}; this release reads up to {VERSION}"
                )
            if not reader.schema.equals(SCHEMA):
                raise ValueError("its columns are not those of a trace")
        yield reader


def _closing(reader: Any) -> tuple[bytes, int]:
    """The stored summary, and the checksum of the whole trace."""
    last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
    metadata = last.custom_metadata or {}
    return metadata[b"replay.summary"], int(metadata[b"replay.crc32"])


def read_summary(path: Path, label: str) -> Summary:
    """Its checksum is not checked until `read` has come to the end."""
    with _reader(path, label) as reader, _naming_damage(label, "its summary"):
        return Summary.from_stored(_closing(reader)[0])


def read(path: Path, label: str) -> Iterator[Units]:
    with _reader(path, label) as reader:
        checksum = 0
        for index in range(reader.num_record_batches - 1):
            with _naming_damage(label, f"batch {index}"):
                units = _from_batch(reader.get_batch(index))
                _check_sizes(units)
                checksum = _checksum(units, checksum)
            yield units
        with _naming_damage(label, "its summary"):
            summary, stored_checksum = _closing(reader)
            if zlib.crc32(summary, checksum) != stored_checksum:
                raise ValueError("the checksum of the units and the summary does not match")
