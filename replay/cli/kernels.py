import click

from replay.cli import options, output


@click.command("kernels")
@options.json
@options.pg
def command(as_json: bool, pg: str | None) -> None:
    """List what can be timed on this machine."""
    from replay.jobs.kernels.run import list_kernels

    output.show(list_kernels(pg), as_json)
