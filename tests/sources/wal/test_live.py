"""Folders that a server changes while they are read."""

import struct
import subprocess
import time
from concurrent.futures import Executor, Future

import pytest

import replay
from replay.errors import InputError
from replay.jobs.scan.result import scan_result
from replay.postgres.cluster import temporary_cluster
from replay.sources.packing.source import Source
from replay.trace.reading import Reading, open_input
from tests.sources.wal_helpers import WAL, copied, figures, ours, written
from tests.support import PAGE, records_in_page, repair_checksum

FUTURE_NAME = "000000010000000100000000"


def scan_with_a_change(folder, change, executor=None):
    """The change comes after the files were sorted, and before they are read."""
    with open_input(folder, Reading(datums=False, executor=executor)) as opened:
        change()
        list(opened.batches())
    return scan_result(opened.summary)


def test_a_file_that_is_renamed_is_still_read(few, tmp_path):
    first, _, last = copied(few, tmp_path)
    partial = last.rename(f"{last}.partial")

    def rename():
        first.rename(tmp_path / FUTURE_NAME)
        partial.rename(last)

    assert figures(scan_with_a_change(tmp_path, rename)) == ours(few)


@pytest.mark.parametrize("which", [0, 1, 2])
@pytest.mark.parametrize("fate", ["removed", "written over"])
def test_a_file_that_is_recycled_is_left_out(segments, few, tmp_path, which, fate):
    files = copied(few, tmp_path)
    lost = files.pop(which)

    def recycle():
        recycled = lost.rename(tmp_path / FUTURE_NAME)
        recycled.write_bytes(segments[-1].read_bytes())
        if fate == "removed":
            recycled.unlink()

    scan = scan_with_a_change(tmp_path, recycle)
    assert figures(scan) == ours(files)
    assert len(scan["wal"]["gaps"]) == (1 if which == 1 else 0)
    assert f"recycled or removed during the run: {lost}" in scan["notes"][0]


@pytest.mark.parametrize(
    ("content", "said"), [(WAL[:99_999], "shrank"), (bytes(len(WAL)), "recycled")], ids=range(2)
)
def test_it_is_an_error_if_the_only_file_loses_its_wal(tmp_path, content, said):
    with pytest.raises(InputError, match=said):
        scan_with_a_change(written(tmp_path, WAL), lambda: written(tmp_path, content))


def test_a_page_that_grows_between_any_two_reads_is_no_damage(tmp_path, monkeypatch):
    """On a standby, old bytes follow the new ones. Here they look like a record that runs on."""
    page = next(page for page in range(20, 200) if len(list(records_in_page(WAL, page))) > 8)
    ends = [at for at, _ in records_in_page(WAL, page)]

    def receive_a_record():
        old_bytes = struct.pack("<I", 2 * PAGE)
        return written(
            tmp_path,
            (WAL[: ends.pop(0) if ends[1:] else ends[0]] + old_bytes).ljust(len(WAL), b"\0"),
        )

    def open_after_a_record(source, original=Source._open_file):
        receive_a_record()
        return original(source)

    segment = receive_a_record()
    before = ours(segment)[0]
    monkeypatch.setattr(Source, "_open_file", open_after_a_record)
    assert ours(segment)[0] > before


def test_an_old_record_at_the_start_of_a_recycled_page_is_the_end(few, tmp_path):
    data = bytearray(few[1].read_bytes())
    page = next(page for page in range(128) if list(records_in_page(data, page)))
    at, length = next(records_in_page(data, page))
    new = data[:at].ljust(len(data), b"\0")
    first_record = ours(few[1])[2]
    assert first_record.endswith(f"{at:05X}")
    struct.pack_into("<Q", data, at + 8, struct.unpack_from("<Q", data, at + 8)[0] - (4 << 20))
    repair_checksum(data, at, length)
    expected = ours([few[0], written(tmp_path, new, few[1].name)])
    new[at : at + length] = data[at : at + length]
    assert ours([few[0], written(tmp_path, new, few[1].name)]) == expected


def test_a_record_that_is_finished_between_two_walks_counts_once(segments, tmp_path):
    files = copied(segments, tmp_path)
    owed = [struct.unpack_from("<I", file.read_bytes(), 16)[0] for file in files]
    last = max(index for index, size in enumerate(owed) if 2 * PAGE < size < 1_000_000)
    whole = files[last].read_bytes()
    files[last].write_bytes(whole[:PAGE].ljust(len(whole), b"\0"))

    class FinishingTheRecord(Executor):
        def submit(self, function, task):
            if task.piece.source.path == files[last]:
                files[last].write_bytes(whole)
            done = Future()
            done.set_result(function(task))
            return done

    scan = scan_with_a_change(files[: last + 1], lambda: None, FinishingTheRecord())
    assert figures(scan) == ours(segments[: last + 1])


def test_a_file_that_is_gone_when_the_walk_before_it_needs_it_leaves_a_gap(few, tmp_path):
    first, second = copied(few[:2], tmp_path)
    content = second.read_bytes()

    class ThereOnlyForItsOwnWalk(Executor):
        def submit(self, function, task):
            if task.piece.source.path == second:
                second.write_bytes(content)
            done = Future()
            done.set_result(function(task))
            if task.piece.source.path == second:
                second.unlink()
            return done

    wal = scan_with_a_change(tmp_path, second.unlink, ThereOnlyForItsOwnWalk())["wal"]
    assert wal["records"] == ours(first)[0] + ours(few[1])[0] == ours(few[:2])[0] - 1
    assert "recycled during the run" in wal["gaps"][0]


def scans_under_load(postgres, seconds):
    """Scans of the pg_wal of a busy primary and of its standby, which both recycle fast."""
    settings = {"min_wal_size": "4MB", "max_wal_size": "8MB", "checkpoint_completion_target": 0}
    with (
        temporary_cluster(postgres, settings, segment_mib=1) as primary,
        temporary_cluster(postgres, settings, segment_mib=1) as standby,
    ):
        primary.pgbench("-i", "-q")
        standby.crash()
        subprocess.run(["rm", "-r", standby.data], check=True)
        backup = ["-D", standby.data, "-R", "-C", "-S", "standby", "-c", "fast", "--no-sync"]
        primary.run_as_owner("pg_basebackup", *backup)
        standby.start()
        load = [postgres.program("pgbench"), "-n", "-T", "3600"]
        with subprocess.Popen(load, env=primary.environment) as pgbench:
            try:
                deadline = time.monotonic() + seconds
                while time.monotonic() < deadline:
                    yield from (replay.scan(each.wal, datums=False) for each in (primary, standby))
            finally:
                pgbench.kill()


@pytest.mark.slow
def test_the_folders_of_a_busy_primary_and_standby(any_postgres):
    scans = [scan["wal"] for scan in scans_under_load(any_postgres, 4)]
    for of_one_server in (scans[::2], scans[1::2]):
        ends = [wal["last_lsn"] for wal in of_one_server]
        assert ends == sorted(ends)
        assert ends[0] < ends[-1]
