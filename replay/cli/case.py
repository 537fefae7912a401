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
    "-k",
    "--kernel",
    "kernels",
    multiple=True,
    metavar="KERNEL",
    help="A pglz kernel, or a .c or .so file, to measure too. [default: pglz-fast]",
)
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
def command(
    name: str,
    folder: str | None,
    kernels: tuple[str, ...],
    size: Any,
    pg: tuple[str, ...],
    as_json: bool,
) -> None:
    """Rerun a classic study on throw-away clusters, and write its report."""
    from replay.api.case import run_case

    folder = f"replay-{name}" if folder is None else folder
    check_output_folder(folder)
    with output.progress_bar() as progress:
        result = run_case(name, size=size, pg=pg, kernels=kernels, progress=progress)
    result.header.command = output.command_line()
    try:
        result.save(folder)
    finally:  # A study takes minutes, so its result is shown even if saving fails.
        output.show(result, as_json)
    click.echo(f"The report is {click.format_filename(folder)}/report.html", err=True)
