from typing import Any

import click

from replay.cli import options, output


@click.command("advise")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@click.option("--dsn", help="Read this server's tables. Empty, it takes libpq's PG* settings.")
@click.option(
    "--goal",
    type=click.Choice(["archive", "wal", "cpu"]),
    help="What wal_compression should save. [default: harm none of them]",
)
@click.option("--sql", metavar="FILE", help="Write the migration here, as a script for psql.")
@click.option("--profile", metavar="DIR", help="Weigh the advice by this profile of the workload.")
@options.sample
@options.seed
@options.reading
@options.json
@options.pg
def command(inputs: tuple[str, ...], dsn: str | None, as_json: bool, **settings: Any) -> None:
    """Say what another compression setting would change, and whether to."""
    if not inputs and dsn is None:
        raise click.UsageError("give INPUT, --dsn or both")
    options.only_with("INPUT", inputs, "goal", "slice_size", "datums", "scheduler")
    from replay.jobs.advice.run import advise

    with output.progress_bar() as progress:
        result = advise(inputs or None, dsn=dsn, progress=progress, **settings)
    output.show(result, as_json)
