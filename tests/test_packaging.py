"""The package goes from git through an sdist to a wheel, and runs outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import ROOT, SEGMENT

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("replay", "cyext"):
        ignored = shutil.ignore_patterns("*.so", "*.c", "__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "setup.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *arguments)
    return folder


def test_it_installs_and_runs(checkout, tmp_path):
    # Each form is made from the one before, so a file that any of them lacks fails the one build.
    run("git", "clone", checkout, tmp_path / "clone")
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone")
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(programs / "pip", "install", "--no-deps", wheel)
    # Dependencies are borrowed. Their folder's .pth files, which lead here, are not read.
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    outside = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}
    assert str(packages) in run(
        programs / "python", "-c", "import replay; print(replay)", **outside
    )
    kernel = ROOT / "tests" / "data" / "kernel.c"
    run(programs / "replay", SEGMENT, "--fast", "-k", kernel, "-o", "a.json", **outside)
    run(programs / "replay", "report", "a.json", "-o", "a.html", **outside)
    spying = ["-k", "pglz-fast", "--with", "py-spy", "--duration", "1", "--json"]
    profile = json.loads(run(programs / "replay", "profile", SEGMENT, *spying, **outside))
    assert "fast_decode.pyx:" in " ".join(profile["stacks"])
    libraries = {file.name for file in (ROOT / "cyext").glob("libpglz_*.so")}
    assert "libpglz_server_hook.so" in libraries
    assert libraries == {file.name for file in packages.glob("replay/cyext/libpglz_*.so")}
    data = {file.relative_to(checkout) for file in checkout.glob("replay/**/*.sql")}
    assert data == {file.relative_to(packages) for file in packages.glob("replay/**/*.sql")}
