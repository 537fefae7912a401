"""A saved state of a cluster's files, to which it can return quickly."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from replay.postgres.cluster import Cluster
from replay.system import processes

_HOUR_NS = 3600 * 10**9


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (os.path.join(parent, name) for name in names)


def _folders(folder: Path) -> set[str]:
    return {parent for parent, _, _ in os.walk(folder)}


class Snapshot:
    """The server must be down, both to take one and to return to it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        number = len(list(cluster.folder.glob("snapshot-*")))
        self._folder = cluster.folder / f"snapshot-{number}"
        # Every file gets one time in the past, so a file with any other time was written since.
        self._stamp = (time.time_ns() // _HOUR_NS - 1 - 24 * number) * _HOUR_NS
        for file in _files(cluster.data):
            os.utime(file, ns=(self._stamp, self._stamp), follow_symlinks=False)
        self._folders = _folders(cluster.data)
        self._copy_missing(cluster.data, self._folder)

    def restore(self) -> None:
        for file in _files(self._cluster.data):
            if os.lstat(file).st_mtime_ns != self._stamp:
                os.unlink(file)
        for folder in _folders(self._cluster.data) - self._folders:
            shutil.rmtree(folder, ignore_errors=True)  # It may have gone with its parent.
        self._copy_missing(self._folder, self._cluster.data)

    def _copy_missing(self, source: Path, target: Path) -> None:
        command = ["cp", "--archive", "--update", "--reflink=auto", "--no-target-directory"]
        processes.run([*command, source, target], cwd="/", **self._cluster.owner)
