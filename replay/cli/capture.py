from typing import Any

import click

import replay
from replay.cli import options, output

_COUNT = click.IntRange(1)


@click.command("capture")
@click.argument("inputs", metavar="[INPUT...]", nargs=-1)
@click.option("-o", "--output", "path", metavar="FILE", required=True, help="The trace to write.")
@click.option(
    "--dsn",
    help="Read this server; with INPUT, take only names from it. Empty, it uses PG* settings.",
)
@click.option(
    "--wal", type=options.SECONDS, metavar="SECONDS", help="With --dsn: also copy this much WAL."
)
@click.option("--pgbench", is_flag=True, help="Run pgbench on a throw-away cluster.")
@click.option(
    "--scale", type=_COUNT, default=10, metavar="N", help="The scale of pgbench. [default: 10]"
)
@click.option(
    "--transactions",
    type=_COUNT,
    default=10_000,
    metavar="N",
    help="How many pgbench runs. [default: 10000]",
)
@click.option(
    "--wal-compression", type=click.Choice(["off", "pglz", "lz4", "zstd"]), default="pglz"
)
@click.option("--toast-compression", type=click.Choice(["pglz", "lz4"]), default="pglz")
@click.option(
    "--segment-size",
    "segment_mib",
    type=_COUNT,
    metavar="MIB",
    help="The size of its WAL segments. [default: 16]",
)
@click.option("--keep-wal", metavar="DIR", help="With --pgbench: keep the plain segments here.")
@click.option(
    "--budget",
    type=options.byte_size,
    metavar="SIZE",
    help="Sample down to about this size. [default: 256MB from a server, all of a file]",
)
@options.seed
@options.reading
@options.json
@options.pg
def command(
    inputs: tuple[str, ...],
    path: str,
    dsn: str | None,
    wal: float | None,
    pgbench: bool,
    budget: int | None,
    seed: int,
    reading: Any,
    as_json: bool,
    pg: str | None,
    **workload: Any,
) -> None:
    """Make a trace from files, a live server or a pgbench run."""
    reads_server = dsn is not None and not inputs
    options.exactly_one(INPUT=inputs, dsn=reads_server, pgbench=pgbench)
    options.only_with("--pgbench", pgbench, *workload)
    options.only_with("--dsn and no INPUT", reads_server, "wal")
    options.only_with("INPUT", inputs, "slice_size", "datums", "scheduler")

    with output.progress_bar() as progress:
        common: dict[str, Any] = {"seed": seed, "progress": progress}
        common |= {"selection": reading.selection} if reading else {}
        common |= {"budget": budget} if budget else {}
        if dsn is not None and reads_server:
            result = replay.capture_server(dsn, path, wal_seconds=wal, **common)
        elif pgbench:
            result = replay.capture_pgbench(path, pg=pg, **common, **workload)
        else:
            progress("reading", None)
            result = replay.capture_files(
                inputs, path, reading=reading, dsn=dsn, budget=budget, seed=seed
            )
    output.show(result, as_json)
