"""Whether `replay trial` can be trusted, and how long it takes. Run it on an idle machine.

python -m tests.bench.trial [--pg BINDIR] [--effort EFFORT] [PART]...
The parts are whole, prefix, planner, itself and large.
"""

import argparse
import random
import re
import statistics
import time
from collections import Counter

import psutil

import replay
from replay.jobs.trial.engine.kernel_check import checked_kernels
from replay.kernels.in_server import preloaded
from replay.postgres import installation, workloads
from replay.postgres.cluster import temporary_cluster

TABLES = """
    create table documents_{method} (id int primary key, body jsonb compression {method});
    insert into documents_{method} select id, details::text::jsonb from originals;
    create table articles_{method} (id int primary key, body text compression {method});
    insert into articles_{method} select id, body || '' from originals where id <= 200;
"""
URLS = """
    create table urls (url text);
    alter table urls alter url set statistics 10000;
    insert into urls
    select format('https://www.example.org/%s/%s/item-%s?campaign=%s',
                  (array['catalog', 'support', 'articles', 'downloads'])[1 + n % 4],
                  (array['garden', 'kitchen', 'office', 'outdoor', 'travel'])[1 + n % 5],
                  left(md5(n::text), 8), n % 97)
      from generate_series(1, 100000) n;
    analyze urls;
"""
WHOLE = "\\set id random(1, 500)\nselect body -> 'status' from documents_{method} where id = :id;"
PREFIX = (
    "\\set id random(1, 200)\nselect substr(body, 1, 100) from articles_{method} where id = :id;"
)
PLAN = """explain select * from urls
           where url between 'https://www.example.org/c' and 'https://www.example.org/e';"""


def script(cluster, name, text):
    (cluster.folder / name).write_text(text)
    return cluster.folder / name


def add_originals(cluster):
    workloads.add_documents(cluster)
    cluster.sql(
        "select setseed(0);"
        "create table texts as select prose(900) as text from generate_series(1, 4);"
        "create table originals as select id, purchase(250) as details,"
        "    (select string_agg(substr(text, id), '') from texts) as body"
        "  from generate_series(1, 500) id"
    )


def cpu_by_hand(cluster, file, padding):
    """As a DBA would: plain pgbench, and what the operating system says of its ended backend.

    `padding` is the length of an idle setting, which moves everything in the session's heap.
    """

    def used():
        time.sleep(0.05)
        return sum(psutil.Process(cluster.pid).cpu_times()[:4])

    before = used()
    session = [f"options='-c idle.setting={'x' * padding}'"] if padding else []
    printed = cluster.pgbench("-n", "-T", 1, "-f", file, *session)
    return (used() - before) / int(printed.partition("actually processed: ")[2].split()[0])


def beside_hand(title, ratio_by_hand, *arguments, **options):
    """The runs by hand come between the trial's rounds, since a shared host drifts by minutes."""
    plain, padded, chance = [], [], random.Random(0)

    def between_rounds(activity, done):
        if re.search(r"round (2|6|10)$", activity):
            plain.append(ratio_by_hand(0))
        elif "round" in activity:
            padded.append(ratio_by_hand(chance.randrange(1, 8000)))

    row = replay.trial(*arguments, progress=between_rounds, **options).results[1]

    def by_hand(ratios):
        mean = statistics.geometric_mean(ratios)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        return f"{mean:.2f}x ({spread}), so {row.speedup / mean - 1:+.1%} off"

    low, high = row.speedup_interval
    print(
        f"| {title} | {row.speedup:.2f}x ({low:.2f}-{high:.2f}), {row.verdict}; by hand "
        f"{by_hand(plain)}; by hand with varied heaps {by_hand(padded)} |"
    )


def lz4_against_pglz(cluster, options, title, text):
    add_originals(cluster)
    for method in ("pglz", "lz4"):
        cluster.sql(TABLES.format(method=method))
    cluster.sql("vacuum analyze")
    pglz, lz4 = (script(cluster, m, text.format(method=m)) for m in ("pglz", "lz4"))

    def by_hand(padding):
        return cpu_by_hand(cluster, pglz, padding) / cpu_by_hand(cluster, lz4, padding)

    beside_hand(title, by_hand, cluster.dsn, pglz, methods="lz4", **options)


def whole(cluster, options):
    lz4_against_pglz(cluster, options, "lz4, whole reads of jsonb", WHOLE)


def prefix(cluster, options):
    lz4_against_pglz(cluster, options, "lz4, substr(body, 1, 100)", PREFIX)


def planner(cluster, options):
    cluster.sql(URLS)
    file = script(cluster, "plan", PLAN)
    kernels = checked_kernels("pglz-fast", cluster.installation)
    with preloaded(kernels, cluster.installation) as preload:

        def by_hand(padding):
            stock = cpu_by_hand(cluster, file, padding)
            preload.attach(cluster)
            cluster.restart()
            changed = cpu_by_hand(cluster, file, padding)
            preload.detach(cluster)
            cluster.restart()
            return stock / changed

        title = "pglz-fast, planning a range on URLs"
        beside_hand(title, by_hand, cluster.dsn, file, kernels="pglz-fast", **options)


def itself(cluster, options, runs=20):
    add_originals(cluster)
    cluster.sql(TABLES.format(method="pglz"))
    file = script(cluster, "whole", WHOLE.format(method="pglz"))
    options = {"effort": "fast"} | options
    rows = [
        replay.trial(cluster.dsn, file, methods="pglz", seed=seed, **options).results[1]
        for seed in range(runs)
    ]
    verdicts = Counter(row.verdict for row in rows)
    speedups = sorted(row.speedup for row in rows)
    print(
        f"| an arm against itself, {options['effort']} | called different in "
        f"{verdicts['faster'] + verdicts['slower']} of {runs} runs, the same in "
        f"{verdicts['same']}; from {speedups[0]:.2f}x to {speedups[-1]:.2f}x |"
    )


def large(cluster, options):
    add_originals(cluster)
    cluster.sql("create table orders (id serial primary key, body jsonb)")
    while cluster.value("select pg_table_size('orders')") < 200 << 20:
        cluster.sql("insert into orders (body) select details from originals")
    pick = f"\\set id random(1, {cluster.value('select count(*) from orders')})\n"
    files = [
        script(cluster, "read", pick + "select body -> 'status' from orders where id = :id"),
        script(cluster, "write", pick + "update orders set body = body - 'note' where id = :id"),
    ]
    start = time.monotonic()
    result = replay.trial(cluster.dsn, files, **options)
    arms = ", ".join(f"{arm.arm} {arm.size_bytes >> 20} MiB" for arm in result.arms)
    print(f"| 200 MiB, a reader and a writer ({arms}) | {time.monotonic() - start:.0f} s |")


def main():
    parts = {part.__name__: part for part in (whole, prefix, planner, itself, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--pg")
    parser.add_argument("--effort")
    given = parser.parse_args()
    postgres = installation.find(given.pg)
    options = {"pg": postgres.bindir} | ({"effort": given.effort} if given.effort else {})
    print(f"| Trial on PostgreSQL {postgres.version} | Result |\n|---|---|")
    for name in given.parts:
        with temporary_cluster(postgres, workloads.QUIET) as cluster:
            parts[name](cluster, options)


if __name__ == "__main__":
    main()
