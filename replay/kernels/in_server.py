"""Run kernels in the place of pglz, inside a throw-away server that we started ourselves."""

import contextlib
import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from replay.cyext import server_hook
from replay.errors import UnavailableError
from replay.kernels import own
from replay.kernels.kernel import Kernel, Op
from replay.postgres.cluster import Cluster, temporary_cluster
from replay.postgres.installation import Installation
from replay.system.files import check_scratch_runs_code, scratch_folder, unfit_tmpdir

_OLDEST_MAJOR = 12  # Before it, pglz_decompress took other arguments.
_SETTINGS_OF_THE_PROOF = {
    "autovacuum": "off",
    "shared_buffers": "16MB",
    "default_toast_compression": "pglz",
}


class Preload:
    """The libraries that a server loads, and the counts of their calls. See `preloaded`."""

    def __init__(self, kernels: Sequence[Kernel], folder: Path) -> None:
        self.ops: list[Op] = [kernel.op for kernel in kernels]
        self._folder = folder
        self._counters = folder / "counters"
        self.forget_calls()
        hook = Path(shutil.copy(own.plain_library("server_hook"), folder))
        at_start = [hook.name]
        self._variables = {"REPLAY_COUNTERS": str(self._counters)}
        for kernel in kernels:
            # The server's user may be unable to reach the original. The name marks it as pglz.
            library = folder / f"libpglz_{kernel.op}.so"
            shutil.copyfile(kernel.library, library)
            self._variables[f"REPLAY_{kernel.op.upper()}_LIBRARY"] = str(library)
            self._variables[f"REPLAY_{kernel.op.upper()}_SYMBOL"] = kernel.symbol
            # Ours have thread-local tables. Loaded later, these would come from malloc in the
            # middle of a query, keep the heap from shrinking, and so flatter the kernel.
            if kernel.module:
                at_start.append(library.name)
        # LD_PRELOAD cannot hold a path with a space in it, so the folder is given apart.
        self._search_lists = {"LD_PRELOAD": ":".join(at_start), "LD_LIBRARY_PATH": str(folder)}

    def attach(self, cluster: Cluster) -> None:
        """Make the cluster run the kernels from its next start on."""
        if cluster.owner:
            # The server's group may read the folder and write the counters, and no more.
            for path in (*self._folder.iterdir(), self._folder):
                os.chown(path, -1, cluster.owner["group"])
                path.chmod(0o660 if path == self._counters else 0o750)
        cluster.environment |= self._variables
        for name, entry in self._search_lists.items():
            inherited = os.environ.get(name)
            cluster.environment[name] = f"{entry}:{inherited}" if inherited else entry

    def detach(self, cluster: Cluster) -> None:
        """Make the cluster run its own pglz from its next start on."""
        for name in (*self._variables, *self._search_lists):
            del cluster.environment[name]
            if name in os.environ:
                cluster.environment[name] = os.environ[name]

    def forget_calls(self) -> None:
        """Count from zero. No server that is attached may be running."""
        self._counters.write_bytes(bytes(server_hook.COUNTERS_BYTES))

    def calls(self) -> dict[Op, int]:
        """How often each kernel has been called so far, by all processes, living or not."""
        totals = server_hook.total_calls(self._counters.read_bytes())
        return {op: totals[op] for op in self.ops}


def _prove_every_call_site(preload: Preload, cluster: Cluster) -> None:
    """Make the server use pglz in each of its five ways, and see each reach the kernel."""

    @contextlib.contextmanager
    def expecting(op: Op, work: str) -> Iterator[None]:
        before = preload.calls()
        yield
        if op in preload.ops and preload.calls()[op] == before[op]:
            raise UnavailableError(
                f"PostgreSQL {cluster.installation.version} in {cluster.installation.bindir} "
                f"does not call pglz_{op} when it {work}. This build has inlined pglz, so no "
                "kernel can replace it; give --pg a build without link-time optimisation"
            )

    # One session does all, and the first statements fill its caches, since reading the catalogs
    # may decompress too.
    with cluster.connect() as session:
        session.execute("create table proof (body text); create table pages (n int)")
        insert = "insert into proof values (repeat('proof ', 1000))"
        uses: list[tuple[Op, str, str]] = [
            ("compress", "stores a value", insert),
            ("decompress", "reads a value", "select body || '' from proof"),
            ("decompress", "reads a prefix", "select substr(body, 1, 9) from proof"),
        ]
        for op, work, statement in uses:
            session.execute(statement)
            with expecting(op, work):
                session.execute(statement)
        session.execute("insert into pages select 1 from generate_series(1, 100)")
        session.execute("set wal_compression = on")
        session.execute("checkpoint")
        with expecting("compress", "writes a page image"):
            session.execute("insert into pages values (1)")
    cluster.crash()
    with expecting("decompress", "restores a page image"):
        cluster.start()


@contextlib.contextmanager
def preloaded(kernels: Sequence[Kernel], installation: Installation) -> Iterator[Preload]:
    """Make `kernels` ready for servers of `installation`, or refuse a build that bypasses them.

    The kernels must have passed their checks, since a small cluster runs them at once.
    """
    if not server_hook.RUNS_HERE:
        raise UnavailableError(
            f"a kernel runs inside a server only on x86-64 and AArch64, not {platform.machine()}"
        )
    if installation.major < _OLDEST_MAJOR:
        raise UnavailableError(
            f"a kernel runs inside a server only from PostgreSQL {_OLDEST_MAJOR} on, "
            f"and this is {installation.version}"
        )
    check_scratch_runs_code()
    with scratch_folder() as folder:
        if {":", ";"} & set(str(folder)):
            raise unfit_tmpdir("has a : or ; in its name", "a folder with a plainer name")
        preload = Preload(kernels, folder)
        settings = dict(_SETTINGS_OF_THE_PROOF)
        if installation.major < 14:  # These know no other method.
            del settings["default_toast_compression"]
        with temporary_cluster(installation, settings, segment_mib=1) as cluster:
            preload.attach(cluster)
            cluster.restart()
            _prove_every_call_site(preload, cluster)
        preload.forget_calls()
        yield preload
