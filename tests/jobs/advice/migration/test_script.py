"""The script is tested by running it, with changes that the tests choose."""

import subprocess

import pytest

import replay
from replay.jobs.advice.migration.change import Change
from replay.jobs.advice.migration.plan import plan_migration
from replay.jobs.advice.migration.script import script
from replay.kernels import codecs
from replay.model.units import Method
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.postgres.spelling import identifier
from tests.servers import writing

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        workloads.add_documents(cluster)
        yield cluster


def change_to(method, trace, column):
    units, rows = trace.units, trace.to_pandas()
    old = (rows.relation == column.relation) & (rows.column == column.column)
    old = units.select((old & (rows.method != method)).to_numpy())
    new_sizes = codecs.compress(method, codecs.decompress(old)).sizes
    weights = old.rows["weight"]
    sums = weights @ old.stored_sizes, weights @ new_sizes
    with_raw = bool((old.rows["method"] == Method.none).any())
    return Change(column, method, column.method != method, True, *sums, with_raw)


@pytest.fixture
def planned(cluster, tmp_path):
    """Writes the script that gives every large column of some tables one method."""

    def plan(method, *tables):
        cluster.sql("checkpoint")
        selection = replay.Selection(relations=tables)
        replay.capture_server(cluster.dsn, tmp_path / "trace", selection=selection)
        trace = replay.read(tmp_path / "trace")
        changes = [change_to(method, trace, column) for column in trace.summary.columns]
        migration = plan_migration(changes, trace.summary)
        (tmp_path / "script.sql").write_bytes(script(migration))
        return migration

    return plan


