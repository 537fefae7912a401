"""What is recommended, on made-up figures."""

import pytest

from replay.jobs.advice.wal import pace, rules
from replay.model.blobs import Blobs
from replay.model.units import Origin, Units
from replay.model.wal_facts import Checkpoint, WalFacts
from replay.results.advise_wal import ARCHIVE_CODECS, SettingRow, WalAdvice

SETTINGS = ("off", "pglz", "lz4", "zstd")


def figures(current, sizes, core=0.1, *, other_bytes=0, archive=(30, 36, 37, 28), **fields):
    """`sizes` are of the images under pglz, lz4 and zstd, where they take 100 under off."""
    rows = [
        SettingRow(
            setting=name,
            image_bytes=size,
            image_bytes_interval=None,
            wal_bytes=size + other_bytes,
            write_seconds=cpu,
            restore_seconds=cpu / 9,
            write_core_share=cpu * core,
            restore_core_share=None,
        )
        for name, size, cpu in zip(SETTINGS, (100, *sizes), (0, 20, 1, 5), strict=True)
    ]
    by_codec = [dict.fromkeys(ARCHIVE_CODECS, size) for size in archive]
    usual = {"major": 18, "checkpoints": 2, "cycles": 1, "covers_cycle": True}
    return WalAdvice(
        current=current,
        mixed=False,
        seconds=1,
        image_bytes={row.setting: row.image_bytes for row in rows},
        settings=rows,
        archive_bytes=dict(zip(SETTINGS, by_codec, strict=False)) or None,
        **usual | fields,
    )


@pytest.mark.parametrize(
    ("wal", "expected"),
    [
        (figures("off", (40, 42, 25), 0.001), "zstd"),
        (figures("off", (40, 42, 25)), "lz4"),
        (figures("off", (40, 42, 25), 0.001, major=14), "pglz"),
        (figures("off", (99, 99, 97), 0.001), None),
        (figures("pglz", (40, 42, 40)), "lz4"),
        (figures("lz4", (40, 42, 25)), None),
        (figures("zstd", (40, 42, 25)), None),
        # Off is for images that do not shrink, not for WAL that has few.
        (figures("lz4", (99, 99, 98)), "off"),
        (figures("lz4", (40, 42, 25), other_bytes=10_000), None),
        # Plain files: a much larger archive is avoided where another codec will do.
        (figures("pglz", (40, 42, 25), 0.001, archive=(30, 20, 20, 37)), "lz4"),
        (figures("off", (40, 42, 25), archive=(30, 40, 40, 40)), "lz4"),
        # A compressed archive must not grow.
        (figures("off", (40, 42, 25), packing="zstd"), "zstd"),
        (figures("off", (40, 42, 25), packing="gzip", archive=(30, 36, 37, 31)), None),
        (figures("off", (40, 42, 25), packing="xz"), None),
        (figures("zstd", (99, 99, 98), packing="zstd"), None),
    ],
)
def test_what_is_recommended_without_a_goal(wal, expected):
    advice = rules.recommend(wal)
    assert (advice.change_to, advice.decided) == (expected, True)


@pytest.mark.parametrize(
    ("goal", "expected"), [("archive", "pglz"), ("wal", "zstd"), ("cpu", "off")]
)
def test_a_goal_picks_one_side(goal, expected):
    wal = figures("lz4", (40, 42, 25), archive=(30, 28, 37, 33), packing="zstd")
    advice = rules.recommend(wal, goal)
    assert advice.change_to == expected
    assert f"--goal {goal}" not in advice.reason
    assert advice.reason.count("--goal") == 2


def test_a_change_names_its_trade_and_the_way_on_a_managed_service():
    advice = rules.recommend(figures("off", (40, 42, 25)))
    assert "58% less WAL" in advice.benefit
    assert "zstd takes 23% more space" in advice.cost
    assert "10.0% of one core" in advice.cost
    assert "parameter group" in advice.reason
    assert advice.sql[0] == "ALTER SYSTEM SET wal_compression = 'lz4';"
    assert "= 'on'" in rules.recommend(figures("off", (40, 42, 25), major=14)).sql[0]


@pytest.mark.parametrize(
    ("fields", "goal", "said"),
    [
        ({"covers_cycle": False, "checkpoints": 1, "cycles": 0}, "wal", "no whole cycle"),
        ({"covers_cycle": False}, None, "outside whole cycles"),
        ({"covers_cycle": False, "checkpoints": None}, None, "Capture it again"),
        ({"archive": (), "archive_withheld": "Why."}, "archive", "not known. Why."),
        ({"archive": (), "packing": "lz4"}, None, "compressed with lz4"),
    ],
)
def test_what_the_input_cannot_say_is_not_advised(fields, goal, said):
    advice = rules.recommend(figures("off", (40, 42, 25), **fields), goal)
    assert (advice.change_to, advice.decided, advice.sql) == (None, False, ())
    assert said in advice.reason


@pytest.mark.parametrize(
    ("checkpoints", "covers"),
    [
        ([], False),
        ([(500, 0)], False),
        ([(300, 0), (700, 0)], True),
        ([(980, 0), (990, 0)], False),  # A checkpoint, and then a shutdown.
        ([(300, 0), (700, 1)], False),  # With a gap between them.
    ],
)
def test_a_cycle_runs_from_one_checkpoint_to_the_next(checkpoints, covers):
    images = Units.of(Blobs.of([b"x"] * 100), [Origin("t")], raw_size=1, lsn=range(5, 1000, 10))
    facts = WalFacts(18, 1, 1 << 20, span_bytes=1000)
    facts.checkpoints = [Checkpoint(lsn, lsn - 1, run) for lsn, run in checkpoints]
    assert pace.covers_cycle(images, facts) == covers
