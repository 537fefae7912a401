"""A trial from start to end: copy the data for each arm, run the scripts, and compare."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from replay.errors import UnavailableError, check_choices
from replay.jobs.trial import arms as arm_choice
from replay.jobs.trial import copies, notes
from replay.jobs.trial import scripts as script_files
from replay.jobs.trial.clone.source import Source, describe
from replay.jobs.trial.clone.tables import share_budget
from replay.jobs.trial.comparison import Comparison, compare_rows
from replay.jobs.trial.copies import Copies
from replay.jobs.trial.engine import profiles
from replay.jobs.trial.engine.rounds import measure
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.returned_rows import is_repeatable
from replay.results.trial import TrialArm, TrialResult, TrialTable
from replay.sources.raw import parse_size
from replay.system.files import StrPath
from replay.system.progress import Progress, silent

DEFAULT_BUDGET = 256 << 20


class _Effort(NamedTuple):
    rounds: int
    turn_seconds: float
    seconds: float  # After this, a trial runs no more rounds than an interval needs.
    profile_seconds: float


_EFFORTS = {
    "fast": _Effort(4, 0.03, 40, 0.5),
    "default": _Effort(12, 0.08, 140, 2),
    "rigorous": _Effort(30, 0.25, 900, 5),
}


@dataclass(frozen=True)
class Outcome:
    result: TrialResult
    comparisons: list[Comparison]  # With each round's timings and the whole profiles.


def _several(given: StrPath | Sequence[StrPath]) -> list[str]:
    """One name or path may stand for a list of one."""
    one_or_more = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in one_or_more]


def _add_profiles(
    made: Copies,
    scripts: Sequence[Script],
    comparisons: Sequence[Comparison],
    seconds: float,
    progress: Progress,
) -> None:
    try:
        for done, (script, comparison) in enumerate(zip(scripts, comparisons, strict=True)):
            for server in made.servers:
                progress(f"profiling {script.name} in {server.arm.name}", done / len(scripts))
                if (profile := profiles.profile(server, script, seconds)) is not None:
                    comparison.profiles[server.arm.name] = profile
    except UnavailableError as error:
        made.notes.append(f"There are no shares or flame graphs, because {error}.")


def _result(
    source: Source, made: Copies, scripts: Sequence[Script], comparisons: Sequence[Comparison]
) -> TrialResult:
    arms = [server.arm for server in made.servers]
    files = [arm.name for arm in arms if any(kernel.from_user for kernel in arm.kernels)]
    count = len(comparisons) * (len(arms[1:]) + len(files[1:]))
    return TrialResult(
        postgres=source.version,
        results=[row for comparison in comparisons for row in comparison.rows(count)],
        against_first_file=[
            row for comparison in comparisons for row in comparison.against_first_file(files, count)
        ],
        scripts=[comparison.script() for comparison in comparisons],
        arms=[
            TrialArm(
                arm=server.arm.name,
                change=arm_choice.change_of(server.arm, made.servers[0].arm),
                postgres=server.arm.installation.version,
                size_bytes=server.size_bytes,
                load_seconds=server.load_seconds,
                compressed_values=made.compressed_values[server.arm.name],
                kernel_calls=server.kernel_calls(),
            )
            for server in made.servers
        ],
        failed_arms=made.failed,
        tables=[
            TrialTable(
                table=table.name,
                source_bytes=table.source_bytes,
                rows=table.rows,
                share=table.share,
            )
            for table in source.tables
        ],
        sampled=any(table.share < 1 for table in source.tables),
        notes=[
            *made.notes,
            *notes.on_single_runs(scripts),
            *(note for each in comparisons for note in notes.on_a_script(each, source)),
            *notes.on_writing(comparisons),
        ],
    )


def run_trial(
    dsn: str,
    scripts: StrPath | Sequence[StrPath],
    *,
    tables: str | Sequence[str] = (),
    budget: int | str = DEFAULT_BUDGET,
    methods: str | Sequence[str] = (),
    settings: str | Sequence[str] | Mapping[str, object] = (),
    kernels: StrPath | Sequence[StrPath] = (),
    pg: StrPath | Sequence[StrPath] | None = None,
    variables: Mapping[str, object] | None = None,
    protocol: Literal["simple", "extended", "prepared"] = "simple",
    effort: Literal["fast", "default", "rigorous"] = "default",
    profile: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Outcome:
    """Time `scripts` on private copies of the database: as it is now, and under each change."""
    start = time.monotonic()
    check_choices([effort], _EFFORTS)
    plan, budget_bytes = _EFFORTS[effort], parse_size(budget)
    if isinstance(settings, Mapping):
        settings = [f"{name}={value}" for name, value in settings.items()]
    tasks = script_files.read(_several(scripts), variables or {}, protocol, plan.turn_seconds)
    progress("finding the tables", None)
    texts = [task.text.decode(errors="replace") for task in tasks]
    source = describe(
        dsn, "\n".join([*texts, *map(str, (variables or {}).values())]), _several(tables)
    )
    for task in tasks:
        task.encoding = script_files.encoding_of(task, source.locale.encoding)
    share_budget(source.tables, budget_bytes)
    arms = arm_choice.asked_for(
        arm_choice.installations(source, _several(pg or ())),
        _several(methods),
        _several(settings),
        _several(kernels),
    )
    with copies.made(dsn, source, arms, tasks, seed, progress) as made:
        comparisons = []
        for done, task in enumerate(tasks):
            progress(f"trying {task.name} twice", None)
            task.is_repeatable = is_repeatable(made.servers[0], task)
            seconds = max(start + plan.seconds - time.monotonic(), 1) / (len(tasks) - done)
            measured = measure(
                made.servers, task, plan.rounds, seconds=seconds, seed=seed, progress=progress
            )
            progress(f"comparing the rows of {task.name}", None)
            comparisons.append(compare_rows(made.servers, task, measured, seed))
        if profile:
            _add_profiles(made, tasks, comparisons, plan.profile_seconds, progress)
        return Outcome(_result(source, made, tasks, comparisons), comparisons)
