"""Capture from a throw-away cluster."""

import contextlib
import os
import signal
import subprocess
import time

import psutil
import pytest

import replay
from tests.support import REPLAY, cli_json, survivors

pytestmark = pytest.mark.slow


def test_pgbench_capture(postgres, tmp_path):
    options = [
        "--pg",
        postgres.bindir,
        "--scale",
        1,
        "--transactions",
        400,
        "--wal-compression",
        "lz4",
    ]
    decoy = os.environ | {"PGHOST": "/nowhere", "PGPORT": "1", "PGOPTIONS": "-c no_such=1"}
    result = cli_json(
        "capture",
        "--pgbench",
        *options,
        "--keep-wal",
        tmp_path / "wal",
        "-o",
        tmp_path / "t",
        env=decoy,
    )
    assert result["wal"]["by_method"] == replay.scan(tmp_path / "wal")["wal"]["by_method"]
    assert result["wal"]["by_method"]["lz4"]["images"] > 300
    assert set(replay.read(tmp_path / "t").to_pandas().column.dropna()) == {
        "body",
        "details",
        "readings",
    }


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_capture_leaves_nothing(tmp_path, ending):
    command = [
        *REPLAY,
        "capture",
        "--pgbench",
        "--scale",
        "1",
        "--transactions",
        "9999999",
        "-o",
        tmp_path / "t",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        folder = None
        while not folder:
            assert process.poll() is None
            time.sleep(0.2)
            with contextlib.suppress(psutil.Error):  # Earlier steps come and go.
                family = psutil.Process(process.pid).children(recursive=True)
                folder = next((m.environ()["PGHOST"] for m in family if "-t" in m.cmdline()), None)
        process.send_signal(ending)
        assert process.wait(30) == 130
    assert not survivors(family)
    assert not os.path.exists(folder)
    assert not list(tmp_path.iterdir())
