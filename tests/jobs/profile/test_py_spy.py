"""Recording with py-spy, which samples by the clock and so needs the machine."""

import subprocess
import sys
from pathlib import Path

import pytest

import replay
from replay.system import processes
from tests.jobs.profile.support import PLANTED, tolerance

PY_SPY = Path(sys.executable).with_name("py-spy")
FORMS = ["raw", "speedscope", "flamegraph"]
BIAS = 0.02  # It overweighs code that is slow to unwind.


@pytest.mark.alone
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_planted_share_is_found_in_a_child(share):
    parent = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    command = [sys.executable, "-c", parent, *PLANTED, str(share), "60"]
    with processes.child(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        result = replay.profile_process(child.pid, seconds=4, profiler="py-spy")
    limit = tolerance(share, result.samples, BIAS)
    assert result.decompression.share == pytest.approx(share, abs=limit)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_its_formats_are_read_and_their_command_lines_dropped(tmp_path, form):
    command = [*PLANTED, "0.9", "60", "host=db;password=hunter2"]
    with processes.child(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        options = ["-n", "-s", "-r", "300", "-d", "1", "-f", form, "-o", tmp_path / form]
        processes.run([PY_SPY, "record", *options, "-p", str(child.pid)])
    assert "hunter2" in (tmp_path / form).read_text()
    result = replay.profile_file(tmp_path / form)
    assert result.samples > 200
    assert result.decompression.share == pytest.approx(0.9, abs=0.2)
    result.save(tmp_path / "saved")
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "saved").iterdir())
