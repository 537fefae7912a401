"""What the studies share: their setting, their servers, and what they have found so far."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from replay.errors import ReplayError, UnavailableError
from replay.jobs.bench.suite import Benchmark
from replay.jobs.profile import perf
from replay.jobs.trial.engine import profiles
from replay.jobs.trial.engine.kernel_check import checked_kernels
from replay.jobs.trial.engine.rounds import Measured
from replay.jobs.trial.engine.server import Arm, Server, loaded
from replay.jobs.trial.engine.tasks import Task
from replay.kernels.kernel import Op
from replay.postgres.connection import sql_file
from replay.postgres.installation import Installation
from replay.results.case import Graph, Paragraph, StudyBlock
from replay.results.document import Cell
from replay.results.profile import ProfileResult
from replay.system.progress import Progress

Size = Literal["tiny", "default", "published"]

DEFAULT_KERNEL = "pglz-fast"


def sql(name: str, **values: object) -> str:
    """One of the studies' .sql files. The values are ours, never a user's."""
    return sql_file(__package__, f"{name}.sql").decode().format(**values)


def require_stored(what: str, found: object, meant: object) -> None:
    if found != meant:
        raise ReplayError(f"{what} came out as {found}, not {meant}, so the study would be wrong")


def file_name(*words: str) -> str:
    """The name under which a profile or a benchmark is saved."""
    return re.sub(r"[^\w.]+", "-", " ".join(words), flags=re.ASCII)


@dataclass
class Study:
    installations: list[Installation]
    size: Size
    kernels: list[str]  # As the user gave them.
    progress: Progress
    answer: str = ""
    blocks: list[StudyBlock] = field(default_factory=list)
    rows: list[dict[str, Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    profiles: dict[str, ProfileResult] = field(default_factory=dict)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    attributed: ProfileResult | None = None

    @property
    def installation(self) -> Installation:
        return self.installations[0]

    @property
    def effort(self) -> Literal["fast", "default"]:
        return "default" if self.size == "published" else "fast"

    def say(self, text: str) -> None:
        self.blocks.append(Paragraph(text))

    def draw(self, title: str, name: str, before: str | None = None) -> None:
        """Show the profile `name`, or its difference from `before`, if they were recorded."""
        if name in self.profiles and (before is None or before in self.profiles):
            self.blocks.append(Graph(title, name, before))

    def _kernel_arms(self, pglz: Arm, needed: Op | None) -> list[Arm]:
        """Two builds are compared by themselves, unless the user names a kernel too."""
        usual = [DEFAULT_KERNEL] if len(self.installations) == 1 else []
        arms = []
        for spec in self.kernels or usual:
            self.progress(f"checking {spec}", None)
            kernels = checked_kernels(spec, self.installation)
            if needed and all(kernel.op != needed for kernel in kernels):
                raise ReplayError(f"{spec} cannot {needed}, which is what this study measures")
            arms.append(replace(pglz, name=spec, kernels=kernels))
        return arms

    @contextlib.contextmanager
    def servers(
        self, stock: Sequence[Arm], pglz: Arm, needed: Op | None, load: Callable[[Server], object]
    ) -> Iterator[list[Server]]:
        """The `stock` arms, then one like `pglz` for each kernel. A kernel must have `needed`."""
        with contextlib.ExitStack() as stack:
            try:
                arms = [*stock, *self._kernel_arms(pglz, needed)]
                servers = stack.enter_context(loaded(arms, load, self.progress))
            except UnavailableError as error:
                if self.kernels:
                    raise
                servers = stack.enter_context(loaded(stock, load, self.progress))
                self.notes.append(f"{DEFAULT_KERNEL} is left out: {error}.")
            yield servers

    def count_calls(self, servers: Sequence[Server], runs: Sequence[Measured], op: Op) -> None:
        """Say how often each kernel ran while it was timed, which proves that it was used."""
        for arm in (server.arm for server in servers):
            if any(kernel.op == op for kernel in arm.kernels):
                calls = sum(run.kernel_calls(arm.name)[op] for run in runs)
                require_stored(f"whether the server called {arm.name}", calls > 0, True)
                self.notes.append(
                    f"While it was timed, the server called {arm.name} {calls:,} times to {op}."
                )

    @functools.cached_property
    def can_profile(self) -> bool:
        try:
            perf.require()
        except UnavailableError as error:
            self.notes.append(f"There are no profiles, shares or projections, because {error}.")
            return False
        return True

    def profile(
        self, key: str, server: Server, task: Task, seconds: float, only: str = ""
    ) -> ProfileResult | None:
        """It is kept as `file_name(key, the arm's name)`. `only` keeps one kind of process."""
        if not self.can_profile:
            return None
        name = file_name(key, server.arm.name)
        self.progress(f"profiling {task.name} with {server.arm.name}", None)
        try:
            result = profiles.profile(server, task, seconds, only)
        except UnavailableError as error:
            self.notes.append(f"There is no profile {name}, because {error}.")
            return None
        if result is not None:
            result.workload = f"{task.name}, with {server.arm.name}"
            self.profiles[name] = result
        return result
