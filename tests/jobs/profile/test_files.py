"""Where a recording comes from, and where its results go."""

import json
import os

import pytest

import replay
from replay.errors import InputError, ReplayError
from replay.report import views
from replay.results import saved
from tests.jobs.profile.support import FOLDED, profile
from tests.support import ROOT, cli


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, FOLDED.encode())
    os.close(writing)
    assert replay.profile_file(f"/dev/fd/{reading}").decompression.share == 0.55
    os.close(reading)


def test_the_standard_input_is_read():
    result = json.loads(cli("profile", "--json", "--from", "-", input=FOLDED).stdout)
    assert (result["decompression"]["share"], result["workload"]) == (0.55, "the standard input")


@pytest.mark.parametrize(
    ("path", "said"), [("", "is empty"), ("/", "Is a directory"), ("/dev/zero", "not perf.data")]
)
def test_what_is_no_recording_is_refused(path, said):
    with pytest.raises(InputError, match=said):
        replay.profile_file(path)


def test_names_need_not_be_utf_8(tmp_path):
    path, folder = tmp_path / os.fsdecode(b"caf\xe9"), tmp_path / os.fsdecode(b"\xff")
    path.write_bytes(b"main;\xe9;pglz_decompress 400\nmain;\xe8 600\n")
    replay.profile_file(path).save(folder)
    assert saved.load_any(folder).stacks == {r"main;\xe9;pglz_decompress": 400, r"main;\xe8": 600}
    assert "Profile of caf" in (folder / "flamegraph.svg").read_text()


def test_saving_never_replaces_an_input(tmp_path):
    folder = tmp_path / "saved"
    first = profile(tmp_path, FOLDED)
    first.save(folder)
    (tmp_path / "link").symlink_to(folder / "stacks.folded")
    before = contents(folder)
    for path in (folder / "stacks.folded", tmp_path / "link"):
        with pytest.raises(ReplayError, match="would replace an input"):
            replay.profile_file(path).save(folder)
    with pytest.raises(ReplayError, match="would replace an input"):
        first.save(folder, against=folder)
    done = cli("profile", "--against", folder, "-o", folder, "--", "false", status=2)
    assert "would replace an input" in done.stderr
    assert contents(folder) == before


def test_an_earlier_difference_does_not_stay(tmp_path):
    result, folder = profile(tmp_path, FOLDED), tmp_path / "saved"
    result.save(folder, against=tmp_path / "stacks")
    assert "difference.svg" in contents(folder)
    result.save(folder)
    assert "difference.svg" not in contents(folder)


def test_a_result_of_format_1_has_no_fetching():
    result = saved.load_any(ROOT / "tests" / "data" / "format-1-profile.json")
    assert (result.decompression.share, result.fetching) == (0.3, None)
    assert "etching" not in views.document_of(result).answer
