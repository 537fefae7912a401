from typing import Any

import click

from replay.cli import options, output


def _variables(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs = [definition.partition("=") for definition in given]
    if not all(name and value for name, _, value in pairs):
        raise click.BadParameter("give NAME=VALUE")
    return {name: value for name, _, value in pairs}


@click.command("trial")
@click.option("--dsn", required=True, help="The database to copy from. It is only read.")
@click.option(
    "-f",
    "--file",
    "scripts",
    multiple=True,
    required=True,
    metavar="SCRIPT",
    help="A pgbench script or plain SQL. Give it once for each script.",
)
@click.argument("more_scripts", metavar="[SCRIPT]...", nargs=-1)
@click.option("--table", "tables", multiple=True, metavar="NAME", help="Copy this table too.")
@click.option(
    "--budget",
    type=options.byte_size,
    default="256MB",
    metavar="SIZE",
    help="Sample the tables down to about this size on disk. [default: 256MB]",
)
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(["pglz", "lz4", "external"], case_sensitive=False),
    help="An arm with every value stored so. [default: each, if no other arm is given]",
)
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="An arm with this setting."
)
@click.option(
    "-k",
    "--kernel",
    "kernels",
    multiple=True,
    metavar="KERNEL",
    help="An arm with this code as its pglz: pglz-fast, pglz-turbo, FILE.c or FILE.so.",
)
@click.option(
    "--pg",
    multiple=True,
    metavar="BINDIR",
    help="The PostgreSQL installation to use. A second one is an arm.",
)
@click.option(
    "-D",
    "--define",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_variables,
    help="A variable of the scripts.",
)
@click.option(
    "-M",
    "--protocol",
    type=click.Choice(["simple", "extended", "prepared"]),
    default="simple",
    help="As in pgbench. [default: simple]",
)
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    help="Write the result, pyperf files and flame graphs.",
)
@click.option("--fast", is_flag=True, help="Fewer and shorter rounds: a rough answer.")
@click.option("--rigorous", is_flag=True, help="More and longer rounds: narrower intervals.")
@options.seed
@options.json
def command(
    dsn: str,
    scripts: tuple[str, ...],
    more_scripts: tuple[str, ...],
    folder: str | None,
    fast: bool,
    rigorous: bool,
    as_json: bool,
    **choices: Any,
) -> int:
    """Measure a change on a private copy of your data, with your queries.

    Each alternative is an arm with a throw-away server of its own. The first arm, now, holds the
    data as it is stored today.
    """
    from replay.api.trial import trial
    from replay.system.outputs import check_output_folder

    effort = options.effort_name(fast, rigorous)
    if folder is not None:
        check_output_folder(folder)
    with output.progress_bar() as progress:
        result = trial(
            dsn,
            scripts + more_scripts,
            effort=effort,
            profile=folder is not None,
            progress=progress,
            **choices,
        )
    try:
        if folder is not None:
            result.header.command = output.command_line()
            result.save(folder)
    finally:
        output.show(result, as_json)
    return int(result.failed)
