"""Studies for Python programs: the job's result, with a way to save its folder."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from replay.api import profile
from replay.errors import InputError
from replay.jobs.bench.suite import Benchmark
from replay.jobs.cases import run
from replay.jobs.cases.study import Size
from replay.report.run import FORMATS, write_report
from replay.results import saved
from replay.results.case import CaseResult, Graph
from replay.results.profile import ProfileResult
from replay.system import outputs
from replay.system.files import StrPath
from replay.system.progress import Progress, silent


def _files_of_an_earlier_study(folder: StrPath) -> list[str]:
    with contextlib.suppress(InputError):
        return saved.load(Path(folder, saved.FILE_NAME), CaseResult).files
    return []


class Case(CaseResult, kw_only=True):
    in_memory: ClassVar[tuple[str, ...]] = ("whole_profiles", "benchmarks")

    whole_profiles: dict[str, ProfileResult]
    benchmarks: dict[str, Benchmark]

    def _write_parts(self, folder: Path) -> None:
        graphs = (block for block in self.blocks if isinstance(block, Graph))
        earlier = {each.profile: self.whole_profiles[each.before] for each in graphs if each.before}
        for name, result in self.whole_profiles.items():
            profile.write_files(result, folder / name, earlier.get(name))
        for name, benchmark in self.benchmarks.items():
            benchmark.save(folder / f"{name}.json")
        for form in FORMATS:
            write_report(self, folder / f"report.{form}")

    def save(self, folder: StrPath) -> None:
        """The result, its report in each format, and every profile and benchmark behind it."""
        stale = _files_of_an_earlier_study(folder)
        with self.guard, outputs.output_folder(folder, stale) as draft:
            self._write_parts(draft)
            written = (path for path in draft.rglob("*") if path.is_file())
            self.files = sorted(str(path.relative_to(draft)) for path in written)
            saved.save(self, draft / saved.FILE_NAME, compact=True)


def run_case(
    name: str,
    *,
    size: Size = "default",
    pg: StrPath | Sequence[StrPath] | None = None,
    kernels: StrPath | Sequence[StrPath] = (),
    progress: Progress = silent,
) -> Case:
    """`kernels` are measured in place of pglz-fast. Only toast-load takes two folders in `pg`."""
    with outputs.Guard():
        result, study = run.run_study(name, size, pg, kernels, progress)
        fields = msgspec.structs.asdict(result)
        return Case(**fields, whole_profiles=study.profiles, benchmarks=study.benchmarks)
