import pytest

from replay.results import words
from replay.results.document import Column, Table


@pytest.mark.parametrize(
    ("value", "written"), [(1234.5, "1,234"), (12.34, "12.3"), (1.234, "1.23"), (0.01234, "0.0123")]
)
def test_a_figure_has_three_digits(value, written):
    assert words.figure(value) == written


def test_no_interval_runs_from_a_figure_to_itself():
    assert words.sizes([2048, 2048]) == "exact"
    assert words.ratios([2.181, 2.182]) == "about 2.18"
    assert words.percents([0.1, 0.2]) == "10.0% to 20.0%"


def test_a_column_of_intervals_that_are_all_exact_is_left_out():
    def keys(intervals):
        table = Table.of("", Column("a", "a", [1, 2], "size"), Column("i", "i", intervals, "sizes"))
        return [column.key for column in table.columns]

    assert keys([[1, 1], [2, 2]]) == ["a"]
    assert keys([[1, 1], [1, 3]]) == keys([[1, 1], None]) == ["a", "i"]


def test_lists_and_counts():
    assert [words.listed(list("abcdef"[:n])) for n in (1, 2, 3, 6)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b, c, d and 2 more",
    ]
    assert (words.counted(1, "row"), words.counted(2048, "row")) == ("1 row", "2,048 rows")
