"""Options that several commands share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


class Finite(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is no number", param, ctx)


SECONDS = Finite(0, min_open=True)


def byte_size(text: str) -> int:
    from replay.sources.raw import parse_size

    return parse_size(text)


def _stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, wrap: wrap(f), reversed(decorators), command)


json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
pg = click.option("--pg", metavar="BINDIR", help="The PostgreSQL installation to use.")
names_dsn = click.option(
    "--dsn", help="The server that names the relations. Empty, it takes libpq's PG* settings."
)
unused_pg = click.option("--pg", hidden=True, expose_value=False)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**28), default=0, metavar="N", help="For samples."
)
effort = _stacked(
    click.option("--fast", is_flag=True, help="Fewer processes: a rough answer."),
    click.option("--rigorous", is_flag=True, help="More processes: narrower intervals."),
)
sample = click.option(
    "--sample",
    "sample_bytes",
    type=byte_size,
    metavar="SIZE",
    help="Raw bytes to keep of a large input.",
)


def effort_name(fast: bool, rigorous: bool) -> Any:
    if fast and rigorous:
        raise click.UsageError("give --fast or --rigorous, not both")
    return "fast" if fast else "rigorous" if rigorous else "default"


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


_FILTERS = ("kind", "method", "relation", "column", "start_lsn", "end_lsn")
READING_NAMES = (*_FILTERS, "slice_size", "datums", "scheduler")
_READING = _stacked(
    click.option(
        "--kind",
        multiple=True,
        type=_choice("page_image", "inline_datum", "external_datum", "slice"),
        help="Only units of this kind.",
    ),
    click.option(
        "--method",
        multiple=True,
        type=_choice("none", "pglz", "lz4", "zstd"),
        help="Only units stored so.",
    ),
    click.option(
        "--relation",
        "--table",
        multiple=True,
        metavar="NAME",
        help="Only this table or file number.",
    ),
    click.option("--column", multiple=True, metavar="NAME", help="Only this column."),
    click.option("--start-lsn", metavar="LSN", help="Only records from here on."),
    click.option("--end-lsn", metavar="LSN", help="Only records that start before here."),
    click.option("--slice", "slice_size", metavar="SIZE|whole", help="Take files as raw payloads."),
    click.option(
        "--datums/--no-datums",
        default=None,
        help="Look for datums in WAL. [default: up to 256 MiB of WAL; capture always]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Read on this Dask cluster."),
)


def reading(command: Command) -> Command:
    """Adds the options of how to read an input, and passes them on as one `Reading`, or None."""

    @_READING
    @functools.wraps(command)
    def with_reading(**options: Any) -> Any:
        given = {name: options.pop(name) for name in READING_NAMES}
        if all(value in (None, ()) for value in given.values()):  # Spares the import of NumPy.
            return command(reading=None, **options)
        from replay.model.selection import Selection
        from replay.system.parallel import dask_executor
        from replay.trace.reading import Reading

        selection = Selection(*map(given.__getitem__, _FILTERS))
        with dask_executor(given["scheduler"]) as executor:
            how = Reading(selection, given["slice_size"], given["datums"], executor)
            return command(reading=how, **options)

    return with_reading


def exactly_one(**given: object) -> None:
    if sum(value not in (None, False, ()) for value in given.values()) != 1:
        names = [name if name.isupper() else f"--{name}" for name in given]
        raise click.UsageError(f"give exactly one of {', '.join(names)}")


def only_with(what: str, present: object, *names: str) -> None:
    """Refuse options that would be ignored."""
    context = click.get_current_context()
    for option in context.command.params if not present else ():
        source = context.get_parameter_source(option.name or "")
        if option.name in names and source == click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[-1]} goes with {what}")
