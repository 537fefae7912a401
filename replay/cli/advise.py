from typing import Any

import click

from replay.cli import options, output


@click.command("advise")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--profile", metavar="DIR", help="Project the end-to-end change from this profile.")
@options.sample
@options.seed
@options.reading
@options.json
@options.pg
def command(inputs: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Say what another compression setting would change, and whether to."""
    from replay.jobs.advice.run import advise

    with output.progress_bar() as progress:
        result = advise(inputs, progress=progress, **settings)
    output.show(result, as_json)
