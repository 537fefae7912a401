"""How right and how quick `replay profile` is.

python -m tests.bench.profiles wrappers [RUNS]   the share of a known program, behind wrappers
python -m tests.bench.profiles pg_ctl [RUNS]     the same for a server that pg_ctl starts
python -m tests.bench.profiles folded            time and memory on distinct folded stacks
"""

import json
import os
import random
import re
import shlex
import subprocess
import sys
import time

import replay
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from replay.system.files import scratch_folder
from tests.jobs.profile.support import through_pg_ctl
from tests.support import REPLAY, ROOT, cli

SHARE, LIMIT = 0.7, 0.03
HEADER = f"| Wrapper | Runs within {LIMIT:.0%} | Largest error |\n|---|--:|--:|"
WRAPPERS = ([], ["env"], ["nice"], ["sh", "-c"])
# The number of frames in a stack, and of distinct names.
SHAPES = ((30, 5000), (30, 200_000), (8, 5000))


def wrappers(runs="20"):
    print(HEADER)
    with scratch_folder() as folder:
        program = [str(folder / "planted"), str(SHARE), "0.4"]
        processes.run(["gcc", "-O1", "-o", program[0], ROOT / "tests/jobs/profile/planted.c"])
        for wrapper in WRAPPERS:
            command = [*wrapper, shlex.join(program)] if "-c" in wrapper else [*wrapper, *program]
            errors = []
            for _ in range(int(runs)):
                done = cli("profile", "--json", "--", *command)
                planted = float(re.search(r"share=(\S+)", done.stderr)[1])
                errors.append(abs(json.loads(done.stdout)["decompression"]["share"] - planted))
            print_errors(" ".join(wrapper) or "none", errors)


def print_errors(wrapper, errors):
    held = sum(error <= LIMIT for error in errors)
    print(f"| {wrapper} | {held} of {len(errors)} | {max(errors):.1%} |", flush=True)


def pg_ctl(runs="20"):
    """The truth is the backends' share in a server that perf joins later, and so sees no exec."""
    with temporary_cluster(installation.find(), workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        cluster.sql("create table texts as select prose(300) from generate_series(1, 40)")
        script = cluster.folder / "script"
        script.write_text("select sum(octet_length(prose || '')) from texts")
        client = [cluster.installation.program("pgbench"), "-n", "-t", "12000", "-f", script]
        joined = replay.profile_process(cluster.pid, command=[*client, cluster.dsn])
        started = [
            replay.profile_command(through_pg_ctl(cluster, script, 4000)) for _ in range(int(runs))
        ]
        truth = joined.by_process[0].decompression
        print(HEADER)
        print_errors("pg_ctl start", [abs(r.by_process[0].decompression - truth) for r in started])
        print(f"\nAt most {max(r.unseen_share for r in started):.1%} of a run was unseen.")


def write_stacks(path, megabytes, depth, name_count):
    chance = random.Random(1)
    names = [f"function_{number}" for number in range(name_count)]
    with path.open("w") as file:
        written = 0
        while written < megabytes * 1e6:
            leaf = "pglz_decompress" if chance.random() < 0.3 else chance.choice(names)
            frames = ["main", *chance.choices(names, k=depth - 2), leaf]
            written += file.write(f"{';'.join(frames)} {chance.randint(1, 9)}\n")


def folded():
    print("| Size | Frames a stack | Names | Seconds | Peak memory |\n|--:|--:|--:|--:|--:|")
    with scratch_folder() as folder:
        for megabytes, (depth, names) in [(8, SHAPES[0]), *((80, shape) for shape in SHAPES)]:
            write_stacks(folder / "stacks", megabytes, depth, names)
            start = time.perf_counter()
            command = [*REPLAY, "profile", "--from", folder / "stacks"]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            cost = f"{time.perf_counter() - start:.1f} | {usage.ru_maxrss * 1024 / 1e6:.0f} MB"
            print(f"| {megabytes} MB | {depth} | {names:,} | {cost} |")


if __name__ == "__main__":
    {"wrappers": wrappers, "pg_ctl": pg_ctl, "folded": folded}[sys.argv[1]](*sys.argv[2:])
