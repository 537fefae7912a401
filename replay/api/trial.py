"""A trial for Python programs: its result, with a way to save its folder."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, ParamSpec

import msgspec

from replay.api.profile import write_files
from replay.errors import InputError
from replay.jobs.bench import pyperf_files
from replay.jobs.trial.comparison import Comparison
from replay.jobs.trial.engine.rounds import Cost
from replay.jobs.trial.run import Outcome, run_trial
from replay.results import saved
from replay.results.trial import BASELINE, TrialResult
from replay.system import outputs
from replay.system.files import StrPath

_PYPERF_FOLDERS: dict[Cost, str] = {"cpu_seconds": "cpu", "latency_seconds": "latency"}

Parameters = ParamSpec("Parameters")


def _stems(labels: Sequence[str]) -> list[str]:
    return [Path(name).stem for name in pyperf_files.file_names(labels)]


def _earlier_files(folder: StrPath) -> list[str]:
    """Read outside any guard, since the earlier result is no input of this one."""
    with contextlib.suppress(InputError):
        return contextvars.Context().run(saved.load, folder, TrialResult).files
    return []


class Trial(TrialResult, kw_only=True):
    in_memory: ClassVar[tuple[str, ...]] = ("comparisons",)

    comparisons: list[Comparison]

    def _write_timings(self, draft: Path) -> None:
        """A file for each arm and a benchmark for each script, as compare_to pairs them."""
        arms = [arm.arm for arm in self.arms]
        for cost, folder in _PYPERF_FOLDERS.items():
            (draft / folder).mkdir()
            for arm, name in zip(arms, pyperf_files.file_names(arms), strict=True):
                benchmarks = [
                    pyperf_files.benchmark(
                        each.measured.task, [[value] for value in each.measured.samples(arm, cost)]
                    )
                    for each in self.comparisons
                ]
                outputs.write_text(draft / folder / name, pyperf_files.suite_text(benchmarks))

    def _write_profiles(self, draft: Path) -> None:
        scripts = _stems([script.script for script in self.scripts])
        arms = [arm.arm for arm in self.arms]
        folders = dict(zip(arms, _stems(arms), strict=True))
        for script, comparison in zip(scripts, self.comparisons, strict=True):
            for arm, profile in comparison.profiles.items():
                folder = draft / "profiles" / script / folders[arm]
                folder.mkdir(parents=True)
                before = None if arm == BASELINE else comparison.profiles.get(BASELINE)
                write_files(profile, folder, before)

    def save(self, folder: StrPath) -> None:
        """Write the result, the timings as pyperf files, and the profiles if there are any."""
        stale = _earlier_files(folder)
        with self.guard, outputs.output_folder(folder, stale) as draft:
            self._write_timings(draft)
            self._write_profiles(draft)
            self.files = sorted(str(f.relative_to(draft)) for f in draft.rglob("*") if f.is_file())
            saved.save(self, draft / saved.FILE_NAME)


def _savable(job: Callable[Parameters, Outcome]) -> Callable[Parameters, Trial]:
    @functools.wraps(job)
    def run(*arguments: Parameters.args, **options: Parameters.kwargs) -> Trial:
        with outputs.Guard():
            outcome = job(*arguments, **options)
            return Trial(**msgspec.structs.asdict(outcome.result), comparisons=outcome.comparisons)

    return run


trial = _savable(run_trial)
