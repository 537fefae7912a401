"""Helpers for tests that run a server."""

import contextlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import replay


@contextlib.contextmanager
def writing(cluster, *statements):
    """Another session runs these again and again. An error of its own fails the test."""
    done, started = threading.Event(), threading.Event()

    def write():
        with cluster.connect() as session:
            started.set()
            while not done.is_set():
                for statement in statements:
                    session.execute(statement)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            assert started.wait(60)
            yield
        finally:
            done.set()
        writer.result()


def captured(tmp_path, dsn, *relations, **options):
    selection = replay.Selection(relations=relations)
    replay.capture_server(dsn, tmp_path / "trace", selection=selection, **options)
    return replay.read(tmp_path / "trace")


def private_peak_mib(pid):
    """A backend's peak memory, without the shared buffers that it has touched."""
    status = Path(f"/proc/{pid}/status").read_text()
    kib = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return (kib["VmHWM"] - kib["RssShmem"] - kib["RssFile"]) / 1024
