"""A TMPDIR that is unusual either works, or is named as the cause."""

import os
import subprocess
import tempfile

import pytest

from replay.errors import UnavailableError
from replay.postgres import installation
from replay.postgres.cluster import temporary_cluster
from tests.support import REPLAY, ROOT, SEGMENT

pytestmark = pytest.mark.slow


def on_a_mount(options, folder, *arguments):
    """Run a command with TMPDIR on a file system that only it sees."""
    own_mounts = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    script = f'mount -t tmpfs -o {options} tmpfs "$TMPDIR" && exec "$@"'
    done = subprocess.run(
        [*own_mounts, "sh", "-c", script, "sh", *REPLAY, *arguments],
        env=os.environ | {"TMPDIR": str(folder)},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["long" * 30, "with a space, a comma and 'quotes'"])
def test_a_server_starts_under_any_name(open_folder, monkeypatch, name):
    (open_folder / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(open_folder / name))
    with temporary_cluster(installation.find()) as cluster:
        assert cluster.value("show data_directory").startswith(str(open_folder / name))
        assert cluster.socket_folder.stat().st_mode & 0o077 == 0
        cluster.pgbench("--initialize", "--init-steps=t")
    assert not cluster.socket_folder.exists()


def test_one_that_is_private_to_root(tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if os.geteuid() == 0:
        with pytest.raises(UnavailableError, match=r"closed to the user nobody.*TMPDIR"):
            temporary_cluster(installation.find()).__enter__()
    else:
        with temporary_cluster(installation.find()) as cluster:
            assert cluster.value("select 1") == 1


def test_one_that_is_noexec(open_folder):
    kernel = ROOT / "tests" / "data" / "kernel.c"
    status, said = on_a_mount("noexec", open_folder, SEGMENT, "-k", kernel)
    assert (status, "noexec; set TMPDIR" in said) == (2, True), said


@pytest.mark.parametrize("command", [["bench", SEGMENT], ["capture", "--pgbench", "-o", "t"]])
def test_one_that_is_full(open_folder, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    status, said = on_a_mount("size=1m", open_folder, *command)
    assert (status, "is full; set TMPDIR" in said) == (2, True), said


def test_doctor_sees_it(open_folder):
    status, said = on_a_mount("size=100k,noexec", open_folder, "doctor")
    (line,) = (line for line in said.splitlines() if line.startswith("temporary folder"))
    assert (status, "see remedy" in line, "TMPDIR" in line) == (0, True, True), said
