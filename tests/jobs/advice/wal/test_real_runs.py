"""Predictions from the WAL of one setting, against real servers under each."""

import shutil

import pytest

import replay
from replay.jobs.advice.wal import archive
from replay.postgres import installation
from tests.jobs.advice.wal.runs import advised, packed, real_runs
from tests.support import cli, cli_json

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("written_with", "budget"), [("pglz", 64 << 20), ("off", 64 << 20), ("zstd", 8 << 20)]
)
def test_wal_and_archive_match_real_servers(runs, written_with, budget):
    folder = runs[written_with].folder
    wal, _ = advised(folder, budget=budget)
    assert (wal.current, wal.mixed, wal.checkpoints, wal.cycles) == (written_with, False, 3, 2)
    assert 0 < wal.seconds < 600
    for row in wal.settings:
        real = runs[row.setting]
        stored = replay.scan(real.folder, datums=False)["wal"]["stored_image_bytes"]
        low, high = row.image_bytes_interval
        assert row.image_bytes == pytest.approx(stored, rel=0.02, abs=high - low)
        assert row.setting != written_with or row.image_bytes == stored
        assert row.wal_bytes == pytest.approx(real.wal_bytes, rel=0.02, abs=high - low)
        assert row.wal_bytes_per_day == pytest.approx(row.wal_bytes / wal.seconds * 86400, rel=0.05)
        assert wal.archive_bytes[row.setting] == pytest.approx(real.archive_bytes, rel=0.02)


def test_windows_add_up_to_the_archive(runs, monkeypatch):
    """So many cover all of this WAL, which leaves only the bias of cutting it into windows."""
    monkeypatch.setattr(archive, "BYTES_FOR_A_WINDOW", 0)
    monkeypatch.setattr(archive, "WINDOW_COUNTS", (256,))
    monkeypatch.setattr(archive, "TOLERABLE_DOUBT", 1)
    wal, _ = advised(runs["off"].folder)
    assert wal.archive_bytes_interval
    for setting, real in runs.items():
        assert wal.archive_bytes[setting] == pytest.approx(real.archive_bytes, rel=0.03)


def digests(cluster, scale):
    """Pages whose hexadecimal text an archive compresses better than lz4 does."""
    cluster.sql(
        "create table t as select n, md5(n::text), n * 37 % 100 m from generate_series(1, 40000) n"
    )
    yield
    cluster.sql("checkpoint")
    cluster.sql("update t set n = -n where n % 100 = 0")
    cluster.sql("checkpoint")


def test_following_the_advice_never_grows_a_compressed_archive(tmp_path):
    runs = real_runs(installation.find(), tmp_path, digests)
    folder = tmp_path / "archive"
    folder.mkdir()
    for segment in runs["off"].folder.iterdir():
        (folder / f"{segment.name}.zst").write_bytes(packed("zstd", segment))
    real = {setting: run.archive_bytes["zstd"] for setting, run in runs.items()}
    assert real["lz4"] > 1.03 * real["off"]  # The harm that is to be avoided.
    assert runs["lz4"].wal_bytes < 0.8 * runs["off"].wal_bytes
    wal, advice = advised(folder)
    assert (wal.packing, advice.decided) == ("zstd", True)
    assert wal.archive_bytes["lz4"]["zstd"] == pytest.approx(real["lz4"], rel=0.02)
    assert real[advice.change_to or "off"] <= 1.01 * real["off"]
    replay.read(folder, datums=False).save(tmp_path / "trace")
    wal, advice = advised(tmp_path / "trace")
    assert (wal.archive_bytes, advice.decided) == (None, False)
    assert "Give the WAL files" in advice.reason


def test_a_goal_picks_what_is_really_best_for_it(runs):
    smallest = min(runs, key=lambda setting: runs[setting].wal_bytes)
    advice = cli_json("advise", runs["pglz"].folder, "--no-datums", "--goal", "wal")
    assert advice["recommendations"][0]["change_to"] == smallest
    assert set(advice["wal"]["archive_bytes"]["lz4"]) == {"zstd", "lz4", "gzip"}
    assert "studies" not in advice["wal"]


def test_a_part_of_a_cycle_decides_nothing(runs, tmp_path):
    *_, late, _ = sorted(runs["pglz"].folder.iterdir())
    printed = " ".join(cli("advise", shutil.copy(late, tmp_path), "--no-datums").stdout.split())
    assert "no whole cycle" in printed
    assert "ALTER SYSTEM SET wal_compression" not in printed
