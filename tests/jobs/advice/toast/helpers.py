"""Data and shortcuts for the tests of advice on columns."""

import replay
from replay.jobs.advice.costs import Cost
from replay.report import text, views

# SQL for a value of row n. lz4 stores REPEATS no larger than pglz does, and PROSE a third larger.
REPEATS = "repeat(prose_of(900), 30)"
PROSE = "prose_of(9000)"
NOISE = "(select string_agg(md5(random()::text || n || k), '') from generate_series(1, 200) k)"

COSTS = {"none": Cost(), "pglz": Cost(10e-9, 1e-9), "lz4": Cost(1e-9, 0.25e-9)}


def fixed_timer(units, groups, names):
    return [COSTS | {"zstd": Cost(3e-9, 1e-9)} for _ in range(groups.max() + 1)]


def fill(server, table, value=REPEATS, rows=60):
    values = f"select {value} from generate_series(1, {rows}) n"
    server.sql(f"select setseed(0); insert into {table} (v) {values}")


def advice_on(server, *tables, dsn=None, **options):
    reading = replay.Reading(replay.Selection(relations=tables))
    return replay.advise(dsn=dsn or server.dsn, reading=reading, timer=fixed_timer, **options)


def only_recommendation(server, *tables, **options):
    (recommendation,) = advice_on(server, *tables, **options).recommendations
    return recommendation


def follow(server, advice):
    for recommendation in advice.recommendations:
        for statement in recommendation.sql:
            server.sql(statement)


def stored(server, table, column="v"):
    return server.value(f"select sum(pg_column_size({column})) from {table}")


def page_of(advice):
    return " ".join(text.terminal(views.document_of(advice)).split())
