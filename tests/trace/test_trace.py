import contextlib
import json
import random
import resource
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import replay
from replay.errors import InputError, ReplayError
from replay.model.sampling import Sampler
from replay.model.summary import Summary
from replay.model.units import Units
from replay.trace import trace_file
from replay.trace.trace import Trace
from tests.support import REPLAY, ROOT, SEGMENT, TRACE, cli, flipped, totals

SELECTIONS = [
    (replay.Selection(kinds="page_image"), "kind == 'page_image'"),
    (replay.Selection(methods=["none", "lz4"]), "method != 'pglz'"),
    (
        replay.Selection(relations="pgbench_accounts"),
        "relation.str.startswith('public.pgbench_accounts')",
    ),
    (replay.Selection(relations="public.documents", columns="body"), "column == 'body'"),
]


def test_a_saved_trace_is_its_input(tmp_path):
    replay.capture_files(SEGMENT, tmp_path / "t")
    before, after = replay.read(SEGMENT), replay.read(tmp_path / "t")
    assert after.to_arrow() == before.to_arrow()
    assert totals(replay.scan(tmp_path / "t")) == totals(replay.scan(SEGMENT))
    assert pd.read_feather(tmp_path / "t").stream[5] == before.stored(5)
    after.save(tmp_path / "again")
    assert replay.read(tmp_path / "again").summary == before.summary


def test_format_2_still_opens():
    folder = ROOT / "tests" / "data"
    then = json.loads((folder / "format-1-scan-accounts.json").read_text())
    now = replay.scan(folder / "format-2.trace")
    assert totals(now) == totals(then)
    assert now["wal"]["by_relation"] == then["wal"]["by_relation"]
    assert (
        replay.scan(folder / "format-2.trace", replay.Selection(relations="orders")).datums.count
        == 20
    )


def test_format_1_still_opens():
    folder = ROOT / "tests" / "data"
    trace = replay.read(folder / "format-1.trace")
    assert totals(replay.scan(trace)) == totals(
        json.loads((folder / "format-1-scan.json").read_text())
    )
    assert [
        len(trace.raw(index)) for index in range(len(trace))
    ] == trace.to_pandas().raw_size.tolist()
    assert len(trace.summary.columns) == 3


@pytest.mark.parametrize(("selection", "query"), SELECTIONS)
def test_filters(selection, query):
    expected = replay.read(TRACE).to_pandas().query(query).reset_index(drop=True)
    assert len(expected)
    pd.testing.assert_frame_equal(replay.read(TRACE, selection).to_pandas(), expected)
    assert replay.scan(TRACE, selection).to_pandas().raw_bytes.sum() == expected.raw_size.sum()


def test_an_lsn_range_of_a_trace_has_no_record_count():
    lsns = replay.read(TRACE).to_pandas().lsn.dropna()
    wal = replay.scan(TRACE, replay.Selection(start_lsn=f"0/{lsns[100]:x}"))["wal"]
    assert (wal["images"], wal["records"]) == ((lsns >= lsns[100]).sum(), None)


def test_an_lsn_range_keeps_the_values_of_a_server_and_says_so():
    part = replay.scan(TRACE, replay.Selection(start_lsn=replay.read(TRACE).to_pandas().lsn[100]))
    assert part["datums"] == replay.scan(TRACE)["datums"]
    assert part["datums"]["count"] > 0
    assert "have no LSN" in part["notes"][-1]


def test_many_small_batches_are_saved_as_one(tmp_path):
    trace = replay.read(TRACE)
    singles = [trace.units.select(slice(at, at + 1)) for at in range(300)]
    assert trace_file.write(tmp_path / "t", singles, trace.summary) == 300
    assert len(list(trace_file.read(tmp_path / "t", "t"))) == 1
    assert replay.read(tmp_path / "t").to_arrow() == trace.to_arrow()[:300]


def test_the_same_wal_is_not_counted_twice(tmp_path):
    replay.read(SEGMENT).save(tmp_path / "t")
    with pytest.raises(InputError, match="would count twice"):
        replay.scan([SEGMENT, tmp_path / "t"])


def test_a_trace_and_its_copy_are_refused(tmp_path):
    for name in "ab":
        replay.read(SEGMENT, slice_size="1k").save(tmp_path / name)
    with pytest.raises(InputError, match="are the same trace"):
        replay.scan(tmp_path)


def test_damage_is_an_error_or_harmless(tmp_path):
    data, source = (ROOT / "tests" / "data" / "format-1.trace").read_bytes(), random.Random(1)
    expected, errors = replay.read(ROOT / "tests" / "data" / "format-1.trace"), 0
    for bad in [data[:-9], *(flipped(data, source.randrange(8, len(data))) for _ in range(200))]:
        (tmp_path / "t").write_bytes(bad)
        try:
            trace = replay.read(tmp_path / "t")
        except InputError as error:
            errors += str(tmp_path / "t") in str(error)
        else:
            assert (trace.to_arrow(), trace.summary) == (expected.to_arrow(), expected.summary)
    assert errors > 150


