"""Find the programs and libraries of an installed PostgreSQL."""

import contextlib
import functools
import glob
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from replay.errors import ReplayError, UnavailableError
from replay.system import processes
from replay.system.files import StrPath

_USUAL_PLACES = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
)


@dataclass(frozen=True)
class Installation:
    bindir: Path

    def program(self, name: str) -> Path:
        path = self.bindir / name
        if not path.exists():
            raise UnavailableError(f"{self.bindir} has no {name}; choose another with --pg BINDIR")
        return path

    @functools.cached_property
    def version(self) -> str:
        name = "postgres" if (self.bindir / "postgres").exists() else "pg_config"
        printed = processes.run([self.program(name), "--version"])
        found = re.search(r"\d+(\.\d+|[a-z]+\d*)*", printed)
        if not found:
            raise UnavailableError(f"{self.bindir / name} prints no version")
        return found[0]

    @property
    def major(self) -> int:
        return int(re.split(r"\D", self.version)[0])

    def common_archive(self) -> Path:
        """The static library that holds PostgreSQL's own pglz."""
        folders = processes.run([self.program("pg_config"), "--pkglibdir", "--libdir"])
        for name in ("libpgcommon_shlib.a", "libpgcommon.a"):
            for folder in folders.splitlines():
                if Path(folder, name).exists():
                    return Path(folder, name)
        raise UnavailableError(
            f"PostgreSQL {self.version} has no libpgcommon_shlib.a; "
            f"install postgresql-server-dev-{self.major}"
        )


def _candidates() -> Iterator[Path]:
    if server := shutil.which("postgres"):
        yield Path(server).resolve().parent
    if pg_config := shutil.which("pg_config"):
        with contextlib.suppress(ReplayError):  # Debian's wrapper fails without a -dev package.
            yield Path(processes.run([pg_config, "--bindir"]).strip())
    for pattern in _USUAL_PLACES:
        newest_first = sorted(
            glob.glob(pattern), key=lambda path: [-int(n) for n in re.findall(r"\d+", path)]
        )
        yield from map(Path, newest_first)


def find_major(major: int) -> Installation:
    """The first installation of this major version on this machine."""
    for folder in _candidates():
        if (folder / "initdb").exists() and Installation(folder).major == major:
            return Installation(folder)
    raise UnavailableError(
        f"found no PostgreSQL {major} on this machine, and a copy needs the source's major "
        f"version; install the package postgresql-{major}, or give --pg BINDIR"
    )


def find(bindir: StrPath | None = None, program: str = "initdb") -> Installation:
    """The installation at `bindir`, or else the first with `program` on this machine."""
    if bindir is not None:
        if not Path(bindir, program).exists():
            raise ReplayError(f"--pg {bindir}: no {program} there; give PostgreSQL's bin folder")
        return Installation(Path(bindir).resolve())
    for folder in _candidates():
        if (folder / program).exists():
            return Installation(folder)
    raise UnavailableError(
        f"found no PostgreSQL on PATH or in {', '.join(_USUAL_PLACES)}; "
        "install the package postgresql, or give --pg BINDIR"
    )