@pytest.fixture
def psql(cluster, tmp_path):
    def run(*options, status=0):
        command = [cluster.installation.program("psql"), "-XqAt", "-f", tmp_path / "script.sql"]
        done = subprocess.run(
            [*command, *options], env=cluster.environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def methods(cluster, table, *columns):
    each = ", ".join(f"pg_column_compression({identifier(column)})" for column in columns)
    return {method for (method,) in cluster.sql(f"select unnest(array[{each}]) from {table}")}


def differing_rows(cluster, table, copy):
    """The operator compares the bytes of every column."""
    query = (
        f"select count(*) from {table} a full join {copy} b using (id) where (a *= b) is not true"
    )
    return cluster.value(query)


ODD = '"a\'b""\n\\q :x $sql$ %s"'
EVERY_TYPE = f"""
create extension hstore;
create type pair as (n int, note text);
create domain short as varchar(90000) not null check (value <> '');
create domain numbers as int[];
create table {ODD} (
    id int primary key, {ODD} text, padded char(4000), limited varchar(90000) collate "C",
    raw bytea, list jsonb, doc json, markup xml, shifted int[], grid text[], shorts short[],
    named short, counted numbers, words tsvector, couple pair, couples pair[], tags hstore,
    bits varbit, digits numeric, outline polygon, spans int4multirange);
insert into {ODD}
select n, t || 'é', 'x ', t || '  ', t::bytea, jsonb_build_array(t, 1.10, null),
       json_build_array(t), xmlelement(name a, t), array_fill(n, array[900], array[-5]),
       array_fill(null::text, array[1, 2]) || array[[t, '']], array[t::short], t,
       array_fill(n, array[30, 30], array[0, 7]),
       (select string_agg('averylongword' || i, ' ') from generate_series(1, 400) i)::tsvector,
       (null, t)::pair, array[(n, t)::pair, null], hstore('k', t), repeat('10', 20000)::varbit,
       (repeat('12', 4000) || '.500')::numeric, ('(0,-0)' || repeat(',(0.1,2)', 300))::polygon,
       (select range_agg(int4range(i << 16, (i << 16) + 1)) from generate_series(1, 400) i)
  from generate_series(1, 12) n, repeat(md5(n::text), 100 * n) t;
insert into {ODD} (id, named) values (0, 'small');
create table every_type_before as table {ODD};
"""


def test_every_type_keeps_its_bytes_there_and_back(cluster, planned, psql):
    cluster.sql(EVERY_TYPE)
    (table,) = planned("lz4", ODD).tables
    columns = [rewrite.column.column for rewrite in table.forward.rewrites]
    assert len(columns) == 20
    assert "|named|12|13" in psql("-v", "progress=1")
    assert methods(cluster, ODD, *columns) == {"pglz", None}
    assert "12 rows were rewritten" in psql()
    assert methods(cluster, ODD, *columns) == {"lz4", None}
    assert differing_rows(cluster, ODD, "every_type_before") == 0
    assert "|named|0|13" in psql("-v", "progress=1")
    assert ": 0 rows were rewritten" in psql()
    psql("-v", "undo=1")
    assert methods(cluster, ODD, *columns) == {"pglz", None}
    assert differing_rows(cluster, ODD, "every_type_before") == 0
    pinned = (
        "select count(*) from pg_attribute where attrelid = %s::regclass and attcompression > ''"
    )
    assert cluster.value(pinned, ODD) == 0


@pytest.mark.parametrize("storage", ["extended", "external"])
def test_concurrent_writes_are_kept(cluster, planned, psql, storage):
    cluster.sql(
        f"""create table {storage}_t (id int primary key, n int, body text);
        alter table {storage}_t alter body set storage {storage};
        insert into {storage}_t
        select i, 0, repeat(md5(i::text), 99) from generate_series(1, 2500) i;
        create table {storage}_copy as table {storage}_t"""
    )
    planned("lz4", f"{storage}_t")
    both = f"""with changed as (
            update {storage}_t
               set n = n + 1, body = case when id % 5 = 0 then body || 'x' else body end
             where id in (select (random() * 2500)::int from generate_series(1, 20)) returning *)
        update {storage}_copy c set n = changed.n, body = changed.body
          from changed where c.id = changed.id"""
    with writing(cluster, both):
        psql()
    assert cluster.value(f"select sum(n) from {storage}_t") > 0
    assert methods(cluster, f"{storage}_t", "body") == {"lz4"}
    assert differing_rows(cluster, f"{storage}_t", f"{storage}_copy") == 0
    psql("-v", "undo=1")
    assert methods(cluster, f"{storage}_t", "body") == {"pglz" if storage == "extended" else None}


def test_it_goes_on_where_it_was_stopped(cluster, planned, psql):
    cluster.sql(
        """create table stopped (id int, body text);
        insert into stopped select i, repeat(md5(i::text), 99) from generate_series(1, 2500) i;
        create function allowed(int) returns bool return true;
        alter table stopped add check (allowed(id));
        create or replace function allowed(int) returns bool return $1 <> 2200"""
    )
    planned("lz4", "stopped")
    psql(status=3)
    assert "|body|500|2500" in psql("-v", "progress=1")
    cluster.sql("create or replace function allowed(int) returns bool return true")
    assert "500 rows were rewritten" in psql()


def test_an_alter_gives_up_on_a_lock(cluster, planned, psql, tmp_path):
    cluster.sql("create table held as select repeat('a', 9000) as body")
    planned("lz4", "held")
    file = tmp_path / "script.sql"
    file.write_bytes(file.read_bytes().replace(b"lock_timeout = '3s'", b"lock_timeout = '50ms'"))
    with cluster.connect() as other, other.transaction():
        other.execute("lock held in access share mode")
        assert "lock timeout" in psql(status=3)


def test_partitions_of_today_and_tomorrow(cluster, planned, psql, tmp_path):
    cluster.sql(
        """create table log (n int, a text, b text) partition by list (n);
        create table log1 partition of log for values in (1);
        create table log2 partition of log for values in (2);
        insert into log values (1, repeat('a', 9000), repeat('b', 9000))"""
    )
    planned("lz4", "log")
    forward = (tmp_path / "script.sql").read_text().partition("-- The migration.")[2]
    assert forward.count("ALTER TABLE") == 3
    psql()
    cluster.sql(
        """create table log3 partition of log for values in (3);
        insert into log select n, repeat('a', 9000), repeat('b', 9000)
          from generate_series(2, 3) n"""
    )
    assert methods(cluster, "log", "a", "b") == {"lz4"}


def test_each_owner_migrates_its_own_tables(cluster, planned, psql):
    for owner in ("ann", "bob"):
        cluster.sql(
            f"create role {owner} login; create table of_{owner} as select repeat('a', 9000) body;"
            f"alter table of_{owner} owner to {owner}"
        )
    planned("lz4", "of_ann", "of_bob")
    assert psql("-U", "bob", "-v", "undo=0").startswith("ann\n")
    assert [methods(cluster, t, "body") for t in ("of_ann", "of_bob")] == [{"pglz"}, {"lz4"}]
    assert psql("-U", "ann", "-v", "progress=1") == "bob\npublic.of_ann|body|1|1\n"
    psql("-U", "ann")
    assert methods(cluster, "of_ann", "body") == {"lz4"}


EFFECTS = {
    "fires the trigger": "create trigger t before update on {} for each row"
    " execute function suppress_redundant_updates_trigger()",
    "by the rule": "create rule r as on update to {} do also notify changed",
    "the publication": "create publication {0} for table {0}",
    "row security": "alter table {} enable row level security, force row level security",
    "NOT VALID": "alter table {} add check (id < 0) not valid",
    "computed again": "alter table {} add size int generated always as (length(body)) stored",
}


def test_a_rewrite_with_effects_is_left_out_with_the_reason(cluster, planned, psql, tmp_path):
    names = [f"effect{number}" for number in range(len(EFFECTS))]
    for name, effect in zip(names, EFFECTS.values(), strict=True):
        cluster.sql(f"create table {name} as select 1 id, repeat('a', 9000) body")
        cluster.sql(effect.format(name))
    migration = planned("lz4", *names)
    psql()
    for table, reason in zip(migration.tables, EFFECTS, strict=True):
        assert reason in dict(table.left_out)["body"]
        assert methods(cluster, table.relation, "body") == {"pglz"}
    assert migration.wal_bytes == 0
    assert (tmp_path / "script.sql").read_text().count("are not rewritten") == len(EFFECTS)


def test_the_trigger_of_a_partitioned_table_counts_and_that_of_a_key_does_not(cluster, planned):
    cluster.sql(
        f"""create table watched (id int primary key, body text) partition by list (id);
        create table watched1 partition of watched default;
        insert into watched values (1, repeat('a', 9000));
        create table keyed as table watched;
        alter table keyed add foreign key (id) references watched, add unique (id) deferrable;
        {EFFECTS["fires the trigger"].format("watched")}"""
    )
    left_out = {table.table: table.left_out for table in planned("lz4", "watched", "keyed").tables}
    assert left_out == {"keyed": [], "watched1": [("body", "an UPDATE fires the trigger t")]}


@pytest.mark.parametrize("reason", list(EFFECTS)[:3])
def test_an_effect_that_came_after_the_capture_is_noticed(cluster, planned, psql, reason):
    name = f"late_{reason.split()[-1]}"
    cluster.sql(f"create table {name} as select 1 id, repeat('a', 9000) body")
    planned("lz4", name)
    cluster.sql(EFFECTS[reason].format(name))
    assert reason in psql()
    assert methods(cluster, name, "body") == {"pglz"}


SHAPES = {
    "out of line": ("extended", "lz4", "prose(400) a from generate_series(1, 300) id"),
    "inline": ("extended", "lz4", "repeat(prose(5), 20) a from generate_series(1, 3000) id"),
    "tiny": ("extended", "lz4", "repeat(id::text, 900) a from generate_series(1, 9000) id"),
    "two": ("extended", "lz4", "prose(90) a, purchase(40) b from generate_series(1, 500) id"),
    "rare": (
        "extended",
        "lz4",
        "case when id % 99 = 0 then prose(200) else 'x' end a from generate_series(1, 20000) id",
    ),
    "gin": ("extended", "lz4", "purchase(60) a from generate_series(1, 1200) id"),
    "from none": ("external", "lz4", "prose(200) a from generate_series(1, 300) id"),
    "to none": ("extended", "none", "prose(200) a from generate_series(1, 300) id"),
}


@pytest.mark.parametrize(
    ("shape", "images"), [*((shape, "off") for shape in SHAPES), ("two", "lz4"), ("two", "zstd")]
)
def test_the_wal_and_the_bloat_are_as_expected(cluster, planned, psql, shape, images):
    storage, method, rows = SHAPES[shape]
    cluster.sql(f"alter system set wal_compression = {images}")
    cluster.sql(
        f"""select pg_reload_conf(); drop table if exists costed;
        create table costed as select id, {rows} with no data;
        alter table costed alter a set storage {storage}, add primary key (id);
        insert into costed select id, {rows}"""
    )
    if shape == "gin":
        cluster.sql("create index on costed using gin (a)")
    migration = planned(method, "costed")
    assert migration.tables[0].cost.is_rough == (shape == "gin")
    size = "select pg_total_relation_size('costed')"
    cluster.sql("checkpoint")  # With checksums, the capture's reads have logged pages already.
    start = cluster.insert_lsn()
    psql()
    wal, grown = cluster.insert_lsn() - start, cluster.value(size)
    cluster.sql("vacuum full costed")
    assert migration.wal_bytes == pytest.approx(wal, rel=0.25)
    assert migration.bloat_bytes == pytest.approx(grown - cluster.value(size), rel=0.25)
