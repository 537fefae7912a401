"""Run the checking and timing processes, and outlive whatever a kernel does to them."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pyperf

from replay.errors import ReplayError
from replay.jobs.bench import handover
from replay.jobs.bench.handover import IDLE, Checked, Contest, Heartbeat
from replay.jobs.bench.measurements import WorkerRun
from replay.model.blobs import Array
from replay.system import processes
from replay.system.progress import Progress

SECONDS_FOR_ANY_CALL = 5.0
_SECONDS_FOR_A_BYTE = 2e-6  # Fifty times what the slowest known kernel needs.
_POLL_SECONDS = 0.05


class KernelFaultError(Exception):
    """A kernel crashed, hung or changed its answers. The message says which."""

    def __init__(self, problem: str, heartbeat: Heartbeat) -> None:
        super().__init__(problem)
        self.contestant, self.call = heartbeat.contestant, heartbeat.call


class Supervisor:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self._folder = folder
        self._progress = progress
        self._heartbeat = Heartbeat(folder, create=True)

    def _wait(
        self, child: subprocess.Popen[bytes], patience: float, tick: Callable[[], None]
    ) -> None:
        last_beat, waited = None, 0.0
        while child.poll() is None:
            time.sleep(_POLL_SECONDS)
            tick()
            beat = self._heartbeat.cells.tolist()
            # Polls are counted, not the clock, so that a suspended job is not taken for a hang.
            waited = waited + _POLL_SECONDS if beat == last_beat else 0
            last_beat = beat
            if waited > patience and self._heartbeat.contestant != IDLE:
                raise KernelFaultError(f"hung for {patience:.0f} seconds", self._heartbeat)

    def _run(self, command: list[str], call_bytes: int, tick: Callable[[], None]) -> None:
        environment = os.environ | processes.ONE_BLAS_THREAD
        self._heartbeat.enter(IDLE)
        log = self._folder / "log"
        with (
            log.open("wb") as errors,
            processes.child(
                command, stdout=subprocess.DEVNULL, stderr=errors, env=environment
            ) as child,
        ):
            self._wait(child, SECONDS_FOR_ANY_CALL + _SECONDS_FOR_A_BYTE * call_bytes, tick)
        ending = processes.describe_exit(child.returncode)
        if self._heartbeat.contestant != IDLE:
            with log.open(errors="replace") as said:
                unsteady = any(handover.UNSTEADY in line for line in said)
            problem = handover.UNSTEADY if unsteady else f"crashed: its process {ending}"
            raise KernelFaultError(problem, self._heartbeat)
        if child.returncode:
            said_last = processes.last_lines(log.read_text(errors="replace"), 3)
            raise ReplayError(f"a worker {ending}:\n{said_last}")

    def check(self, contest: Contest) -> list[Checked]:
        handover.save(contest, self._folder / "contest")
        checked: list[Checked] = []

        def collect() -> None:
            while (path := self._folder / f"checked-{len(checked)}").exists():
                checked.append(handover.load(path))
            self._progress("checking kernels", len(checked) / len(contest.contestants))

        while len(checked) < len(contest.contestants):
            command = processes.python_module("replay.jobs.bench.checker")
            command += [str(self._folder), str(len(checked))]
            try:
                self._run(command, int(contest.raw.sizes.max()), collect)
            except KernelFaultError as fault:
                collect()
                checked.append(Checked(fault=str(fault), call=fault.call))
            collect()
        return checked

    def _finished_workers(self) -> list[Path]:
        return list(self._folder.glob("times-*"))

    def time(
        self, contest: Contest, returned: list[Array], count: int, options: list[str]
    ) -> list[WorkerRun]:
        """`count` more workers, with these pyperf options. Calls must give what they `returned`."""
        handover.save(contest, self._folder / "contest")
        handover.save(returned, self._folder / "returned")
        output = self._folder / "rounds.json"
        output.unlink(missing_ok=True)
        command = [*processes.python_module("replay.jobs.bench.worker"), str(self._folder)]
        command += [f"--processes={count}", f"--output={output}", "--quiet", "--copy-env", *options]
        earlier = len(self._finished_workers())

        def tick() -> None:
            self._progress("timing", (len(self._finished_workers()) - earlier) / (count + 1))

        self._run(command, max(int(contest.raw.sizes[part].sum()) for part in contest.parts), tick)
        runs = []
        for run in pyperf.Benchmark.load(str(output)).get_runs():
            metadata = run.get_metadata()
            times = handover.load(self._folder / f"times-{metadata.pop('worker')}")
            runs.append(WorkerRun(metadata, [loops for loops, _ in run.warmups], times))
        return runs
