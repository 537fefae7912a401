"""A filled server for each arm."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import psutil
from psycopg.conninfo import make_conninfo

from replay.errors import ReplayError
from replay.jobs.capture.server import datums
from replay.jobs.trial import arms as arm_choice
from replay.jobs.trial import notes
from replay.jobs.trial.clone import database, dump
from replay.jobs.trial.clone.fill import fill
from replay.jobs.trial.clone.schema import CopyError
from replay.jobs.trial.clone.source import Source
from replay.jobs.trial.engine import kernel_check
from replay.jobs.trial.engine.script import Script, ScriptError
from replay.jobs.trial.engine.server import Arm, Server, started
from replay.model.selection import EVERYTHING
from replay.model.summary import Summary
from replay.postgres.connection import read_only
from replay.results.trial import FailedArm
from replay.system.files import scratch_folder
from replay.system.progress import Progress, silent

_CHECKED_BYTES = 16 << 20  # Of the user's own values, on which a kernel is checked.
_FEWEST_BUFFER_BYTES = 128 << 20


@dataclass
class Copies:
    servers: list[Server] = field(default_factory=list)  # The baseline comes first.
    compressed_values: dict[str, dict[str, int]] = field(default_factory=dict)  # By arm and method.
    failed: list[FailedArm] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(
        self, server: Server, dumped: dump.Dump, scripts: Sequence[Script], buffer_bytes: int
    ) -> None:
        filled = fill(server, dumped, buffer_bytes)
        self.notes += [note for note in filled.notes if note not in self.notes]
        for script in scripts:
            script.try_once(server)
        self.servers.append(server)
        self.compressed_values[server.arm.name] = dict(filled.compressed_values)


def _buffer_bytes(source: Source, arms: int) -> int:
    """All servers run at once. More than their data can fill would only slow each start."""
    data_bytes = sum(table.budget_bytes * table.share for table in source.tables)
    affordable = psutil.virtual_memory().available / 2 / arms
    return int(max(min(affordable, 16 * data_bytes), _FEWEST_BUFFER_BYTES))


def _check_kernels(arms: Sequence[Arm], baseline: Server, seed: int) -> None:
    if kernels := [kernel for arm in arms for kernel in arm.kernels]:
        baseline.start_afresh()
        dsn = make_conninfo(baseline.cluster.dsn, dbname=baseline.database)
        with read_only(dsn) as connection:
            own_data = list(
                datums(
                    connection, EVERYTHING, Summary(), _CHECKED_BYTES, seed, silent, catalogs=False
                )
            )
        baseline.halt()
        kernel_check.check(kernels, baseline.arm.installation, own_data)


def _with_likely_causes(error: ReplayError, source: Source, copies: Copies) -> ReplayError:
    causes = [*notes.left_out(source), *copies.notes]
    if re.search("relation .* does not exist", str(error)) and isinstance(error, ScriptError):
        causes.append("If the source has that table, name it with --table.")
    if re.search(r"no parameter \$|bind message supplies", str(error)):
        causes.append("Write a value or a pgbench variable, such as :id, in place of each $1.")
    if "invalid command in command" in str(error):
        causes.append("A script may have pgbench's backslash commands, but not those of psql.")
    if any(table.share < 1 for table in source.tables):
        causes.append("The copy is a sample. If the script needs every row, raise --budget.")
    return ReplayError("\n".join([str(error), *causes]))


@contextlib.contextmanager
def made(
    dsn: str,
    source: Source,
    arms: Sequence[Arm],
    scripts: Sequence[Script],
    seed: int,
    progress: Progress,
) -> Iterator[Copies]:
    """With the baseline as the only arm, the usual methods are added."""
    copies, (now, *others) = Copies(), arms
    with contextlib.ExitStack() as stack:

        def start(arm: Arm) -> Server:
            return stack.enter_context(
                started(arm, database.initdb_options(source, arm.installation))
            )

        progress("starting a server", None)
        baseline = start(now)
        arm_choice.check_settings(others, baseline)
        with scratch_folder() as folder:
            dumped = dump.read(dsn, source, now.installation, folder, seed, progress)
            offered = baseline.cluster.choices("default_toast_compression")
            others = others or arm_choice.by_default(source, now, offered)
            buffer_bytes = _buffer_bytes(source, 1 + len(others))
            progress(f"loading {now.name}", 0)
            try:
                copies.add(baseline, dumped, scripts, buffer_bytes)
            except (CopyError, ScriptError) as error:
                raise _with_likely_causes(error, source, copies) from error
            progress("checking the kernels", None)
            _check_kernels(others, baseline, seed)
            for done, arm in enumerate(others, 1):
                progress(f"loading {arm.name}", done / (1 + len(others)))
                server = start(arm)
                try:
                    copies.add(server, dumped, scripts, buffer_bytes)
                except CopyError as error:
                    server.halt()
                    copies.failed.append(FailedArm(arm.name, str(error)))
        if len(copies.servers) == 1:
            reasons = (f"{each.arm} cannot hold the data: {each.reason}" for each in copies.failed)
            raise ReplayError("\n".join(reasons))
        copies.notes += notes.on_the_copy(source, copies.servers, buffer_bytes)
        yield copies