@pytest.mark.parametrize(
    ("metadata", "said"), [({}, "not a trace"), ({"replay.format": "3"}, "format 3")]
)
def test_other_arrow_files_are_refused(tmp_path, metadata, said):
    pa.ipc.new_file(tmp_path / "t", pa.schema([("a", pa.int8())], metadata)).close()
    with pytest.raises(InputError, match=said):
        replay.read(tmp_path / "t")


@pytest.mark.slow
def test_an_impossible_size_is_refused_before_it_is_allocated(tmp_path):
    trace = replay.read(TRACE, replay.Selection(kinds="inline_datum"))
    trace.units.rows["raw_size"] = 1 << 30
    trace.save(tmp_path / "t")
    capped = ["prlimit", f"--as={3 << 30}"]
    done = subprocess.run([*capped, *REPLAY, tmp_path / "t"], capture_output=True, text=True)
    assert (done.returncode, "impossible sizes" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_failed_write_leaves_the_earlier_output(tmp_path):
    (tmp_path / "t").write_bytes(b"earlier")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    said = cli("capture", SEGMENT, "-o", tmp_path / "t", status=2, preexec_fn=small_disk).stderr
    assert f"{tmp_path / 't'}: not written" in said
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("t", b"earlier")]


@pytest.mark.slow
def test_an_input_is_never_replaced(tmp_path):
    (tmp_path / "wal").write_bytes(SEGMENT.read_bytes())
    (tmp_path / "link").symlink_to("wal")
    for given in (tmp_path / "link", tmp_path):
        assert "replace an input" in cli("capture", given, "-o", tmp_path / "wal", status=2).stderr
        assert "replace an input" in cli("bench", given, "-o", tmp_path / "wal", status=2).stderr


def test_a_trace_is_not_saved_over_what_it_was_read_from(tmp_path):
    (tmp_path / "t").write_bytes(TRACE.read_bytes())
    part = replay.read(replay.read(tmp_path), replay.Selection(kinds="page_image"))
    with pytest.raises(ReplayError, match="replace an input"):
        part.save(tmp_path / "t")
    assert (tmp_path / "t").read_bytes() == TRACE.read_bytes()


@pytest.mark.parametrize("slice_size", [None, "8k"])
def test_json_in_a_folder_is_an_input_only_as_a_raw_payload(tmp_path, slice_size):
    (tmp_path / "wal").write_bytes(SEGMENT.read_bytes())
    (tmp_path / "a.json").write_text("{}")
    refusal = pytest.raises(ReplayError, match="replace an input")
    with refusal if slice_size else contextlib.nullcontext():
        reading = replay.Reading(slice_size=slice_size)
        replay.capture_files(tmp_path, tmp_path / "a.json", reading=reading)
    assert ((tmp_path / "a.json").read_bytes() == b"{}") == bool(slice_size)


def sample(batches, budget, seed=0, **options):
    sampler = Sampler(budget, seed, **options)
    for batch in batches:
        sampler.add(batch)
    return sampler.finish()


def test_a_sample_is_seeded_unbiased_and_free_of_batching():
    units = replay.read(TRACE).units
    pieces = [units.select(slice(at, at + 37)) for at in range(0, len(units), 37)]
    whole = sample([units], 1 << 20)
    frames = (Trace(taken, Summary()).to_pandas() for taken in (whole, sample(pieces, 1 << 20)))
    pd.testing.assert_frame_equal(*frames)
    assert 0.9 < whole.raw_sizes.sum() / (1 << 20) < 1.1
    samples = [sample(pieces, 1 << 20, seed).rows for seed in range(60)]
    estimates = [rows["weight"] @ rows["stream_size"] for rows in samples]
    assert len(set(estimates)) == 60
    assert np.mean(estimates) == pytest.approx(units.rows["stream_size"].sum(), rel=0.03)


def test_what_fits_the_budget_is_taken_whole_however_unequal_the_columns():
    units = replay.read(TRACE).units
    budget = int(units.raw_sizes.sum() * 1.05)
    assert len(sample([units], budget, by_column=True)) == len(units)


@pytest.mark.parametrize("budget", [1 << 30, 8 << 20])
def test_a_sample_for_timing_evens_out_weights(budget):
    units = Units.join([replay.read(TRACE).units])
    heavy = units.rows["kind"] != 0
    units.rows["weight"][heavy] = 5
    evened = sample([units], budget).rows
    assert set(evened["weight"]) == {5}
    assert np.count_nonzero(evened["kind"]) == heavy.sum()
    assert np.count_nonzero(evened["kind"] == 0) == pytest.approx((~heavy).sum() / 5, rel=0.2)
