import gzip
import random
import re
import struct

import pytest

import replay
from replay.errors import InputError
from replay.model.selection import parse_lsn
from replay.model.units import format_lsn
from tests.sources.wal_helpers import WAL, WAL_START, figures, ours, written
from tests.support import PAGE, SEGMENT, flipped, records_in_page, repair_checksum


def test_a_gap_is_reported(segments):
    wal = replay.scan([segments[0], *segments[2:]])["wal"]
    assert len(wal["gaps"]) == 1
    assert segments[2].name in wal["gaps"][0]
    assert wal["records"] == ours(segments[0])[0] + ours(segments[2:])[0]


@pytest.mark.parametrize("size", [100_000, 16 * PAGE, 16 * PAGE + 10, 16 * PAGE + 30])
def test_a_cut_or_zeroed_file_ends_cleanly(tmp_path, size):
    cut = replay.scan(written(tmp_path, WAL[:size]))
    assert "cut short" in cut["wal"]["end"]
    last = parse_lsn(cut["wal"]["last_lsn"])
    assert size - 2 * PAGE < last - WAL_START < size
    assert ours(tmp_path) == ours(SEGMENT, replay.Selection(end_lsn=f"0/{last + 1:X}"))
    assert ours(written(tmp_path, WAL[:size].ljust(len(WAL), b"\0"))) == ours(tmp_path)


def test_damage_is_an_error_and_never_a_shorter_result(segments, tmp_path):
    expected, source, errors = ours(segments[:3]), random.Random(2), 0
    places = [source.randrange(100, 1 << 20) for _ in range(30)]
    places += [5 * PAGE + n for n in (0, 2, 9, 10, 16)] + [(1 << 20) - 9, 43, 48]
    for at in places:
        bad = written(tmp_path, flipped(segments[0].read_bytes(), at), segments[0].name)
        try:  # Padding, and the end of a record that began earlier, have no checksum.
            assert ours([bad, *segments[1:3]]) == expected
        except InputError as error:
            assert re.match(rf"{bad}: damaged at LSN 0/[0-9A-F]{{8}}", str(error))
            errors += 1
    assert errors > 30


@pytest.mark.parametrize("zeroed", [slice(9 * PAGE, 10 * PAGE), slice(70_000, 70_512)])
def test_a_hole_is_damage(tmp_path, zeroed):
    data = bytearray(WAL)
    data[zeroed] = bytes(zeroed.stop - zeroed.start)
    with pytest.raises(InputError, match=r"trace\.wal: damaged"):
        replay.scan(written(tmp_path, data))


@pytest.mark.parametrize("which", [0, 1, 2])
@pytest.mark.parametrize("at", [4, 5, 7, 10, 11, 12])
def test_a_wrong_timeline_or_address_in_a_first_page_is_damage(segments, tmp_path, which, at):
    files = segments[:3]
    files[which] = written(tmp_path, flipped(files[which].read_bytes(), at), files[which].name)
    with pytest.raises(InputError, match=f"{files[which]}: damaged"):
        replay.scan(files)


def test_a_cut_segment_before_others_is_damage(segments, tmp_path):
    start = segments[0].read_bytes()[:300_001]
    with pytest.raises(InputError, match="cut short, with valid WAL after it"):
        replay.scan([written(tmp_path, start), segments[1]])
    with pytest.raises(InputError, match="cut short, with valid WAL after it"):
        replay.scan(written(tmp_path, start + segments[1].read_bytes()))


def test_a_bad_last_record_is_the_end(tmp_path):
    page = next(page for page in range(20, 200) if list(records_in_page(WAL, page)))
    *_, (at, length) = records_in_page(WAL, page)
    data = flipped(WAL[: at + length], at + length - 1).ljust(len(WAL), b"\0")
    end = replay.scan(written(tmp_path, data))["wal"]["end"]
    assert end.startswith(f"a record with a wrong checksum, at LSN 0/{WAL_START + at:08X}")


def test_a_sound_checksum_over_nonsense_is_an_error(tmp_path):
    data = bytearray(WAL)
    at, length = next(records_in_page(WAL, 0))
    data[at + 24] = 200
    repair_checksum(data, at, length)
    with pytest.raises(InputError, match="parts do not add up"):
        replay.scan(written(tmp_path, data))


def test_two_clusters_are_refused(segments):
    with pytest.raises(InputError, match="hold WAL of different"):
        replay.scan([SEGMENT, segments[0]])


def started_late(segment, pages, *, keeps_header):
    """As Neon writes its first segment, with or without the segment's own header."""
    data = segment.read_bytes()
    header = data[:2] + struct.pack("<H", 2) + data[4:16] + bytes(8) + data[24:40]
    return (header if keeps_header else b"").ljust(pages * PAGE, b"\0") + data[pages * PAGE :]


@pytest.mark.parametrize("keeps_header", [False, True])
@pytest.mark.parametrize("form", ["plain", "packed", "alone", "joined"])
def test_zeros_before_the_earliest_page_are_a_late_start(few, tmp_path, form, keeps_header):
    data, name, later = started_late(few[0], 20, keeps_header=keeps_header), few[0].name, few[1:]
    start = struct.unpack_from("<Q", few[0].read_bytes(), 8)[0]
    since = replay.Selection(start_lsn=start + 20 * PAGE)
    expected = ours(few[:1] if form == "alone" else few, since)
    if form == "packed":
        data, name = gzip.compress(data, 1), f"{name}.gz"
    if form == "joined":
        data, name = data + b"".join(segment.read_bytes() for segment in later), "all"
    given = [written(tmp_path, data, name), *(later if form in ("plain", "packed") else [])]
    scan = replay.scan(given, datums=False)
    assert figures(scan) == expected
    assert scan["wal"]["segment_size"] == 1 << 20
    (gap,) = scan["wal"]["gaps"]
    assert gap.startswith(f"{format_lsn(start)} to {format_lsn(start + 20 * PAGE)}")


@pytest.mark.parametrize("keeps_header", [False, True])
def test_zeros_at_the_start_of_a_later_file_are_damage(few, tmp_path, keeps_header):
    late = written(tmp_path, started_late(few[1], 20, keeps_header=keeps_header), few[1].name)
    with pytest.raises(InputError, match=f"{late}: damaged"):
        replay.scan([few[0], late])
