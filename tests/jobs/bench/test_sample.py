"""Which units and which WAL a run replays."""

import pytest

import replay
from replay.errors import ReplayError
from replay.jobs.bench import sample, stages
from replay.jobs.bench.affinity import check_affinity
from replay.kernels import codecs
from replay.system.progress import silent
from tests.support import SEGMENT, TRACE


def take(source=SEGMENT, **options):
    return sample.take(source, replay.Reading(), "decompress", silent, **options)


def test_a_large_input_is_sampled_and_says_so():
    first, again, other = (take(budget=1_500_000, seed=seed) for seed in (1, 1, 2))
    assert first.sample_digest == again.sample_digest != other.sample_digest
    assert first.summary.digest == other.summary.digest
    assert first.workload.raw_bytes == pytest.approx(1_500_000, rel=0.1)
    assert "random sample (seed 1)" in first.notes[0]


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_a_part_of_the_units_is_like_the_whole(share):
    units = take(TRACE, by="size").workload.units
    part = stages.fair_part(units, share)
    assert part.raw_sizes.sum() == pytest.approx(share * units.raw_sizes.sum(), rel=0.03)
    assert len(part) == pytest.approx(share * len(units), rel=0.15)
    assert part.streams.sizes.sum() == pytest.approx(share * units.streams.sizes.sum(), rel=0.15)


def test_a_replay_of_part_of_the_wal_decompresses_what_goes_with_it(monkeypatch, tmp_path):
    monkeypatch.setattr(stages, "LARGEST_STRETCH", 512 << 10)
    taken = take(by="size")
    played = taken.replay(codecs.kernel_for("pglz", "decompress"), tmp_path)
    share = played.stored.stat().st_size / SEGMENT.stat().st_size
    assert share == pytest.approx(0.25, rel=0.02)
    decompressed = sum(batch.jobs["capacity"].sum() for batch in played.batches)
    assert decompressed == pytest.approx(share * taken.workload.raw_bytes, rel=0.02)
    first, second = played.pieces
    assert second.lsn - first.lsn == pytest.approx(SEGMENT.stat().st_size / 2, rel=0.02)


@pytest.mark.parametrize("cpus", ["x", "0-", "1-0", "0-1-2", "0,", "99999", "0-99999999999"])
def test_a_bad_list_of_cpus_is_refused(cpus):
    with pytest.raises(ReplayError, match="give a list such as"):
        check_affinity(cpus)
