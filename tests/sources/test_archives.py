import bz2
import gzip
import lzma
import os
import subprocess
import tarfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import replay
from replay.errors import InputError
from tests.support import SEGMENT, cli, cli_json, flipped, totals


def piped(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


PACKERS = {
    "gz": lambda data: gzip.compress(data, 1),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "lz4": piped("lz4", "-c"),
    "zst": piped("zstd", "-c"),
}


@pytest.fixture(scope="module")
def expected(segments):
    return totals(replay.scan(segments))


@pytest.mark.parametrize("suffix", PACKERS)
def test_an_archive_gives_the_totals_of_the_plain_files(segments, expected, tmp_path, suffix):
    names = ["{}.{}", "{}", "{}-" + "ab" * 20 + ".{}", "{}.partial.{}", "{}.{}.partial", "old {}"]
    for number, segment in enumerate(segments):
        name = names[number % len(names)].format(segment.name, suffix)
        path = (
            tmp_path
            / "15-1"
            / segment.name[: 22 + number % 2]
            / (name.lower() if number % 2 else name)
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(PACKERS[suffix](segment.read_bytes()))
    (tmp_path / f"{segments[0].name}.00000028.backup").write_text("START WAL LOCATION: 0/1")
    (tmp_path / f"{segments[1].name}.done").touch()
    (tmp_path / "archive.info").write_text("[backrest]")
    (tmp_path / "00000009.history.gz").write_bytes(gzip.compress(b"1\t0/1\treason\n"))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "lost+found" / "#12").write_text("other")
    os.mkfifo(tmp_path / "pipe")
    result = replay.scan(tmp_path)
    assert totals(result) == expected
    assert result["notes"] == []


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_tar_files(segments, expected, tmp_path, mode):
    packed = tmp_path / f"{segments[0].name}.gz"
    packed.write_bytes(gzip.compress(segments[0].read_bytes(), 1))
    with tarfile.open(tmp_path / "backup", mode) as archive:
        for file in (*segments[:0:-1], packed):
            archive.add(file, f"../pg_wal/{file.name}")
    assert totals(replay.scan(tmp_path / "backup")) == expected


def test_joined_and_then_compressed(segments, expected, tmp_path):
    (tmp_path / "all").write_bytes(PACKERS["zst"](b"".join(s.read_bytes() for s in segments)))
    assert totals(replay.scan(tmp_path / "all")) == expected


def test_an_unfinished_gzip_gives_all_that_was_flushed(segments, tmp_path):
    start, packer = segments[0].read_bytes()[:333_333], zlib.compressobj(wbits=31)
    (tmp_path / "plain").write_bytes(start)
    partial = tmp_path / f"{segments[0].name}.gz.partial"
    partial.write_bytes(packer.compress(start) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert totals(replay.scan(partial)) == totals(replay.scan(tmp_path / "plain"))


@pytest.mark.parametrize("suffix", PACKERS)
def test_broken_packing_in_mid_archive_is_an_error(segments, tmp_path, suffix):
    packed, path = PACKERS[suffix](segments[1].read_bytes()), tmp_path / segments[1].name
    for broken in (flipped(packed, len(packed) // 2), packed[: len(packed) // 2], packed[:20]):
        path.write_bytes(broken)
        with pytest.raises(InputError, match=str(path)):
            replay.scan([segments[0], path, segments[2]])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"Salted__" + bytes(range(256)), "is encrypted"),
        (b"\x85\x01\x0c\x03" + bytes(range(256)), "is encrypted"),
        (b"plain words\n" * 100, "unknown content"),
        (gzip.compress(b"plain words\n" * 100), "unknown content"),
        (b"", "empty"),
        (bytes(1 << 20), "zeroed"),
    ],
    ids=range(6),
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, said):
    path = tmp_path / "000000010000000000000001"
    path.write_bytes(content)
    for given in (path, tmp_path):
        message = cli("scan", given, status=2).stderr
        assert said in message
        assert str(path) in message


def test_any_executor_gives_the_same_totals(segments, expected):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert totals(replay.scan(segments, executor=pool)) == expected


def test_dask_gives_the_same_totals(segments, expected):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as dask:
        for given, local in (
            (segments[0].parent, expected),
            (SEGMENT, totals(replay.scan(SEGMENT))),
        ):
            assert totals(cli_json("scan", given, "--scheduler", dask.scheduler_address)) == local
        assert dask.scheduler.n_tasks >= len(segments)
