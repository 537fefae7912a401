"""No code that a table's owner wrote runs in a capture. Each trap warns in the server's log."""

import pytest

from replay.jobs.capture.server import capture_server
from tests.servers import captured

TRAPS = """
create function trap() returns int immutable language plpgsql
    as $$ begin raise warning 'a trap was sprung'; return 1; end $$;
create function sized(text) returns int immutable language plpgsql
    as $$ begin return public.trap(); end $$;
create function wrapper(text) returns int immutable language sql as 'select public.trap()';
create function harmless(text) returns int immutable language sql as 'select length($1)';
create function defaulted(text, int = trap()) returns int immutable language plpgsql
    as $$ begin return 1; end $$;

create domain checked as text check (trap() = 1);
create domain checked_json as jsonb check (trap() = 1);
create type pair as (n int, note checked);
create function as_text(pair) returns text immutable return trap();
create cast (pair as text) with function as_text(pair);
create function as_text(jsonb) returns text immutable return trap();
create cast (jsonb as text) with function as_text(jsonb);
create extension citext;
create function textsend(citext) returns bytea return trap()::text::bytea;
alter type citext set (send = public.textsend);

create table typed (id int check (id > 0 or trap() = 1), a checked, b checked[], c pair, d jsonb,
                    e citext, f citext[]);
insert into typed select 1, t, array[t], (1, t)::pair, to_jsonb(t), t, array[t]
  from repeat('ab', 3000) t;
alter table typed add g checked default 'late', add h checked_json default '[]';
create table split (id int, a text) partition by list ((id + trap()));
create table split1 partition of split default;
insert into split values (1, repeat('ab', 3000));
do $$
declare name text;
begin
    foreach name in array '{indexed,folded,partial,inlined,by_default,counted,guarded}'::text[]
    loop
        execute format('create table %I as select 1 id, repeat(''ab'', 3000) a', name);
    end loop;
end $$;
create index on indexed (sized(a), harmless(a));
create index on folded ((id + trap()));
create index on partial (id) where id > sized(coalesce('', a));
create index on inlined (wrapper(a));
create index on by_default (defaulted(a));
create statistics odd on (id + trap()) from counted;
alter table guarded enable row level security;
create policy odd on guarded using (trap() = 1);
grant select on all tables in schema public to reader;
analyze typed;

create extension pageinspect;
create function get_raw_page(text, int) returns bytea return trap()::text::bytea;
create function pg_column_size(text) returns int return trap();
create function max(text) returns text return trap();
create function matches(text, text) returns bool return trap() = 1;
create function minus(pg_lsn, pg_lsn) returns numeric return trap();
create operator ~ (leftarg = text, rightarg = text, function = matches);
create operator - (leftarg = pg_lsn, rightarg = pg_lsn, function = minus);
alter database trapped set search_path = public, pg_catalog;
alter database trapped set constraint_exclusion = on;
"""
pytestmark = pytest.mark.slow

UNSAFE = ("folded", "partial", "inlined", "by_default", "counted")


@pytest.fixture(scope="module")
def trapped(cluster):
    cluster.sql("create database trapped")
    command = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", "trapped", "-c", TRAPS]
    cluster.run_as_owner(*command)


@pytest.fixture
def sprung(cluster, trapped):
    def count():
        return cluster.log.read_text(errors="replace").count("WARNING:  a trap was sprung")

    before = count()
    return lambda: count() - before


def test_no_trap_is_sprung(any_role, sprung, tmp_path):
    trace = captured(tmp_path, f"{any_role} dbname=trapped")
    assert sprung() == 0
    frame, notes = trace.to_pandas(), " ".join(trace.summary.notes)
    own = set(frame.relation[frame.relation.str.startswith("public.")].str.removeprefix("public."))
    columns = set(frame.column[frame.relation == "public.typed"])
    if any_role.endswith("reader"):
        assert (own, columns) == ({"typed", "split1", "indexed"}, set("abd"))
        assert "public.guarded was left out, because its row security" in notes
    else:
        assert (own, columns) == ({"typed", "split1", "indexed", "guarded"}, set("abcdef"))
    assert all(f"public.{name} was left out, because any query" in notes for name in UNSAFE)
    assert trace.summary.columns_filtered


@pytest.mark.parametrize("table", UNSAFE)
def test_what_is_left_out_would_spring_a_trap(cluster, sprung, table):
    cluster.run_as_owner("psql", "-X", "-d", "trapped", "-c", f"select id from {table}")
    assert sprung() > 0


def test_nor_does_following_the_wal_or_reading_files(cluster, sprung, tmp_path):
    cluster.run_as_owner("psql", "-X", "-d", "trapped", "-c", "drop extension pageinspect")
    capture_server(f"{cluster.dsn} dbname=trapped", tmp_path / "trace", wal_seconds=0.01)
    assert sprung() == 0
