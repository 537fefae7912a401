"""Results on stdout, progress on stderr."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from replay.system.processes import program_name
from replay.system.progress import Progress, silent

if TYPE_CHECKING:
    from replay.results.base import Result


def command_line() -> str:
    """As typed, but without a connection string, a variable or a profiled command's arguments."""
    arguments, shown = iter(click.get_current_context().obj["arguments"]), ["replay"]
    for argument in arguments:
        option, equals, _ = argument.partition("=")
        if option in ("--dsn", "--scheduler", "--define", "-D"):
            shown += [option, "..."]
            if not equals:
                next(arguments, None)
        elif argument.startswith("-D"):
            shown += ["-D", "..."]
        elif argument == "--" and click.get_current_context().obj["command"]:
            shown += ["--", program_name(next(arguments)), "..."]
            break
        else:
            shown.append(argument)
    return shlex.join(shown)


def show(result: "Result", as_json: bool) -> None:
    from replay.report import text, views
    from replay.results import saved

    result.header.command = command_line()
    printed = saved.dumps(result.to_json()) if as_json else text.terminal(views.document_of(result))
    click.echo(printed.encode(sys.stdout.encoding, "backslashreplace"), nl=False)


@contextlib.contextmanager
def progress_bar(*, shown: bool = True) -> Iterator[Progress]:
    if not shown or not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    with progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=2,  # Drawing competes with what is being timed.
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("starting", total=None)

        def update(activity: str, done: float | None) -> None:
            bar.tasks[0].total = None if done is None else 1.001
            bar.update(task, description=activity, completed=done or 0)

        yield update
