from pathlib import Path
from typing import Any

import click

from replay.cli import options, output
from replay.system.outputs import Guard, check_output_folder


@click.command("profile")
@click.argument("inputs", metavar="[INPUT...] [-- COMMAND...]", nargs=-1)
@click.option("--pid", type=click.IntRange(1, 2**22), metavar="PID", help="With its children.")
@click.option("--dsn", help="A server on this machine.")
@click.option("--from", "file", metavar="FILE", help="A recording; - for standard input.")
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
    """Measure the shares of decompression and TOAST, and draw a flame graph.

    Profiles the replay of INPUT, a process, a server, or COMMAND. With --pid or --dsn, COMMAND is
    the client that loads it, and is not profiled.
    """
    program = click.get_current_context().obj["command"]
    is_client = pid is not None or dsn is not None
    if file == "":
        raise click.UsageError("the name after --from is empty")
    given = {"INPUT": inputs, "pid": pid, "dsn": dsn, "from": file}
    options.exactly_one(**given, COMMAND=() if is_client else tuple(program))
    options.only_with("INPUT", inputs, "kernel", *options.READING_NAMES)
    options.only_with("a new recording", not file, "seconds", "profiler")
    options.only_with("-o", folder is not None, "against")
    if dsn is not None and profiler == "py-spy":
        raise click.UsageError("py-spy profiles only Python; a server needs perf")
    if file == against == "-":
        raise click.UsageError("only one of --from and --against can be the standard input")
    from replay.api import profile as api
    from replay.jobs.profile.recorded import saved_or_recorded

    planned = []
    if folder is not None:
        check_output_folder(folder)
        planned = [Path(folder, name) for name in api.FILE_NAMES]
    # A command has the terminal, so there is no progress bar beside it.
    with Guard(*planned), output.progress_bar(shown=not program) as progress:
        before = None if against is None else saved_or_recorded(against)
        if file:
            result = api.profile_file(file)
        elif dsn is not None:
            result = api.profile_server(dsn, seconds=seconds, command=program, progress=progress)
        elif pid:
            result = api.profile_process(
                pid, seconds=seconds, command=program, profiler=profiler, progress=progress
            )
        elif program:
            result = api.profile_command(program, seconds=seconds, profiler=profiler)
        else:
            from replay.api.profile_replay import profile_replay

            how = {"reading": reading, "profiler": profiler, "pg": pg, "progress": progress}
            result = profile_replay(inputs, kernel, seconds=seconds, **how)
    result.header.command = output.command_line()
    try:
        if folder is not None:
            result.save(folder, against=before)
    finally:  # A recording cannot be made again, so its result is shown even if saving fails.
        output.show(result, as_json)
