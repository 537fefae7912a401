"""What the studies share: their setting, and the form of their findings."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from replay.errors import ReplayError, UnavailableError
from replay.jobs.profile import perf
from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.result import profile_result
from replay.model.intervals import Estimate
from replay.postgres.connection import sql_file
from replay.postgres.installation import Installation
from replay.results.profile import ProfileResult
from replay.system.files import Json
from replay.system.progress import Progress

Size = Literal["tiny", "default", "published"]
Arm = TypeVar("Arm")


def sql(name: str, **values: object) -> str:
    """One of the studies' .sql files. The values are ours, never a user's."""
    return sql_file(__package__, f"{name}.sql").decode().format(**values)


def alternating(arms: Sequence[Arm], rounds: int) -> Iterator[Arm]:
    """A, B, then B, A, and so on, so that drift hits all alike."""
    for number in range(rounds):
        yield from reversed(arms) if number % 2 else arms


def mean_of(name: str, samples: Sequence[float]) -> Json:
    """The geometric mean, so that the interval of a time cannot reach below zero."""
    estimate = Estimate.of(np.log(np.maximum(samples, 1e-9)))
    return {name: estimate.ratio(), f"{name}_interval": estimate.ratio_interval()}


def ratio_of(name: str, above: Sequence[float], below: Sequence[float]) -> Json:
    """Paired by round."""
    return mean_of(name, np.divide(above, below).tolist())


def share_of(name: str, profile: ProfileResult | None, direction: str) -> Json:
    found = profile[direction] if profile else {}
    return {name: found.get("share"), f"{name}_interval": found.get("interval")}


def require_stored(what: str, found: object, meant: object) -> None:
    if found != meant:
        raise ReplayError(f"{what} came out as {found}, not {meant}, so the study would be wrong")


@dataclass
class Study:
    installations: list[Installation]
    size: Size
    progress: Progress
    answer: str = ""
    blocks: list[Json] = field(default_factory=list)
    rows: list[Json] = field(default_factory=list)  # Of the first table.
    parts: dict[str, Any] = field(default_factory=dict)  # Saved beside the study's own result.
    differences: dict[str, str] = field(default_factory=dict)  # A profile, and the one before it.
    notes: list[str] = field(default_factory=list)

    @property
    def installation(self) -> Installation:
        return self.installations[0]

    @property
    def effort(self) -> Literal["fast", "default"]:
        return "default" if self.size == "published" else "fast"

    def say(self, text: str) -> None:
        self.blocks.append({"text": text})

    def table(self, title: str, columns: Sequence[tuple[str, ...]], rows: list[Json]) -> None:
        """A column is a key, a header, and for a number the name of its format."""
        self.rows = self.rows or rows
        self.blocks.append({"table": title, "columns": list(map(list, columns)), "rows": rows})

    def chart(self, title: str, unit: str, key: str, rows: list[Json], *names: str) -> None:
        """Bars for `key`, labelled by the first of `names` and coloured by the second."""
        points = [[r[names[0]], r[key], r[f"{key}_interval"], *map(r.get, names[1:])] for r in rows]
        self.blocks.append({"chart": title, "unit": unit, "points": points})

    def flame(self, title: str, name: str, before: str | None = None) -> None:
        """Shows the profile `name`, or its difference from `before`, if they were recorded."""
        if name in self.parts and (before is None or before in self.parts):
            self.blocks.append({"flame": title, "profile": name, "before": before})
            self.differences |= {name: before} if before else {}

    @functools.cached_property
    def can_profile(self) -> bool:
        try:
            perf.require()
        except UnavailableError as error:
            self.notes.append(f"There are no profiles, shares or projections, because {error}.")
            return False
        return True

    def profile(
        self, name: str, pid: int, seconds: float, work: Callable[[], object], only: str = ""
    ) -> ProfileResult | None:
        """Profile a server through `work`, which takes about `seconds` and is never a timed run.

        `only` keeps one kind of process.
        """
        whose = f"the {only} process" if only else "the server"
        if not self.can_profile:
            return None
        with contextlib.ExitStack() as stack:
            try:
                recorder = stack.enter_context(perf.attached(pid, whose, seconds=seconds))
            except UnavailableError as error:
                self.notes.append(f"There is no profile {name}, because {error}.")
                return None
            work()
        recording = recorder.recording
        if only:
            Analysis(recording).keep_only(only)
        if not recording.samples:
            return None
        self.parts[name] = result = profile_result(recording, "process")
        return result
