import bz2
import gzip
import itertools
import lzma
import os
import subprocess
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import brotli
import cramjam
import lz4.frame
import pytest

import replay
from replay.errors import InputError
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.sources.wal_helpers import ours, waldump
from tests.support import SEGMENT, cli_json, flipped, totals


def piped(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


def flushed_lz4(data):
    """Linked blocks of uneven sizes, as `pg_receivewal -Z lz4 --synchronous` writes them."""
    packer = lz4.frame.LZ4FrameCompressor(block_linked=True, auto_flush=True)
    cuts = [0, 500_000, 500_100, 1_030_000, 1_030_100, len(data)]
    blocks = (data[start:end] for start, end in itertools.pairwise(cuts))
    return packer.begin() + b"".join(map(packer.compress, blocks)) + packer.flush()


def in_two_frames(pack):
    return lambda data: pack(data[:300_000]) + pack(data[300_000:])


# The codec, a suffix and a way to pack.
PACKERS = {
    "gzip": ("gzip", "gz", in_two_frames(lambda data: gzip.compress(data, 1))),
    "bzip2": ("bzip2", "bz2", lambda data: bz2.compress(data, 1)),
    "xz": ("xz", "xz", lambda data: lzma.compress(data, preset=0)),
    "lzma": ("lzma", "lzma", lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0)),
    "lz4": ("lz4", "lz4", in_two_frames(piped("lz4", "-c"))),
    "old lz4": ("lz4", "lz4", piped("lz4", "-c", "-l")),
    "flushed lz4": ("lz4", "lz4", flushed_lz4),
    "zstd": ("zstd", "zst", in_two_frames(piped("zstd", "-c"))),
    "long zstd": ("zstd", "zst", piped("zstd", "-c", "--long=31")),
    "snappy": ("snappy", "snappy", lambda data: bytes(cramjam.snappy.compress(data))),
    "brotli": ("brotli", "br", lambda data: brotli.compress(data, quality=1)),
}
SLOW_CODECS = ("bzip2", "xz", "lzma", "long zstd")
PACKINGS = [
    pytest.param(*packer, id=name, marks=[pytest.mark.slow] if name in SLOW_CODECS else [])
    for name, packer in PACKERS.items()
]


@pytest.fixture(scope="module")
def expected(segments):
    return totals(replay.scan(segments, datums=False))


@pytest.mark.parametrize(("codec", "suffix", "pack"), PACKINGS)
def test_an_archive_gives_the_totals_of_the_plain_files(
    segments, expected, tmp_path, codec, suffix, pack
):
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
        path.write_bytes(pack(segment.read_bytes()))
    (tmp_path / f"{segments[0].name}.00000028.backup").write_text("START WAL LOCATION: 0/1")
    (tmp_path / f"{segments[1].name}.done").touch()
    (tmp_path / "archive.info").write_text("[backrest]")
    (tmp_path / "00000009.history.gz").write_bytes(gzip.compress(b"1\t0/1\treason\n"))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "lost+found").mkdir()
    (tmp_path / "lost+found" / "#12").write_text("other")
    os.mkfifo(tmp_path / "pipe")
    trace = replay.read(tmp_path, datums=False)
    assert totals(replay.scan(trace)) == expected
    assert trace.summary.notes == []
    assert trace.summary.wal.packing == {codec: len(segments) << 20}


@pytest.mark.slow
def test_what_pg_receivewal_packs_with_lz4_as_it_flushes(postgres, tmp_path):
    with temporary_cluster(postgres, workloads.QUIET, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        cluster.sql("checkpoint")
        command = [postgres.program("pg_receivewal"), "-D", tmp_path, "-Z", "lz4", "--synchronous"]
        with subprocess.Popen(command, env=cluster.environment) as receiver:
            try:
                while not any(tmp_path.iterdir()):
                    assert receiver.poll() is None
                    time.sleep(0.01)
                cluster.pgbench("-n", "-t", 400)
                end = cluster.value("select pg_current_wal_flush_lsn()::text")
                while not cluster.value("select flush_lsn >= %s from pg_stat_replication", end):
                    time.sleep(0.01)
            finally:
                receiver.kill()
        first, *_, last = sorted(tmp_path.iterdir())
        assert last.name.endswith(".lz4.partial")
        expected = waldump(
            postgres, cluster.wal / first.name[:24], cluster.wal / last.name[:24], "-e", end
        )
    assert ours(tmp_path, replay.Selection(end_lsn=end)) == expected


def test_joined_and_then_compressed(segments, expected, tmp_path):
    (tmp_path / "all").write_bytes(piped("zstd", "-c")(b"".join(s.read_bytes() for s in segments)))
    assert totals(replay.scan(tmp_path / "all", datums=False)) == expected


def test_an_unfinished_gzip_gives_all_that_was_flushed(segments, tmp_path):
    start, packer = segments[0].read_bytes()[:333_333], zlib.compressobj(wbits=31)
    (tmp_path / "plain").write_bytes(start)
    partial = tmp_path / f"{segments[0].name}.gz.partial"
    partial.write_bytes(packer.compress(start) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert totals(replay.scan(partial)) == totals(replay.scan(tmp_path / "plain"))


@pytest.mark.parametrize(("codec", "suffix", "pack"), PACKINGS)
def test_broken_packing_in_mid_archive_is_an_error(segments, tmp_path, codec, suffix, pack):
    packed, path = pack(segments[1].read_bytes()), tmp_path / segments[1].name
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
        with pytest.raises(InputError, match=said) as refusal:
            replay.scan(given)
        assert str(path) in str(refusal.value)


@pytest.mark.slow
def test_any_executor_gives_the_same_totals(segments):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert totals(replay.scan(segments, executor=pool)) == totals(replay.scan(segments))


@pytest.mark.slow
def test_dask_gives_the_same_totals(segments):
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as dask:
        for given, local in (
            (segments[0].parent, totals(replay.scan(segments))),
            (SEGMENT, totals(replay.scan(SEGMENT))),
        ):
            assert totals(cli_json("scan", given, "--scheduler", dask.scheduler_address)) == local
        assert dask.scheduler.n_tasks >= len(segments)
