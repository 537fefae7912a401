import hashlib
import json
import struct

import pytest

import replay
from replay import pglz
from replay.errors import InputError
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.sources.wal_helpers import WAL, WAL_START, ours, waldump, written
from tests.support import PAGE, ROOT, SEGMENT, repair_checksum

OLD_WAL = json.loads((ROOT / "tests" / "data" / "old-wal.json").read_text())


@pytest.mark.parametrize("name", OLD_WAL)
def test_wal_from_before_15_gives_what_its_own_pg_waldump_gave(name):
    """The bit that means pglz in this WAL has meant something else since 15."""
    expected = dict(OLD_WAL[name])
    values = expected.pop("value_md5s", [])
    trace = replay.read(ROOT / "tests" / "data" / name)
    wal = replay.scan(trace)["wal"]
    assert {key: wal[key] for key in expected} == expected
    kinds = trace.to_pandas().kind
    pages = [trace.page(index) for index in kinds.index[kinds == "page_image"][:100]]
    assert {page[18:20] for page in pages} == {struct.pack("<H", PAGE | 4)}
    datums = map(trace.raw, kinds.index[kinds != "page_image"])
    assert {hashlib.md5(datum).hexdigest() for datum in datums} >= set(values)


def as_of_19(segment):
    """19 has another magic number, has dropped page flag 4, and has moved flag 8 to its place."""
    data = bytearray(segment)
    for at in range(0, len(data), PAGE):
        magic, flags = struct.unpack_from("<HH", data, at)
        if magic:
            struct.pack_into("<HH", data, at, 0xD121, flags & 3 | (flags & 8) >> 1)
    return data


def test_flag_8_is_no_longer_valid_in_19(tmp_path):
    data = as_of_19(WAL)
    assert ours(written(tmp_path, data)) == ours(SEGMENT)
    data[5 * PAGE + 2] |= 8
    with pytest.raises(InputError, match="a bad page header"):
        replay.scan(written(tmp_path, data))


@pytest.mark.slow
def test_an_overwritten_continuation_is_no_damage(postgres, tmp_path):
    with temporary_cluster(postgres, workloads.QUIET, segment_mib=1) as cluster:
        with workloads.written_wal(cluster) as wal:
            cluster.sql("checkpoint")
            cluster.sql("select pg_logical_emit_message(true, 'p', repeat('x', 2500000))")
            last = cluster.value("select pg_walfile_name(pg_current_wal_insert_lsn())")
            cluster.crash()
            (cluster.wal / last).unlink()
            cluster.start()
            cluster.sql("create table later ()")
        assert struct.unpack_from("<H", (cluster.wal / last).read_bytes(), 2)[0] & 8
        expected = waldump(postgres, wal.segments[0], wal.segments[-1])
        assert ours(wal.segments) == expected
        later = [written(tmp_path, as_of_19(file.read_bytes()), file.name) for file in wal.segments]
        assert ours(later) == expected
        assert replay.scan(later)["wal"]["major"] == 19


@pytest.mark.parametrize(
    ("magic", "named"), [(0xD093, r"9\.6"), (0xD1F0, "unknown version.*0xD1F0")]
)
def test_other_versions_are_refused_by_name(tmp_path, magic, named):
    with pytest.raises(InputError, match=named):
        replay.scan(written(tmp_path, struct.pack("<H", magic) + WAL[2:]))


def wal_with_one_image(page_size, hole_length, compressed):
    """A segment of PostgreSQL 18 whose only record is the image of a page of this size."""
    hole_offset = 40 if hole_length else 0
    page = bytearray(b"abcdefgh" * ((page_size - hole_length) // 8))
    struct.pack_into("<H", page, 18, page_size | 4)
    stream = pglz.compress(page) if compressed else page
    flags = (1 if hole_length else 0) | (4 if compressed else 0)
    body = struct.pack("<BBHHHB", 0, 0x10, 0, len(stream), hole_offset, flags)
    if compressed and hole_length:
        body += struct.pack("<H", hole_length)
    body += struct.pack("<4I", 1663, 5, 16384, 0) + stream
    record = bytearray(struct.pack("<IIQBB6x", 24 + len(body), 0, 8, 0xB0, 0) + body)
    repair_checksum(record, 0, len(record))
    data = WAL[:2] + struct.pack("<H", 2) + WAL[4:16] + bytes(8) + WAL[24:40]
    while record:
        room = PAGE - len(data) % PAGE
        data, record = data + record[:room], record[room:]
        if record:
            data += WAL[:2] + struct.pack("<HIQI4x", 1, 1, WAL_START + len(data), len(record))
    return data.ljust(len(WAL), b"\0")


@pytest.mark.parametrize("datums", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("kib", "hole"), [(16, 0), (16, 800), (16, 12000), (32, 32000), (4, 800)])
def test_other_sizes_of_data_page_are_refused_by_name(tmp_path, kib, hole, compressed, datums):
    usual = written(tmp_path, wal_with_one_image(PAGE, 800, compressed), "usual")
    assert replay.scan(usual, datums=datums)["wal"]["raw_image_bytes"] == PAGE - 800
    other = written(tmp_path, wal_with_one_image(kib << 10, hole, compressed))
    with pytest.raises(InputError, match=f"build with {kib} KiB data pages"):
        replay.scan(other, datums=datums)
