"""Profiles for Python programs: each job's result, with a way to save its folder."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ParamSpec

import msgspec

from replay.jobs.profile import live, recorded
from replay.report import flame
from replay.report.views import profile as view
from replay.results import saved
from replay.results.profile import ProfileResult
from replay.results.words import printable
from replay.system import outputs
from replay.system.files import StrPath

FILE_NAMES = (
    "flamegraph.svg",
    "flamegraph-by-query.svg",
    "difference.svg",
    "stacks.folded",
    "speedscope.json",
    saved.FILE_NAME,
)

Parameters = ParamSpec("Parameters")


def _speedscope(stacks: Mapping[str, int], name: str) -> str:
    frames: dict[str, int] = {}
    samples = [[frames.setdefault(f, len(frames)) for f in stack.split(";")] for stack in stacks]
    profile = {"type": "sampled", "name": name, "unit": "none", "startValue": 0}
    profile |= {"endValue": sum(stacks.values()), "samples": samples, "weights": [*stacks.values()]}
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "shared": {"frames": [{"name": frame} for frame in frames]},
        "profiles": [profile],
    }
    return json.dumps(document, separators=(",", ":"))


def write_files(result: ProfileResult, folder: Path, against: ProfileResult | None = None) -> None:
    """Fill the draft of a profile's folder."""
    folder.mkdir(exist_ok=True)
    outputs.write_text(folder / "flamegraph.svg", flame.svg(view.flame(result)))
    if result.stacks_by_query:
        by_query = flame.svg(view.flame_by_query(result))
        outputs.write_text(folder / "flamegraph-by-query.svg", by_query)
    if against is not None:
        outputs.write_text(folder / "difference.svg", flame.svg(view.difference(against, result)))
    with (folder / "stacks.folded").open("w", encoding="utf-8") as file:
        for stack, samples in result.folded.items():
            file.write(f"{stack if stack.isprintable() else printable(stack)} {samples}\n")
    outputs.write_text(folder / "speedscope.json", _speedscope(result.folded, result.workload))
    saved.save(result, folder / saved.FILE_NAME)


class Profile(ProfileResult):
    def save(self, folder: StrPath, *, against: StrPath | ProfileResult | None = None) -> None:
        """Write the flame graph, the stacks and the result. `against` adds their difference."""
        with self.guard:
            before = None if against is None else recorded.saved_or_recorded(against)
            with outputs.output_folder(folder, stale=FILE_NAMES) as draft:
                write_files(self, draft, before)


def savable(job: Callable[Parameters, ProfileResult]) -> Callable[Parameters, Profile]:
    """The job, with a result that can be saved, though never over a file that the job read."""

    @functools.wraps(job)
    def run(*arguments: Parameters.args, **options: Parameters.kwargs) -> Profile:
        with outputs.Guard():
            return Profile(**msgspec.structs.asdict(job(*arguments, **options)))

    return run


profile_command = savable(live.profile_command)
profile_file = savable(recorded.profile_file)
profile_process = savable(live.profile_process)
profile_server = savable(live.profile_server)
