from typing import Any

import click

from replay.cli import options, output
from replay.system.outputs import Guard, check_output, check_output_folder, note_input

_CANNOT_TELL = 3


@click.command("bench")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "-k",
    "--kernel",
    "kernels",
    multiple=True,
    metavar="KERNEL",
    help="A name from `replay kernels`, or FILE.c or FILE.so[,fn=NAME][,cflags=FLAGS].",
)
@click.option("--op", type=click.Choice(["decompress", "compress"]), default="decompress")
@click.option("-o", "--output", "suite", metavar="FILE.json", help="Write a pyperf suite.")
@click.option("--split", metavar="DIR", help="Write a pyperf file for each kernel.")
@click.option(
    "--baseline",
    metavar="FILE.json",
    help="Exit 1 on a regression against this suite, and 3 if the run cannot tell.",
)
@click.option(
    "--threshold",
    type=options.Finite(0),
    default=5,
    metavar="PERCENT",
    help="The slow-down that is a regression. [default: 5]",
)
@click.option(
    "--time-limit",
    type=options.Finite(0),
    default=60,
    metavar="SECONDS",
    help="How long --baseline may add processes in order to tell. [default: 60]",
)
@click.option("--by", type=click.Choice(["size", "relation"]), help="Break the cost down.")
@click.option("--affinity", metavar="CPUS", help="Pin the workers, as in 2 or 2-3.")
@options.effort
@options.sample
@options.seed
@options.names_dsn
@options.reading
@options.json
@options.pg
def command(
    inputs: tuple[str, ...],
    suite: str | None,
    split: str | None,
    fast: bool,
    rigorous: bool,
    as_json: bool,
    **settings: Any,
) -> int:
    """Time kernels on an input, under pyperf (the default command)."""
    from replay.jobs.bench.run import benchmark

    effort = options.effort_name(fast, rigorous)
    if suite is not None:
        check_output(suite)
    if split is not None:
        check_output_folder(split)
    with Guard(suite), output.progress_bar() as progress:
        result = benchmark(inputs, effort=effort, progress=progress, **settings)
    result.header.command = output.command_line()
    try:
        if suite:
            result.save(suite)
            with result.guard:
                note_input(suite)  # So that no kernel's file of the same name replaces it.
        if split:
            result.split(split)
    finally:
        output.show(result, as_json)
    if result.failed:
        return 1
    return _CANNOT_TELL if result.undecided else 0
