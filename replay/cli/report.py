import click

from replay.cli import options, output


@click.command("report")
@click.argument("sources", metavar="RESULT...", nargs=-1, required=True)
@click.option(
    "-o", "--output", "path", metavar="FILE", required=True, help=".html, .md, .txt or .csv"
)
@click.option(
    "--format", "form", type=click.Choice(["html", "md", "txt", "csv"]), help="If not by suffix."
)
@options.json
@options.unused_pg
def command(sources: tuple[str, ...], path: str, form: str | None, as_json: bool) -> None:
    """Turn saved results into a page, or into tables for a mail.

    A RESULT is a file of `bench -o`, saved output of --json, or the folder of a profile or case.
    """
    from replay.report.run import write_report

    result = write_report(sources, path, form)
    if as_json:
        output.show(result, as_json)
