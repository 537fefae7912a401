"""Profile a mix of scripts, to show which query and which table the decompression belongs to."""

from collections.abc import Sequence

import msgspec

from replay.errors import UnavailableError
from replay.jobs.cases.study import Study
from replay.jobs.profile.live import profiling_server
from replay.jobs.trial.engine.server import Server

_HAS_STATEMENTS = "select count(*) from pg_available_extensions where name = 'pg_stat_statements'"


def profile_mix(study: Study, server: Server, scripts: Sequence[str], seconds: int) -> None:
    """Query ids cost CPU, so the server gets them only now, when all timing is over."""
    if not study.can_profile:
        return
    study.progress("profiling the queries together", None)
    cluster = server.cluster
    server.start_afresh()
    cluster.restart(compute_query_id="on")
    if cluster.value(_HAS_STATEMENTS):  # It has the queries' texts.
        cluster.restart(shared_preload_libraries="pg_stat_statements")
        cluster.sql("create extension pg_stat_statements")
    files = [cluster.folder / f"mix-{number}.sql" for number in range(len(scripts))]
    for file, script in zip(files, scripts, strict=True):
        file.write_text(script)
    workload = f"all queries in equal numbers, with {server.arm.name}"
    try:
        with profiling_server(cluster.dsn, seconds=seconds, workload=workload) as profiling:
            cluster.pgbench("--no-vacuum", f"--time={seconds}", *(f"--file={f}@1" for f in files))
    except UnavailableError as error:
        study.notes.append(f"There is no profile by query, because {error}.")
        return
    study.profiles["all-queries"] = result = profiling.result
    study.attributed = msgspec.structs.replace(result, folded={})
    study.notes += result.notes
