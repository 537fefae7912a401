import gzip
import os
import subprocess

import pyarrow as pa
import pytest

import replay
from replay.errors import InputError
from tests.sources.wal_helpers import copied, figures, ours, written
from tests.support import PAGE, REPLAY, SEGMENT, TRACE, totals

HEAP_PAGE = bytes(12) + b"\x18\x00\x00\x20\x00\x20\x04\x20".ljust(PAGE - 12, b"\0")


def arrow_file():
    sink = pa.BufferOutputStream()
    pa.ipc.new_file(sink, pa.schema([("a", pa.int8())])).close()
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("{}.json", b'{"created_time": "2026-01-01T00:00:00Z"}'),
        ("{}_delta.gz", gzip.compress(bytes(range(200)))),
        ("{}.gz.sha256", b"ab" * 32),
        ("{}.lock", b""),
        ("backup/full/bundle/1", gzip.compress(b"18\n") + gzip.compress(HEAP_PAGE)),
        ("backup/full/bundle/2", gzip.compress(HEAP_PAGE) + gzip.compress(b"18\n" * PAGE)),
        ("backup/full/16384.pgbi", b"blocks" * PAGE),
        ("2026", b"a note\n"),
        ("old.log.gz", gzip.compress(b"text")[:10] + b"\xff" * 30),
        ("secrets.gpg", b"\x85\x01\x0c\x03" + bytes(range(256))),
        ("table.feather", arrow_file()),
        ("zeros", bytes(2 * PAGE)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_side_file_is_passed_over_with_a_note(few, tmp_path, name, content):
    copied(few, tmp_path)
    side_file = written(tmp_path, content, name.format(few[1].name))
    scan = replay.scan(tmp_path, datums=False)
    assert figures(scan) == ours(few)
    (note,) = scan["notes"]
    assert note.startswith(f"Passed over {side_file}")


def test_a_broken_link_is_an_error_only_where_wal_should_be(few, tmp_path):
    _, second, _ = copied(few, tmp_path)
    (tmp_path / "latest").symlink_to("gone")
    (tmp_path / "circle").symlink_to("circle")
    assert "latest (a link that leads nowhere)" in replay.scan(tmp_path, datums=False)["notes"][0]
    second.unlink()
    second.symlink_to("gone")
    with pytest.raises(InputError, match=f"{second}: a link that leads nowhere"):
        replay.scan(tmp_path)


@pytest.mark.slow
def test_an_unreadable_file_is_an_error_only_where_wal_should_be(few, tmp_path):
    _, second, _ = copied(few, tmp_path)
    written(tmp_path, b"text", "private").chmod(0)
    (tmp_path / "closed").mkdir(0)
    # Root reads everything, unless it gives that right up.
    without_rights = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    command = [*(without_rights if os.geteuid() == 0 else []), *REPLAY, "scan", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "closed (Permission denied)" in done.stdout
    assert "private (Permission denied)" in done.stdout
    second.chmod(0)
    done = subprocess.run(command, capture_output=True, text=True)
    (tmp_path / "closed").chmod(0o700)
    assert (done.returncode, done.stderr) == (2, f"replay: {second}: Permission denied\n")


def test_a_file_of_pages_with_a_relations_name_must_be_one(few, tmp_path):
    copied(few, tmp_path)
    written(tmp_path, b"\xab" * PAGE, "16384")
    with pytest.raises(InputError, match="16384: unknown content"):
        replay.scan(tmp_path)


@pytest.mark.parametrize("source", ["", [SEGMENT, ""]])
@pytest.mark.parametrize("slice_size", [None, "8k"])
def test_an_empty_path_is_not_the_current_folder(source, slice_size):
    with pytest.raises(InputError, match="path is empty"):
        replay.scan(source, slice_size=slice_size)


def test_a_name_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    for original in (SEGMENT, TRACE):
        copy = written(tmp_path, original.read_bytes(), f"{name}/{name}")
        replay.capture_files(copy.parent, tmp_path / f"{name}.trace")
        assert totals(replay.scan(tmp_path / f"{name}.trace")) == totals(replay.scan(original))
    slices = replay.read(copy, replay.Selection(relations=name), slice_size="1M")
    slices.save(tmp_path / "slices")
    assert set(replay.read(tmp_path / "slices").to_pandas().relation) == {r"caf\xe9"}
