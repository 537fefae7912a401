"""Probes touch one server only, and leave nothing behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from replay.jobs.profile.attribution import check, uprobes, watcher
from replay.jobs.profile.attribution.binary import ServerBinary
from replay.jobs.profile.live import profiling_server
from replay.postgres.cluster import temporary_cluster
from replay.postgres.installation import Installation
from replay.system.files import scratch_folder
from tests.support import REPLAY

pytestmark = pytest.mark.slow

BREAKPOINT = b"\xcc"


def definitions(pid):
    with uprobes.tracefs() as root:
        return (root / "uprobe_events").read_text().count(f"p:replay_{pid}_")


def has_probe(pid):
    with open(f"/proc/{pid}/exe", "rb") as file:
        site = ServerBinary(file, pid).site("pgstat_report_activity", 2)
    base = int(Path(f"/proc/{pid}/maps").read_text().partition("-")[0], 16)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 1, base + site.address) == BREAKPOINT


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_nothing_stays_in_the_kernel(server, stop):
    command = [*REPLAY, "profile", "--dsn", server.dsn, "--", "sleep", "60"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as profiler:
        try:
            wait_until(lambda: has_probe(server.pid))
            assert definitions(profiler.pid) == 6
        finally:
            os.killpg(profiler.pid, stop)
    wait_until(lambda: not definitions(profiler.pid))
    assert not has_probe(server.pid)
    assert server.value("select count(body->'k1') from four") == 50


def test_another_server_with_the_same_executable_gets_no_probe(server, tmp_path):
    with (
        temporary_cluster(server.installation) as bystander,
        (tmp_path / "statements").open("w+b") as statements,
        watcher.probes_for(server.pid) as probes,
        probes.watching(statements),
        server.connect() as watched,
        bystander.connect() as unwatched,
    ):
        assert has_probe(watched.info.backend_pid)
        assert not has_probe(unwatched.info.backend_pid)
        assert not has_probe(bystander.pid)


@pytest.fixture
def own_build(postgres):
    """An installation whose server's executable no other process runs."""
    with scratch_folder() as folder:
        folder.chmod(0o755)
        for name in ("lib", "share"):
            (folder / name).symlink_to(postgres.bindir.parent / name)
        (folder / "bin").mkdir(0o755)
        (folder / "bin/initdb").symlink_to(postgres.program("initdb"))
        shutil.copy(postgres.program("postgres"), folder / "bin")
        yield Installation(folder / "bin")


def test_many_sessions_get_their_probes_at_once_and_no_other_server_is_counted(own_build):
    table = "create table t as select repeat('abc', 2000) as body"
    with temporary_cluster(own_build) as crowded, contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(crowded.connect()) for _ in range(45)]
        sessions[0].execute(table)
        assert uprobes.suits_whole_executable(crowded.pid)
        with profiling_server(crowded.dsn, seconds=1) as profiling:
            for session in sessions:
                session.execute("select md5(body) from t")
            late = stack.enter_context(temporary_cluster(own_build))
            late.sql(f"{table}; select md5(body || n) from t, generate_series(1, 100) n")
        assert not uprobes.suits_whole_executable(crowded.pid)
        assert not has_probe(crowded.pid)
    (row,) = [row for row in profiling.result.by_table if row.table == "public.t"]
    assert row.values == pytest.approx(45, abs=4)


def test_the_next_run_removes_a_definition_whose_owner_is_gone(server):
    with subprocess.Popen(["true"]) as gone:
        pass
    with uprobes.tracefs() as root:
        listing = os.open(root / "uprobe_events", os.O_WRONLY | os.O_APPEND)
        os.write(listing, f"p:replay_{gone.pid}_0/left /proc/{server.pid}/exe:0x0\n".encode())
        os.close(listing)
    with contextlib.ExitStack() as cleanup:
        uprobes.Definitions(cleanup, sys.executable)
    assert definitions(gone.pid) == 0


def test_the_rest_comes_where_probes_are_denied(server):
    """perf needs only CAP_PERFMON."""
    query = "select count(body->(g::text)) from four, generate_series(1, 200) g"
    client = [server.installation.program("psql"), "-Xc", query, server.dsn]
    command = [*REPLAY, "profile", "--json", "--dsn", server.dsn, "--", *client]
    denied = subprocess.run(
        ["setpriv", "--bounding-set=-sys_admin,-bpf", *command], capture_output=True, check=True
    )
    result = json.loads(denied.stdout)
    assert result["decompression"]["share"] > 0.3
    assert (result["by_query"], result["by_table"], result["attribution"]) == ([], [], None)
    assert any("run replay as root" in note for note in result["notes"])


def test_the_doctors_check_sees_a_read(postgres):
    assert "can name queries and tables" in check.try_on_own_server(postgres)
