"""WAL that is written again, against the original and against pg_waldump."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest

import replay
from replay.jobs.advice.wal import archive
from replay.jobs.advice.wal.rewrite import Rewriter, archived
from replay.model.selection import ALL_LSNS
from replay.sources.wal.records import records_in
from replay.system.progress import silent
from replay.trace.reading import open_input
from tests.jobs.advice.wal.runs import advised, packed
from tests.support import SEGMENT


def rewritten(source, codec):
    with open_input(source, replay.Reading()) as opened:
        plan = opened.wal_plan
        rewriter = Rewriter(plan, codec, plan.pieces[0].lsn)
        return b"".join(map(rewriter.pages, records_in(plan, ALL_LSNS)))


def test_other_settings_and_back_give_the_original_bytes(tmp_path):
    source = SEGMENT
    for codec in ("none", "zstd", "lz4", "pglz"):
        (tmp_path / codec).write_bytes(rewritten(source, codec))
        source = tmp_path / codec
    ours = np.frombuffer(source.read_bytes(), np.uint8)
    differing = np.flatnonzero(ours != np.fromfile(SEGMENT, np.uint8, len(ours)))
    assert len(ours) > 0.99 * SEGMENT.stat().st_size
    assert set(differing % 8192) <= {2}  # A page's hint to archivers, which we do not set.


@pytest.mark.slow
def test_pg_waldump_reads_rewritten_wal(runs, postgres, tmp_path):
    segments = sorted(runs["off"].folder.iterdir())
    pages = rewritten(segments[:-1], "zstd")
    (tmp_path / segments[0].name).write_bytes(pages[: 1 << 20])
    command = [postgres.program("pg_waldump"), "-b", "-n", "1000", tmp_path / segments[0].name]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "method: zstd" in dumped


def test_ranges_share_out_the_records():
    with open_input(SEGMENT, replay.Reading()) as opened:
        plan = opened.wal_plan
        edges = [0, *plan.lsns_at([0.1, 0.1001, 0.55], ALL_LSNS), ALL_LSNS[1]]
        parts = [r.data for lsns in itertools.pairwise(edges) for r in records_in(plan, lsns)]
        assert b"".join(parts) == b"".join(r.data for r in records_in(plan, ALL_LSNS))


def test_the_archive_of_the_setting_in_use_is_what_the_tools_make():
    with open_input(SEGMENT, replay.Reading()) as opened:
        plan = opened.wal_plan
        sizes = archived(plan, "pglz", plan.pieces[0].lsn, [], records_in(plan, ALL_LSNS))
    real = {codec: len(packed(codec, SEGMENT)) for codec in ("zstd", "lz4", "gzip")}
    assert dict(sizes) == pytest.approx(real, rel=0.01)


def test_files_that_change_give_no_archive(tmp_path):
    copy = tmp_path / "wal"
    shutil.copy(SEGMENT, copy)
    with open_input(copy, replay.Reading(datums=False)) as opened:
        list(opened.batches())
        copy.write_bytes(SEGMENT.read_bytes()[: 1 << 16].ljust(SEGMENT.stat().st_size, b"\0"))
        with pytest.raises(archive.WithheldError, match="changed"):
            archive.predict(opened.wal_plan, opened.summary, {"off": "none"}, silent)


def test_a_sample_that_is_too_small_gives_no_archive(monkeypatch):
    monkeypatch.setattr(archive, "BYTES_FOR_A_WINDOW", 0)
    monkeypatch.setattr(archive, "WINDOW_COUNTS", (4,))
    wal, _ = advised(SEGMENT)
    assert wal.archive_bytes is None
    assert "varies too much" in wal.archive_withheld


def test_intervals_of_a_scaled_total_cover_the_truth():
    chance = np.random.default_rng(0)
    images = chance.uniform(0, 1, 20_000) ** 2
    known = np.column_stack([images, 1 - images])
    covered = []
    for _ in range(200):
        values = known @ [0.2, 0.6] * chance.lognormal(0, 0.3, len(known))
        drawn = np.sort(chance.choice(len(known), 128, replace=False))
        low, high = archive.scaled_up(values[drawn], known[drawn], known.sum(axis=0)).interval()
        covered.append(low < values.sum() < high)
    assert 0.9 < np.mean(covered) < 0.99
