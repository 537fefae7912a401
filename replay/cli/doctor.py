import click

from replay.cli import options, output


@click.command("doctor")
@options.json
@options.pg
def command(as_json: bool, pg: str | None) -> None:
    """Check what works on this machine, and give the remedy for what does not."""
    from replay.jobs.doctor.run import doctor

    with output.progress_bar() as progress:
        result = doctor(pg, progress)
    output.show(result, as_json)
