import hashlib
import random
import re
import shutil
import struct
import subprocess
from collections import Counter

import pytest

import replay
from replay.errors import InputError
from replay.model.selection import parse_lsn
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.trace.reading import Reading, open_input
from tests.support import PAGE, SEGMENT, flipped, records_in_page, repair_checksum, totals

WAL = SEGMENT.read_bytes()
WAL_START = struct.unpack_from("<Q", WAL, 8)[0]


def waldump(postgres, *files_and_options):
    """Its exit status is ignored: it fails wherever WAL ends."""
    command = [postgres.program("pg_waldump"), "--bkp-details", *files_and_options]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    records = re.findall(r"len \(rec/tot\): +\d+/ *(\d+), tx: +\d+, lsn: (\S+),", printed)
    images = Counter()
    for hole, rest in re.findall(r"\(FPW.*?hole: offset: \d+, length: (\d+)(.*)", printed):
        saved, method = re.search(r"(?:saved: (\d+))?(?:, method: (\w+))?$", rest).groups()
        method = method or ("pglz" if saved else "none")
        images[method, "images"] += 1
        images[method, "raw_bytes"] += PAGE - int(hole)
        images[method, "stored_bytes"] += PAGE - int(hole) - int(saved or 0)
    return (
        len(records),
        sum(int(size) for size, _ in records),
        records[0][1],
        records[-1][1],
        images,
    )


def ours(source, *arguments):
    wal = replay.scan(source, *arguments)["wal"]
    images = Counter({(m, k): n for m, row in wal["by_method"].items() for k, n in row.items()})
    return wal["records"], wal["record_bytes"], wal["first_lsn"], wal["last_lsn"], +images


