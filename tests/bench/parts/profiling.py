"""Recording a server, and reading recordings."""

from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from tests.bench import profiles
from tests.bench.meter import row
from tests.support import REPLAY


def client(cluster, seconds):
    pgbench = cluster.installation.program("pgbench")
    return [pgbench, "-n", "-c", "2", "-T", str(seconds), cluster.dsn]


def perf_data_rows(cluster, folder, unwinding, hertz, seconds):
    data = folder / "perf.data"
    record = ["perf", "record", "-N", "-e", "cpu-clock", "-F", str(hertz), "-o", data]
    record += ["--call-graph", unwinding, "-p", str(cluster.pid)]
    processes.run([*record, "--", *client(cluster, seconds)])
    samples = processes.run(["perf", "script", "-i", data, "-F", "pid"]).count("\n")
    name = f"profile --from, {samples:,} samples, {unwinding.partition(',')[0]}"
    ours = [*REPLAY, "profile", "--from", data, "-o", folder / "profile"]
    for peer in (["perf", "script"], ["perf", "report", "--stdio"]):
        row(name, ours, " ".join(peer[:2]), [*peer, "--no-inline", "-i", data], repeat=1)


def profile(postgres, folder, scale):
    long = max(round(8 * scale), 2)
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        cluster.pgbench("-i", "-q")
        for seconds in (1, long):
            ours = [*REPLAY, "profile", "--dsn", cluster.dsn, "--", *client(cluster, seconds)]
            row(f"profile --dsn, {seconds} s of pgbench", ours, repeat=1)
        for recording in (("fp", 1000, 1), ("fp", 10000, long), ("dwarf,8192", 5000, long)):
            perf_data_rows(cluster, folder, *recording)
    row("report of that profile", [*REPLAY, "report", folder / "profile", "-o", folder / "r.html"])


def folded(postgres, folder, scale):
    for megabytes in (8 * scale, 80 * scale):
        profiles.write_stacks(folder / "stacks", megabytes, *profiles.SHAPES[0])
        name = f"profile --from, {megabytes:g} MB of distinct folded stacks"
        row(name, [*REPLAY, "profile", "--from", folder / "stacks"], repeat=1)
