"""Whether this machine lets a profile name queries and tables."""

from replay.errors import UnavailableError
from replay.jobs.profile.attribution import watcher
from replay.postgres.cluster import temporary_cluster
from replay.postgres.installation import Installation
from replay.system.files import scratch_folder

_TABLE = "create table probed as select repeat('compressible ', 1000) as body"


def try_on_own_server(installation: Installation) -> str:
    """What was seen. Raises UnavailableError with the remedy if probes do not work."""
    watcher.require_rights()
    with temporary_cluster(installation) as cluster, scratch_folder() as folder:
        cluster.sql(_TABLE)
        with (
            (folder / "statements").open("w+b") as statements,
            watcher.probes_for(cluster.pid) as probes,
            probes.watching(statements) as seen,
        ):
            cluster.sql("select md5(body) from probed")
    if not any(len(turn.reads) for turn in seen.turns):
        raise UnavailableError(
            f"probes on PostgreSQL {installation.version} saw no read of a compressed value, so a "
            "profile cannot name tables; try a build without link-time optimisation"
        )
    return "they saw a compressed value being read, so a profile can name queries and tables"
