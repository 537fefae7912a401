import os
from typing import Any

import click

from replay.cli import options, output
from replay.system.outputs import check_output_folder


@click.command("profile")
@click.argument("inputs", metavar="[INPUT...] [-- COMMAND...]", nargs=-1)
@click.option("--pid", type=click.IntRange(1, 2**22), metavar="PID", help="With its children.")
@click.option("--dsn", help="A server on this machine.")
@click.option("--from", "file", metavar="FILE", help="perf.data, perf script, folded or py-spy.")
@click.option("-k", "--kernel", metavar="KERNEL", help="For INPUT. [default: postgres]")
@click.option("--duration", "seconds", type=options.SECONDS, metavar="SECONDS")
@click.option("--with", "profiler", type=click.Choice(["perf", "py-spy"]))
@click.option("-o", "--output", "folder", metavar="DIR", help="Write flame graph, stacks, result.")
@click.option("--against", metavar="DIR|FILE", help="With -o: draw the difference from this one.")
@options.reading
@options.json
@options.pg
def command(
    inputs: tuple[str, ...],
    pid: int | None,
    dsn: str | None,
    file: str | None,
    kernel: str | None,
    seconds: float | None,
    profiler: Any,
    folder: str | None,
    against: str | None,
    reading: Any,
    as_json: bool,
    pg: str | None,
) -> None:
    """Measure the share of decompression, and draw a flame graph.

    Profiles the replay of INPUT, a process, a server, or COMMAND. With --pid or --dsn, COMMAND is
    the client that loads it, and is not profiled.
    """
    program = click.get_current_context().obj["command"]
    is_client = pid is not None or dsn is not None
    given = {"INPUT": inputs, "pid": pid, "dsn": dsn, "from": file}
    options.exactly_one(**given, COMMAND=() if is_client else tuple(program))
    options.only_with("INPUT", inputs, "kernel", *options.READING_NAMES)
    options.only_with("a new recording", not file, "seconds", "profiler")
    options.only_with("-o", folder, "against")
    if dsn is not None and profiler == "py-spy":
        raise click.UsageError("py-spy profiles only Python; a server needs perf")
    if folder:
        check_output_folder(folder)
    from replay.jobs.profile import run
    from replay.results import untyped as results

    earlier = None
    if against:
        saved = os.path.isdir(against) or against.endswith(results.FILE_NAME)
        earlier = results.load(against, "profile") if saved else run.profile_file(against).to_json()
    with output.progress_bar(shown=not program) as progress:  # A command has the terminal.
        if file:
            result = run.profile_file(file)
        elif dsn is not None:
            result = run.profile_server(dsn, seconds=seconds, command=program, progress=progress)
        elif pid:
            result = run.profile_process(
                pid, seconds=seconds, command=program, profiler=profiler, progress=progress
            )
        elif program:
            result = run.profile_command(program, seconds=seconds, profiler=profiler)
        else:
            how = {"reading": reading, "profiler": profiler, "pg": pg, "progress": progress}
            result = run.profile_replay(inputs, kernel, seconds=seconds, **how)
    try:
        if folder:
            result.save(folder, against=earlier, command=output.command_line())
    finally:
        output.show(result, as_json)
