import numpy as np
import pandas as pd
import pytest

import replay
from replay import Selection
from replay.errors import ReplayError
from replay.model.units import Kind
from tests.support import TRACE


@pytest.fixture(scope="module")
def trace():
    return replay.read(TRACE)


def test_every_column_of_a_trace_selects_all_of_it(trace):
    frame, table = trace.to_pandas(), trace.to_arrow()
    for column_of in (
        frame.get,
        table.column,
        lambda name: frame[name].unique(),
        lambda name: frame[name].to_numpy(),
        lambda name: frame[name].astype("category"),
        lambda name: frame[name].astype("string"),
        lambda name: frame[name].value_counts(dropna=False).index,
    ):
        selection = Selection(*map(column_of, ("kind", "method", "relation", "column")))
        assert len(replay.read(trace, selection)) == len(trace)


@pytest.mark.parametrize("at", [0, -1])
def test_the_cells_of_one_row_select_its_like(trace, at):
    frame, keys = trace.to_pandas(), ["kind", "method", "relation", "column"]
    row = frame.iloc[at]
    alike = (frame[keys].fillna("") == row[keys].fillna("")).all(axis=1)
    assert len(replay.read(trace, Selection(*row[keys]))) == alike.sum()


def test_an_lsn_may_be_any_whole_number(trace):
    lsn = trace.to_pandas().lsn[100]
    from_arrow, from_feather = trace.to_arrow()["lsn"][100], pd.read_feather(TRACE).lsn[100]
    for given in (lsn, int(lsn), np.int64(lsn), from_arrow, from_feather):
        assert Selection(start_lsn=given).lsns == Selection(start_lsn=f"0/{lsn:x}").lsns
    assert Selection(end_lsn=0).lsns == (0, 0)
    assert Selection(start_lsn=pd.NA, end_lsn=np.nan) == Selection()


def test_a_file_number_or_a_kind_need_not_be_text():
    given = Selection(Kind.page_image, None, np.uint32(16384))
    assert given == Selection("page_image", relations="16384")


@pytest.mark.parametrize("lsn", [-1, 2**64, 1.5, 2.0**60, "12", [1, 2], object()])
def test_what_is_no_lsn_is_refused(lsn):
    with pytest.raises(ReplayError, match="LSN"):
        Selection(start_lsn=lsn)
