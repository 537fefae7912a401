from typing import Any

import click

from replay.cli import options, output
from replay.system.outputs import check_output_folder


@click.command("case")
@click.argument(
    "name", type=click.Choice(["decoders", "toast-load", "histogram", "full-page-writes"])
)
@click.option("-o", "--output", "folder", metavar="DIR", help="[default: ./replay-NAME]")
@click.option(
    "--size",
    type=click.Choice(["tiny", "default", "published"]),
    default="default",
    help="The default ends within three minutes; published can take hours.",
)
@click.option(
    "--pg", multiple=True, metavar="BINDIR", help="For toast-load twice: master, patched."
)
@options.json
def command(name: str, folder: str | None, size: Any, pg: tuple[str, ...], as_json: bool) -> None:
    """Rerun a classic study on a throw-away cluster, and write its report."""
    from replay.jobs.cases.run import run_case

    folder = folder or f"replay-{name}"
    check_output_folder(folder)
    with output.progress_bar() as progress:
        result = run_case(name, size=size, pg=pg, progress=progress)
    try:
        result.save(folder, command=output.command_line())
    finally:
        output.show(result, as_json)
    click.echo(f"The report is {click.format_filename(folder)}/report.html", err=True)
