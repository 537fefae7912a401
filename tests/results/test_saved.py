import json
import pickle

import pytest

import replay
from replay.errors import InputError
from replay.report import flame, text, views
from replay.results import saved
from replay.results.document import Flame
from tests.support import ROOT, SEGMENT

FORMAT_1 = sorted((ROOT / "tests" / "data").glob("format-1-*.json"))


def stored(path):
    outer = json.loads(path.read_text())
    return outer.get("replay", outer)


def differences(old, new, place=""):
    """Where `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "missing"), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{place}/{index}")
    elif old != new:
        yield place


@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_a_result_of_format_1_opens_whole(path):
    assert list(differences(stored(path), saved.load_any(path).to_json())) == []


def test_a_result_reads_as_its_document():
    result = replay.scan(SEGMENT)
    document = json.loads(saved.dumps(result.to_json()))
    assert dict(result) == document == pickle.loads(pickle.dumps(result)).to_json()
    assert "wal" in result and "groups" not in result
    assert result["machine"]["replay"] == replay.__version__
    assert result.wal.records == result["wal"]["records"] == 4005
    assert result.get("nothing") is None
    with pytest.raises(KeyError):
        result["nothing"]


def places(node):
    """Each container and key in a document, taking only the first item of a list."""
    keys = list(node)[:40] if isinstance(node, dict) else range(min(len(node), 1))
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list) and key not in ("stacks", "machine"):
            yield from places(node[key])


@pytest.mark.slow
@pytest.mark.parametrize("path", FORMAT_1, ids=lambda path: path.stem)
def test_an_edited_result_is_shown_or_refused(path, monkeypatch):
    document, outcomes = stored(path), set()
    monkeypatch.setattr(saved, "read_json", lambda _: document)
    for container, key in list(places(document)):
        original = container[key]
        for container[key] in (None, 0, -1, "x", [], {}):
            try:
                shown = views.document_of(saved.load_any(path))
            except InputError:
                outcomes.add("refused")
                continue
            text.mail(shown)
            for graph in (block for block in shown.blocks if isinstance(block, Flame)):
                flame.svg(graph)
            outcomes.add("shown")
        container[key] = original
    assert outcomes == {"shown", "refused"}