def written(tmp_path, data, name="trace.wal"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


def test_every_start_and_end_agrees_with_pg_waldump(postgres, segments):
    assert len(segments) > 5
    for at, segment in enumerate(segments):
        assert ours(segments[at:]) == waldump(postgres, segment, segments[-1])
        assert ours(segments[: at + 1]) == waldump(postgres, segments[0], segment)


def test_pages_are_restored_as_the_server_holds_them(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.sql("create table t as select n, md5(n::text) from generate_series(1, 30) n")
        path = cluster.value("select pg_relation_filepath('t')")
        for method in cluster.choices("wal_compression"):
            cluster.restart(wal_compression=method)
            cluster.sql("select count(*) from t; checkpoint")  # Sets the hint bits first.
            with workloads.written_wal(cluster) as wal:
                cluster.sql("insert into t values (0, 'x'); checkpoint")
            trace = replay.read(wal.segments, replay.Selection(relations=path.rpartition("/")[2]))
            on_disk = (cluster.data / path).read_bytes()
            # Past the page's LSN and checksum, which are set after the image is taken.
            assert trace.page(len(trace) - 1)[10:] == on_disk[10:]
            assert trace.to_pandas().method.iloc[-1] == {"on": "pglz", "off": "none"}.get(
                method, method
            )


def test_an_lsn_range_agrees_with_pg_waldump(postgres, segments):
    lsns = replay.read(segments).to_pandas().lsn
    start, end = (f"0/{lsns[n]:X}" for n in (40, 900))
    expected = waldump(postgres, "-p", segments[0].parent, "-s", start, "-e", end)
    assert ours(segments, replay.Selection(start_lsn=start, end_lsn=end)) == expected


def test_names_order_and_joining_do_not_matter(segments, tmp_path):
    expected = totals(replay.scan(segments[0].parent))
    contents = [segment.read_bytes() for segment in segments]
    renamed = [written(tmp_path, data, hashlib.md5(data).hexdigest()) for data in contents]
    history = b"1\t0/3F60BF8\tno recovery target specified\n"
    for source in (
        segments[::-1],
        [written(tmp_path, contents[0], f"{segments[0].name}.backup"), *segments[1:]],
        renamed,
        [*segments, *segments, *renamed],
        written(tmp_path, b"".join(contents), "joined"),
        written(tmp_path, b"".join(contents[3:-1] + contents[:3] + contents[-1:]), "shuffled"),
        written(
            tmp_path, b"".join([*contents[:2], history, *contents[2:], bytes(1 << 20)]), "junk"
        ),
    ):
        assert totals(replay.scan(source)) == expected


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


def test_a_fragment_needs_no_segment_header(tmp_path):
    fragment = written(tmp_path, WAL[40 * PAGE :])
    assert ours(fragment) == ours(
        SEGMENT, replay.Selection(start_lsn=f"0/{WAL_START + 40 * PAGE:X}")
    )


def test_damage_is_an_error_and_never_a_shorter_result(segments, tmp_path):
    expected, source, errors = totals(replay.scan(segments[:3]))[0], random.Random(2), 0
    places = [source.randrange(100, 1 << 20) for _ in range(30)]
    places += [5 * PAGE + n for n in (0, 2, 9, 10, 16)] + [(1 << 20) - 9, 43, 48]
    for at in places:
        bad = written(tmp_path, flipped(segments[0].read_bytes(), at), segments[0].name)
        try:  # Padding, and the end of a record that began earlier, have no checksum.
            assert totals(replay.scan([bad, *segments[1:3]]))[0] == expected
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


@pytest.mark.parametrize(
    ("magic", "named"), [(0xD093, r"9\.6"), (0xD1F0, "unknown version.*0xD1F0")]
)
def test_other_versions_are_refused_by_name(tmp_path, magic, named):
    with pytest.raises(InputError, match=named):
        replay.scan(written(tmp_path, struct.pack("<H", magic) + WAL[2:]))


def test_two_clusters_are_refused(segments):
    with pytest.raises(InputError, match="hold WAL of different"):
        replay.scan([SEGMENT, segments[0]])


@pytest.mark.parametrize(
    ("change", "said"),
    [(lambda old: old[:99_999], "shrank"), (lambda old: bytes(len(old)), "recycled")],
)
def test_a_file_that_changes_while_it_is_read_is_an_error(tmp_path, change, said):
    with open_input(written(tmp_path, WAL), Reading()) as stream:
        written(tmp_path, change(WAL))
        with pytest.raises(InputError, match=said):
            list(stream.batches())


def test_recycled_files_are_not_counted(postgres, tmp_path):
    with temporary_cluster(postgres, {"min_wal_size": "32MB"}, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        cluster.sql("checkpoint")
        cluster.pgbench("-n", "-t", 30)
        cluster.stop()
        files = sorted(cluster.wal.glob("?" * 24))
        assert "recycled" in " ".join(replay.scan(cluster.wal)["notes"])
        expected = waldump(postgres, files[0], files[-1])
        assert ours(cluster.wal) == expected
        assert ours(written(tmp_path, b"".join(file.read_bytes() for file in files))) == expected


def test_a_large_segment_is_split_without_loss(postgres):
    with temporary_cluster(postgres, workloads.QUIET, segment_mib=64) as cluster:
        with workloads.written_wal(cluster) as wal:
            cluster.pgbench("-i", "-q", "-s", 2)
            cluster.sql("select pg_switch_wal(); create table later ()")
        assert ours(wal.segments) == waldump(postgres, wal.segments[0], wal.segments[-1])


def test_an_overwritten_continuation_is_no_damage(postgres):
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
        assert ours(wal.segments) == waldump(postgres, wal.segments[0], wal.segments[-1])


def test_a_segment_that_a_promotion_recycled_in_place_is_left_out(segments, tmp_path):
    """Its address fits its new name, but its WAL is the parent's, from past the fork."""
    for segment in segments[:2]:
        shutil.copy(segment, tmp_path / f"00000002{segment.name[8:]}")
    assert ours(tmp_path) == ours(segments[0])
    assert "recycled from an older timeline" in replay.scan(tmp_path)["notes"][0]


def test_timelines_count_once(postgres, tmp_path):
    with temporary_cluster(postgres, workloads.QUIET, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        with workloads.written_wal(cluster) as parent:
            cluster.pgbench("-n", "-t", 150)
            cluster.stop()
            subprocess.run(["cp", "-a", cluster.data, cluster.folder / "fork"], check=True)
            cluster.start()
            cluster.pgbench("-n", "-t", 600)
        for segment in parent.segments:
            shutil.copy(segment, tmp_path)
        cluster.crash()
        shutil.rmtree(cluster.data)
        (cluster.folder / "fork").rename(cluster.data)
        (cluster.data / "recovery.signal").touch()
        (cluster.data / "recovery.signal").chmod(0o666)
        cluster.settings |= {"restore_command": "false", "hot_standby": "off"}
        cluster.start()
        while subprocess.run(
            [postgres.program("pg_isready"), "-q"], env=cluster.environment
        ).returncode:
            pass
        cluster.pgbench("-n", "-t", 50)
        cluster.stop()
        for file in cluster.wal.glob("00000002*"):
            shutil.copy(file, tmp_path)
    history = tmp_path / "00000002.history"
    fork = history.read_text().split()[1]
    before = waldump(postgres, "-p", tmp_path, "-t", "1", "-s", ours(tmp_path)[2], "-e", fork)
    after = waldump(postgres, "-p", tmp_path, "-t", "2", "-s", fork)
    expected = (
        before[0] + after[0],
        before[1] + after[1],
        before[2],
        after[3],
        before[4] + after[4],
    )
    assert ours(tmp_path) == expected
    history.unlink()
    for file in sorted(tmp_path.iterdir()):
        file.rename(tmp_path / f"x{hashlib.md5(file.read_bytes()).hexdigest()}")
    assert ours(tmp_path) == expected
