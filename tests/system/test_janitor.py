import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import survivors

WITH_A_BUSY_CLUSTER = """
import sys, time
from replay.postgres import installation
from replay.postgres.cluster import temporary_cluster
from replay.system import outputs, processes

with (
    temporary_cluster(installation.find()) as cluster,
    processes.child(["sh", "-c", "sleep 60 & sleep 60"]),
    outputs.atomic_output(sys.argv[1]),
    cluster.connect() as connection,
):
    connection.pgconn.send_query(b"do $$ begin for n in 1..2e9 loop end loop; end $$")
    time.sleep(0.2)
    print("busy", flush=True)
    time.sleep(60)
"""


@pytest.mark.slow
def test_nothing_outlives_a_sigkill(open_folder):
    command = [sys.executable, "-c", WITH_A_BUSY_CLUSTER, open_folder / "output"]
    environment = os.environ | {"TMPDIR": str(open_folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as job:
        assert job.stdout.readline() == b"busy\n"
        family = psutil.Process(job.pid).children(recursive=True)
        assert {"postgres", "sleep"} <= {process.name() for process in family}
        assert len(list(open_folder.iterdir())) == 2
        job.kill()
    assert survivors(family) == []
    deadline = time.monotonic() + 10
    while any(open_folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(open_folder.iterdir()) == []
