"""Run one script in all arms: compare its rows, time it, and maybe profile it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from replay.jobs.trial.engine.rounds import Measured
from replay.jobs.trial.engine.script import Script
from replay.jobs.trial.engine.server import Server
from replay.jobs.trial.returned_rows import Returned, observe
from replay.results.profile import ProfileResult
from replay.results.trial import FileRow, TrialRow, TrialScript

_MOST_COMPARED = 200  # Transactions, whose rows are compared.


@dataclass
class Comparison:
    measured: Measured
    returned: Returned  # In the first arm.
    same_rows: dict[str, bool]  # By arm. Empty if the rows cannot be compared.
    profiles: dict[str, ProfileResult] = field(default_factory=dict)

    def script(self) -> TrialScript:
        rounds = next(iter(self.measured.rounds.values()))
        return TrialScript(
            script=self.measured.task,
            writes=self.returned.writes,
            rounds=len(rounds),
            transactions=rounds[0].transactions,
        )

    def rows(self, comparisons: int) -> list[TrialRow]:
        """A verdict allows for all the `comparisons` of a trial, so that one in 20 trials errs."""
        measured, rows = self.measured, list[TrialRow]()
        for arm in measured.rounds:
            is_baseline = not rows
            by_cpu, by_latency = measured.speedup(arm), measured.speedup(arm, "latency_seconds")
            profile = self.profiles.get(arm)
            rows.append(
                TrialRow(
                    script=measured.task,
                    arm=arm,
                    speedup=by_cpu.ratio(),
                    speedup_interval=None if is_baseline else by_cpu.ratio_interval(),
                    verdict="reference" if is_baseline else by_cpu.verdict(comparisons),
                    cpu_seconds=measured.cost(arm).ratio(),
                    cpu_seconds_interval=measured.cost(arm).ratio_interval(),
                    latency_seconds=measured.cost(arm, "latency_seconds").ratio(),
                    latency_speedup=by_latency.ratio(),
                    latency_speedup_interval=None if is_baseline else by_latency.ratio_interval(),
                    buffers=measured.mean(arm, "buffers"),
                    wal_bytes=measured.mean(arm, "wal_bytes"),
                    same_rows=self.same_rows.get(arm),
                    kernel_calls=measured.kernel_calls(arm),
                    profile=None if profile is None else profile.overview(),
                )
            )
        return rows

    def against_first_file(self, files: Sequence[str], comparisons: int) -> list[FileRow]:
        """The user's files share a compiler and flags, so this is the fair test of a patch."""
        speedups = {arm: self.measured.speedup(arm, against=files[0]) for arm in files[1:]}
        return [
            FileRow(
                script=self.measured.task,
                arm=arm,
                against=files[0],
                speedup=speedup.ratio(),
                speedup_interval=speedup.ratio_interval(),
                verdict=speedup.verdict(comparisons),
            )
            for arm, speedup in speedups.items()
        ]


def compare_rows(
    servers: Sequence[Server], script: Script, measured: Measured, seed: int
) -> Comparison:
    baseline, *others = servers
    timed = measured.rounds[baseline.arm.name][0].transactions
    transactions = min(timed, _MOST_COMPARED)
    expected = observe(baseline, script, transactions, seed)
    if expected.writes:
        if timed > transactions:  # It may run out of rows only later in a round.
            expected = observe(baseline, script, timed, seed)
        return Comparison(measured, expected, {})
    same = {baseline.arm.name: True}
    for server in others:
        same[server.arm.name] = observe(server, script, transactions, seed) == expected
    if not all(same.values()) and observe(baseline, script, transactions, seed) != expected:
        same = {}  # It returns the time of day, or the like.
    return Comparison(measured, expected, same)
