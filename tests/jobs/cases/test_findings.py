"""What a study may claim, and how its result is kept."""

import json
import math

import msgspec
import pytest

import replay
from replay.api.case import Case
from replay.errors import InputError, ReplayError
from replay.jobs.cases import sentences, study
from replay.model.intervals import Estimate
from replay.results import saved
from tests.jobs.profile.support import FOLDED, profile
from tests.support import ROOT

STORED = ROOT / "tests" / "data" / "format-1-case.json"


def between(low, high):
    error = math.log(high / low) / 2 / 1.959964
    return Estimate(math.log(low * high) / 2, error**2, math.inf)


@pytest.mark.parametrize(
    ("low", "high", "said"),
    [
        (0.45, 10.63, "The runs cannot tell whether lz4 changes the speed of planning."),
        (1.2, 10.63, "With lz4, planning is between 1.20x and 10.63x as fast."),
        (1.9, 2.1, "With lz4, planning is 2.00x (1.90-2.10) as fast."),
        (0.78, 0.82, "With lz4, planning is only 0.80x (0.78-0.82) as fast."),
        (0.99, 1.01, "With lz4, planning is as fast as before."),
    ],
)
def test_a_headline_claims_no_more_than_its_interval(low, high, said):
    assert sentences.speed("planning", "lz4", between(low, high)) == said


def test_a_cost_that_the_runs_cannot_tell_has_no_figure():
    assert sentences.cost("CPU", "lz4", between(0.9, 3)).startswith("The runs cannot tell")
    assert sentences.cost("CPU", "lz4", between(1.9, 2.1)).endswith("2.00x (1.90-2.10) as much.")


def test_a_published_figure_is_judged_by_the_interval():
    judged = [sentences.beside_published(between(1.2, 1.4), each) for each in (1, 1.29, 2)]
    assert judged == ["larger", "cannot tell", "smaller"]


def test_a_wrong_method_stops_a_study():
    with pytest.raises(ReplayError, match="came out as"):
        study.require_stored("the statistics", ["pglz"], ["lz4"])


@pytest.mark.parametrize(
    ("options", "said"), [({"size": "huge"}, "none of tiny"), ({"pg": ["a", "b"]}, "only toast")]
)
def test_bad_options(options, said):
    with pytest.raises(ReplayError, match=said):
        replay.run_case("histogram", **options)


@pytest.mark.parametrize(
    "block", [{"flame": "", "profile": "absent"}, {"table": "", "columns": 1}, {"other": 1}, 7]
)
def test_an_edited_block_is_an_error(tmp_path, block):
    edited = json.loads(STORED.read_text()) | {"blocks": [block]}
    (tmp_path / "case.json").write_text(json.dumps(edited))
    with pytest.raises(InputError, match="was edited"):
        saved.load_any(tmp_path / "case.json")


def test_the_folder_appears_whole_and_with_nothing_stale(tmp_path):
    fields = msgspec.structs.asdict(saved.load_any(STORED)) | {"blocks": [], "benchmarks": {}}
    folder, recorded = tmp_path / "case", profile(tmp_path, FOLDED)
    with pytest.raises(ReplayError, match="not written"):
        Case(**fields, whole_profiles={"first": recorded, "x" * 300: recorded}).save(folder)
    assert not folder.exists()
    Case(**fields, whole_profiles={"first": recorded}).save(folder)
    (folder / "mine.txt").touch()
    Case(**fields, whole_profiles={"second": recorded}).save(folder)
    others = {path.name for path in folder.iterdir() if path.stem not in ("report", "result")}
    assert others == {"second", "mine.txt"}
