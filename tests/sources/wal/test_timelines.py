import gzip
import hashlib
import shutil
import subprocess
import time
from collections import Counter

import pytest

import replay
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.sources.wal_helpers import copied, ours, waldump, written


def test_a_segment_that_a_promotion_recycled_in_place_is_left_out(segments, tmp_path):
    """Its address fits its new name, but its WAL is the parent's, from past the fork."""
    for segment in segments[:2]:
        shutil.copy(segment, tmp_path / f"00000002{segment.name[8:]}")
    assert ours(tmp_path) == ours(segments[0])
    assert "recycled from an older timeline" in replay.scan(tmp_path)["notes"][0]


def fork(cluster, archive, *, parent_runs_on):
    """Go on from here on a new timeline. What the parent writes meanwhile is archived too."""
    cluster.stop()
    subprocess.run(["cp", "-a", cluster.data, cluster.folder / "fork"], check=True)
    cluster.start()
    cluster.pgbench("-n", "-t", parent_runs_on)
    cluster.stop()
    newest = max(file.name[:8] for file in cluster.wal.glob("?" * 24))
    copied(cluster.wal.glob(f"{newest}*"), archive)
    shutil.rmtree(cluster.data)
    (cluster.folder / "fork").rename(cluster.data)
    (cluster.data / "recovery.signal").touch()
    (cluster.data / "recovery.signal").chmod(0o666)
    cluster.settings |= {"restore_command": "false", "hot_standby": "on"}
    cluster.start()
    while cluster.value("select pg_is_in_recovery()"):
        time.sleep(0.01)


@pytest.fixture(scope="module")
def forked(any_postgres, tmp_path_factory):
    """Three timelines, and what pg_waldump finds along the history of the last."""
    archive = tmp_path_factory.mktemp("timelines")
    settings = workloads.QUIET | {"wal_recycle": "off", "wal_keep_size": "1GB"}
    with temporary_cluster(any_postgres, settings, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        first = cluster.value("select pg_walfile_name(pg_current_wal_insert_lsn())")
        for _ in range(2):
            cluster.pgbench("-n", "-t", 300)
            fork(cluster, archive, parent_runs_on=300)
        cluster.pgbench("-n", "-t", 200)
        cluster.stop()
        copied(cluster.wal.glob("00000003*"), archive)
    for file in archive.glob("00000001*"):
        if file.name < first:
            file.unlink()
    lines = (archive / "00000003.history").read_text().splitlines()
    edges = [ours(archive / first)[2], *(line.split()[1] for line in lines if line)]
    ends = [["-e", edge] for edge in edges[1:]] + [[]]
    parts = [
        waldump(any_postgres, "-p", archive, "-t", str(timeline), "-s", start, *end)
        for timeline, start, end in zip((1, 2, 3), edges, ends, strict=True)
    ]
    records, sizes, firsts, lasts, images = zip(*parts, strict=True)
    return archive, (sum(records), sum(sizes), firsts[0], lasts[-1], sum(images, Counter()))


@pytest.mark.slow
def test_timelines_count_once(forked, tmp_path):
    archive, expected = forked
    assert ours(archive) == expected
    assert "cut short" not in " ".join(replay.scan(archive, datums=False)["notes"])
    for file in archive.glob("?" * 24):
        written(tmp_path, file.read_bytes(), f"x{hashlib.md5(file.read_bytes()).hexdigest()}")
    assert ours(tmp_path) == expected


@pytest.mark.slow
def test_a_history_file_may_be_cut_anywhere(forked, tmp_path):
    archive, expected = forked
    copied(archive.iterdir(), tmp_path)
    whole = (archive / "00000003.history").read_bytes()
    cuts = [whole[:length] for length in range(len(whole))]
    for content in [*cuts, bytes(len(whole)), gzip.compress(b""), gzip.compress(whole)[:30]]:
        written(tmp_path, content, "00000003.history")
        assert ours(tmp_path) == expected, content
