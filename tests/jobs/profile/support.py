"""What the tests of profiles share."""

import math
import shlex
import sys
from pathlib import Path

import replay

PLANTED = [sys.executable, Path(__file__).with_name("planted.py")]
FOLDED = """\
main;PostgresMain;scalarineqsel;get_attstatsslot;pg_detoast_datum_copy;pglz_decompress 300
main;PostgresMain;scalarineqsel;get_attstatsslot;pglz_decompress;__memmove_avx_unaligned_erms 100
main;PostgresMain;textcat;pglz_decompress_datum;__memmove_avx_unaligned_erms 50
main;PostgresMain;textcat;pglz_decompress_datum;palloc 50
main;StartupXLOG;RestoreBlockImage;[liblz4.so.1.9.4] 100
main;PostgresMain;XLogInsert;[liblz4.so.1.9.4] 150
main;PostgresMain;ExecScan 250
"""


def profile(tmp_path, content):
    (tmp_path / "stacks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return replay.profile_file(tmp_path / "stacks")


def tolerance(share, samples, bias):
    """Sampling alone strays further than this about once in 16,000 runs."""
    return bias + 4 * math.sqrt(share * (1 - share) / samples)


def through_pg_ctl(cluster, script, transactions=1000):
    """Stop the cluster, and return a command that starts it, runs a script and stops it again."""
    if cluster.pid:
        cluster.stop()
    pg_ctl = [cluster.installation.program("pg_ctl"), "--silent", "-D", cluster.data]
    if owner := cluster.owner:
        ids = [f"--reuid={owner['user']}", f"--regid={owner['group']}", "--clear-groups"]
        pg_ctl = ["setpriv", *ids, *pg_ctl]
    options = f"-k {cluster.socket_folder} -c listen_addresses= -c fsync=off"
    start, client, stop = (
        shlex.join(map(str, words))
        for words in (
            [*pg_ctl, "start", "-o", options],
            [
                cluster.installation.program("pgbench"),
                "-n",
                "-t",
                transactions,
                "-f",
                script,
                cluster.dsn,
            ],
            [*pg_ctl, "stop"],
        )
    )
    return ["sh", "-c", f"cd /; {start}; {client}; {stop}"]
