"""Seeded mutation of every input format. tests/fuzz/test_fuzz.py runs it under sanitizers.

Usage: python -m tests.fuzz.fuzz TARGET FIRST_SEED COUNT
"""

import contextlib
import functools
import random
import struct
import sys
import tempfile
from collections import Counter
from pathlib import Path

import replay
from replay.cyext import jsonb as binary
from replay.cyext.cpu import CHAR_IS_SIGNED
from replay.errors import ReplayError
from replay.kernels.compiled import postgres_library
from replay.model.units import Units
from replay.postgres import installation
from replay.report import text, views
from replay.trace import trace_file
from tests.pglz_oracle import Oracle
from tests.support import PAGE, ROOT, SEGMENT, records_in_page, repair_checksum

WAL = SEGMENT.read_bytes()
EDGES = [
    0,
    1,
    2,
    3,
    7,
    8,
    23,
    24,
    127,
    128,
    255,
    1996,
    8191,
    8192,
    2**15,
    2**16 - 1,
    2**30,
    2**32 - 1,
]
JSON = r'{"a": [1, -0.0012, 123456789.5, true, null, [], {}], "bb": {"c": "x\n\u0001\"y"}}'
STACKS = [
    "main;a (b.py:1);pglz_decompress 120\nmain;[liblz4.so.1] 7\n",
    "postgres 7/7 [001] 5.5: 3 cycles:\n\t40a1 pglz_decompress+0x1 (/bin/postgres)\n\t1 main "
    "(/x)\n\n" * 2,
    '{"shared": {"frames": [{"name": "a", "file": "b", "line": 1}]}, "profiles": '
    '[{"unit": "none", "samples": [[0, 0]], "weights": [500]}]}',
    '<svg><title>all (9 samples, 100%)</title><rect x="0" y="5" fg:x="0" fg:w="9"/>'
    '<title>f (4 samples, 44%)</title><rect x="0" y="21" fg:x="1" fg:w="4"/></svg>',
]


def mutate(source, data, start, end):
    """In place and at the same length, mostly near the start, where the headers are."""
    for _ in range(source.choice([1, 1, 2, 6])):
        width = source.choice([1, 1, 2, 4])
        at = start + int((end - start - width) * source.random() ** source.choice([1, 4]))
        old = int.from_bytes(data[at : at + width], "little")
        new = source.choice(
            [
                source.choice(EDGES),
                old + source.randint(-4, 4),
                old ^ 1 << source.randrange(8 * width),
            ]
        )
        data[at : at + width] = (new % 256**width).to_bytes(width, "little")


def read_all(path):
    trace = replay.read(path)
    for index in range(len(trace)):
        trace.raw(index)
    return trace


@functools.cache
def oracle():
    char = "signed" if CHAR_IS_SIGNED else "unsigned"
    return Oracle(postgres_library(installation.find()), char, canary=b"")


def pglz(source, path):
    oracle().check_seed(source.getrandbits(60))


def wal(source, path):
    first = source.choice([0, source.randrange(len(WAL) // PAGE - 6)])
    data = bytearray(WAL[first * PAGE :][: 6 * PAGE])
    records = [record for page in range(6) for record in records_in_page(data, page)]
    heap_records = [record for record in records if data[record[0] + 17] in (9, 10)]
    if records and source.random() < 0.85:
        at, length = source.choice(source.choice([records, heap_records or records]))
        if source.random() < 0.2:  # Another operation reads the same bytes in another way.
            data[at + 16 : at + 18] = source.choice(
                [b"\x50\x09", b"\xd0\x09", b"\x20\x0a", b"\0\x0a"]
            )
        mutate(source, data, at + 24 if length > 30 else at + 4, at + length)
        repair_checksum(data, at, length)
    else:
        page = source.randrange(6) * PAGE
        mutate(source, data, page, page + source.choice([40, PAGE]))
    path.write_bytes(data[: source.choice([len(data), source.randrange(len(data))])])
    read_all(path)


@functools.cache
def heap_pages():
    trace = replay.read(ROOT / "traces" / "pgbench.trace", replay.Selection(kinds="page_image"))
    relations = trace.to_pandas().relation
    return [
        trace.page(i)
        for i, name in relations.items()
        if name.endswith("documents") or "toast" in name
    ]


def heap(source, path):
    pages = [page for page in heap_pages() if struct.unpack_from("<H", page, 16)[0] == PAGE]
    data = bytearray(b"".join(source.choices(pages, k=4)))
    start = source.randrange(4) * PAGE
    line = struct.unpack_from("<I", data, start + 24 + 4 * source.randrange(3))[0] & 0x1FFF
    start += source.choice([10, min(line, PAGE - 80)])
    mutate(source, data, start, start + 80)
    path.write_bytes(data)
    read_all(path)


def trace(source, path):
    original = ROOT / "tests" / "data" / "format-1.trace"
    if source.random() < 0.5:
        data = bytearray(original.read_bytes())
        start = source.choice([0, 900, len(data) - 6000])
        mutate(source, data, start, start + 6000)
        path.write_bytes(data)
    else:  # Nonsense under a sound checksum.
        sound = replay.read(original)
        units = Units.join([sound.units])
        field = source.choice(
            ["raw_size", "hole_offset", "hole_length", "weight", "method", "kind"]
        )
        value = source.randrange(4) if field in ("method", "kind") else source.choice(EDGES)
        units.rows[field][source.randrange(len(units))] = value % (
            2**16 if "hole" in field else 2**32
        )
        mutate(source, units.data.data, 0, len(units.data))
        trace_file.write(path, [units], sound.summary)
    read_all(path)


def edited(source, text, pieces):
    data = bytearray(text.encode())
    for _ in range(source.randint(1, 3)):
        at = source.randrange(len(data))
        common = [b"", b" ", b"0", b"-", b'"', b"9" * 30, b"\xff", data[at // 2 : at]]
        data[at : at + source.randrange(3)] = source.choice([*common, *pieces])
    return bytes(data)


def jsonb(source, path):
    text = edited(source, JSON, [b"[" * 5000, b"{", b"]", b"}", b", ", b"\\", b"\\u", b".", b"e9"])
    if binary.jsonb(text[: source.choice([len(text), source.randrange(len(text))])]) is None:
        raise ReplayError("refused")


def stacks(source, path):
    path.write_bytes(edited(source, source.choice(STACKS), [b"\n", b";", b"("]))
    result = replay.profile_file(path)
    text.mail(views.document_of(result))
    result.save(path.parent / "profile")


TARGETS = {target.__name__: target for target in (pglz, wal, heap, trace, jsonb, stacks)}


def main(name, first, count):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            print(seed, end="\r", file=sys.stderr)  # The last one printed is the one that failed.
            outcomes["tried"] += 1
            with contextlib.suppress(ReplayError):
                TARGETS[name](random.Random(seed), Path(folder, "16384"))
                outcomes["accepted"] += 1
    print(name, outcomes["tried"], outcomes["accepted"], replay.__file__)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
