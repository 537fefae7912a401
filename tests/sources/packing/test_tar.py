import gzip
import io
import subprocess
import tarfile

import pytest

import replay
from replay.errors import InputError
from replay.sources.packing import spool
from tests.sources.wal_helpers import copied, figures, ours, written
from tests.support import TRACE, flipped, totals


def tar_of(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for file in files:
            archive.add(file, f"../pg_wal/{file.name}")
    return content.getvalue()


def zipped(data):
    return gzip.compress(data, 1)


@pytest.mark.parametrize("pack", [bytes, zipped])
def test_a_tar_file_gives_the_totals_of_its_members(few, tmp_path, pack):
    packed = written(tmp_path, zipped(few[0].read_bytes()), f"{few[0].name}.gz")
    inner = written(tmp_path, tar_of(few[1:2]), "inner.tar")
    backup = written(tmp_path, pack(tar_of([few[2], inner, packed])), "backup")
    assert totals(replay.scan(backup)) == totals(replay.scan(few))
    in_gzip = 3 << 20 if pack is zipped else 1 << 20
    assert replay.read(backup, datums=False).summary.wal.packing == {"gzip": in_gzip}


def test_a_trace_in_a_tar_file(tmp_path):
    assert totals(replay.scan(written(tmp_path, tar_of([TRACE])))) == totals(replay.scan(TRACE))


@pytest.mark.parametrize(("options", "room"), [("-cSf", 0), ("-czSf", 2 << 20)])
def test_only_members_that_are_read_are_unpacked(few, tmp_path, monkeypatch, options, room):
    folder = copied(few[:2], tmp_path / "data")[0].parent
    written(folder, b"a line of the log\n" * 600_000, "server.log")
    with (folder / "sparse.log").open("wb") as sparse:
        sparse.seek(1 << 40)
        sparse.write(b"the end")
    subprocess.run(["tar", options, tmp_path / "backup", "-C", folder, "."], check=True)
    monkeypatch.setattr(spool, "LARGEST_SPOOL", room)
    scan = replay.scan(tmp_path / "backup", datums=False)
    assert figures(scan) == ours(few[:2])
    assert "server.log" in scan["notes"][0]
    assert "sparse.log" in scan["notes"][0]


def test_a_member_past_the_limit_is_refused_at_once(tmp_path):
    with (tmp_path / "16384").open("wb") as sparse:
        sparse.truncate(1 << 40)
    subprocess.run(["tar", "-czSf", "backup", "16384"], cwd=tmp_path, check=True)
    with pytest.raises(InputError, match="backup:16384: one run unpacks at most 32 GiB"):
        replay.scan(tmp_path / "backup")


@pytest.mark.parametrize("pack", [bytes, zipped])
@pytest.mark.parametrize("kept", [0, 100, 512 + 300_001])
def test_a_cut_tar_file_gives_what_it_holds(few, tmp_path, pack, kept):
    cut = written(tmp_path, pack(tar_of(few[:2])[: 512 + (1 << 20) + kept]), "cut")
    second = [written(tmp_path, few[1].read_bytes()[: kept - 512])] if kept > 512 else []
    scan = replay.scan(cut, datums=False)
    assert figures(scan) == ours([few[0], *second])
    assert f"{cut} is cut short" in scan["notes"][0]


@pytest.mark.parametrize("pack", [bytes, zipped])
def test_a_bad_header_is_not_taken_for_the_end(few, tmp_path, pack):
    second_header = 512 + (1 << 20)
    with pytest.raises(InputError, match=f"damaged at byte {second_header}: a bad tar header"):
        replay.scan(written(tmp_path, pack(flipped(tar_of(few), second_header + 5))))


def test_a_negative_size_is_refused(few, tmp_path):
    backwards = tarfile.TarInfo("backwards")
    backwards.size = -512
    first_member = tar_of(few[:1])[: 512 + (1 << 20)]
    data = first_member + backwards.tobuf(tarfile.GNU_FORMAT) + bytes(10240)
    with pytest.raises(InputError, match="damaged"):
        replay.scan(written(tmp_path, data))


def test_the_checksum_of_the_packing_is_checked(few, tmp_path):
    data = zipped(tar_of(few[:1]))
    with pytest.raises(InputError, match="its packing is damaged"):
        replay.scan(written(tmp_path, flipped(data, len(data) - 6)))
