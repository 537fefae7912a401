from typing import Any

import click

from replay.cli import options, output


@click.command("scan")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@options.names_dsn
@options.reading
@options.json
@options.unused_pg
def command(inputs: tuple[str, ...], dsn: str | None, reading: Any, as_json: bool) -> None:
    """Show what is in an input; no timing."""
    from replay.jobs.scan.run import summarise
    from replay.trace.reading import Reading

    with output.progress_bar() as progress:
        progress("reading", None)
        result = summarise(inputs, (reading or Reading()).with_dsn(dsn))
    output.show(result, as_json)
