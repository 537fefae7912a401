"""The rules that choose a method, on made-up figures."""

import pytest

from replay.jobs.advice.methods import METHODS, methods_to_weigh
from replay.jobs.advice.toast import choice, defaults
from replay.results.advise import ColumnAdvice, Outcome


def column(sizes, reads, current="pglz"):
    """Sizes in MiB of 100 raw, and seconds to read, for pglz and lz4."""
    outcomes = [
        Outcome(
            stored_bytes=size << 20,
            stored_bytes_interval=None,
            write_seconds=read * 10,
            read_seconds=read,
        )
        for size, read in zip((100, *sizes), (0, *reads), strict=True)
    ]
    return ColumnAdvice(
        relation="1663/5/16384",
        column=None,
        schema=None,
        table=None,
        parents=[],
        server_methods=None,
        values=100,
        sampled_values=100,
        raw_bytes=100 << 20,
        stored_bytes=sizes[0] << 20,
        setting=None,
        current=current,
        mixed=False,
        gains_nothing=False,
        depends_on_row=False,
        by_method=dict(zip(METHODS, outcomes, strict=True)),
    )


@pytest.mark.parametrize(
    ("setting", "sizes", "reads", "expected"),
    [
        ("pglz", (30, 33), (3, 1), "lz4"),
        ("pglz", (30, 50), (3, 1), "pglz"),  # lz4 is much larger.
        ("pglz", (30, 29), (3, 4), "pglz"),  # lz4 is slower.
        ("pglz", (100, 80), (0, 1), "none"),
        ("pglz", (100, 70), (0, 1), "lz4"),
        ("lz4", (30, 33), (3, 1), "lz4"),
        ("lz4", (30, 50), (3, 4), "pglz"),
        ("lz4", (100, 99), (0, 1), "none"),
        ("none", (30, 33), (3, 1), "lz4"),
        ("none", (100, 90), (0, 1), "none"),
        ("none", (55, 80), (3, 1), "pglz"),
    ],
)
def test_the_best_method_is_kept_once_it_is_set(setting, sizes, reads, expected):
    figures = column(sizes, reads)
    assert choice.best_method(figures, setting, ["pglz", "lz4"]) == expected
    assert choice.best_method(figures, expected, ["pglz", "lz4"]) == expected


def test_a_server_without_lz4_is_not_sent_to_it():
    assert choice.best_method(column((30, 33), (3, 1)), "pglz", ["pglz"]) == "pglz"


def test_values_without_a_column_never_justify_a_default():
    columns = [column((30, 33), (3, 1)), column((30, 33), (3, 1)), column((30, 33), (3, 1), "lz4")]
    advice = defaults.for_unnamed_values(columns)
    assert (advice.change_to, advice.sql, advice.decided) == (None, (), False)
    assert "Against pglz, lz4 stores 10% more" in advice.reason


@pytest.mark.parametrize(
    ("stored", "available", "expected"),
    [
        (["pglz"], ["pglz", "lz4"], ["lz4", "external"]),
        (["pglz"], ["pglz"], ["external"]),
        (["none"], ["pglz", "lz4"], ["lz4", "pglz"]),
        (["pglz", "lz4"], ["pglz", "lz4"], ["lz4", "pglz", "external"]),
    ],
)
def test_the_methods_that_a_trial_should_weigh(stored, available, expected):
    assert methods_to_weigh(stored, available) == expected
