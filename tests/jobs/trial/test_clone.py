"""A copy is compared with its source by the same queries on both."""

import contextlib

import psycopg
import pytest

from replay.jobs.trial.clone import database, dump
from replay.jobs.trial.clone.fill import fill
from replay.jobs.trial.clone.schema import CopyError
from replay.jobs.trial.clone.source import Locale, describe
from replay.jobs.trial.clone.tables import share_budget
from replay.jobs.trial.engine.server import Arm, started
from replay.system import processes
from replay.system.progress import silent

pytestmark = pytest.mark.slow

SCRIPT = "docs payload_of odd_view summary_view trapped"


@contextlib.contextmanager
def copied(dsn, postgres, folder, script=SCRIPT, method=None, budget=1 << 30):
    source = describe(dsn, script, [])
    share_budget(source.tables, budget)
    dumped = dump.read(dsn, source, postgres, folder, 0, silent)
    with started(Arm("arm", postgres, method), database.initdb_options(source, postgres)) as server:
        notes = fill(server, dumped, 1 << 30).notes
        server.start_afresh()
        with server.connect() as connection:
            yield connection, notes


@pytest.fixture(scope="module")
def now(dsn, postgres, tmp_path_factory):
    with copied(dsn, postgres, tmp_path_factory.mktemp("dump")) as (connection, notes):
        assert notes == []
        yield connection


@pytest.mark.parametrize(
    "query",
    [
        "select *, pg_column_compression(body), pg_column_size(body), pg_column_size(note)"
        " from docs",
        "select * from customers",
        "select tableoid::regclass::text, *, pg_column_compression(payload) from events",
        "select * from odd_view",
        "select word, pg_column_compression(word), pg_collation_for(word) from summary_view",
        "select indexrelid::regclass::text, pg_get_indexdef(indexrelid), indisvalid from pg_index"
        " where indrelid::regclass::text ~ '^(docs|events|summary|trapped)' order by 1",
        "select attname, attstattarget, attstorage, attcompression from pg_attribute"
        " where attrelid = 'docs'::regclass and attnum > 0 and not attisdropped order by attnum",
        "select conname, pg_get_constraintdef(oid) from pg_constraint"
        " where conrelid = 'docs'::regclass order by 1",
        "select stxname from pg_statistic_ext",
        "select attname, n_distinct from pg_stats where tablename = 'docs' order by 1",
        "select current_schemas(false), current_setting('work_mem'),"
        " current_setting('shop.tenant'),"
        " current_setting('data_checksums'), current_setting('shared_buffers')",
    ],
)
def test_now_is_like_the_source(now, dsn, query):
    with psycopg.connect(dsn, client_encoding="UTF8") as source:
        expected = source.execute(query).fetchall()
    assert expected
    assert now.execute(query).fetchall() == expected


def test_the_copy_takes_writes_without_superuser_rights(now):
    assert now.execute("select count(*) from audit").fetchone() == (0,)
    insert = "insert into docs (customer, note) values (1, 'x') returning id"
    with now.transaction(force_rollback=True):
        assert now.execute(insert).fetchone() == (91,)
        assert now.execute("select * from audit").fetchall() == [("INSERT",)]
    assert now.execute("select to_regclass('secret'), to_regclass('loose')").fetchone() == (
        None,
        None,
    )
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        now.execute("select pg_read_file('PG_VERSION')")


def test_a_table_that_would_run_its_owners_code_is_copied_without_planning(now, dsn):
    with psycopg.connect(dsn) as source, pytest.raises(psycopg.Error, match="rights of reader"):
        source.execute("select from trapped")
    assert now.execute("select n, length(body) from trapped").fetchall() == [(1, 4500)]


def test_a_sample_under_lz4_keeps_its_keys_and_hides_the_password(
    dsn, postgres, tmp_path, monkeypatch
):
    commands, child = [], processes.child
    monkeypatch.setattr(processes, "child", lambda c, **how: commands.append(c) or child(c, **how))
    with copied(dsn, postgres, tmp_path, "docs", "lz4", budget=40_000) as (copy, _):
        methods = copy.execute("select pg_column_compression(body), count(*) from docs group by 1")
        ((method, rows),) = methods
        assert method == "lz4"
        assert 0 < rows < 20
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            copy.execute("insert into docs (customer, note) values (999, 'x')")
    assert any("pg_dump" in str(command[0]) for command in commands)
    assert "sesame" not in repr(commands)


def test_an_index_that_a_method_cannot_hold_is_an_error(dsn, postgres, tmp_path):
    with (
        pytest.raises(CopyError, match=r"shop\.loose could not be created: index row size"),
        copied(dsn, postgres, tmp_path, "loose", "external"),
    ):
        pass


def test_encoding_and_collation_are_kept(shop, postgres, tmp_path):
    shop.sql(
        "create database latin template template0 encoding 'LATIN1' locale 'C'"
        " locale_provider icu icu_locale 'sv-SE'"
    )
    latin = psycopg.conninfo.make_conninfo(shop.dsn, dbname="latin")
    with psycopg.connect(latin, client_encoding="UTF8") as source:
        source.execute("create table öar as select unnest(array['ö', 'Z', 'a']) as é")
    with copied(latin, postgres, tmp_path, "select * from öar") as (copy, notes):
        rows = copy.execute("select é, octet_length(é) from öar order by 1").fetchall()
    assert (rows, notes) == ([("a", 1), ("Z", 1), ("ö", 1)], [])


def test_names_and_values_that_are_not_utf_8_are_copied(shop, postgres, tmp_path):
    shop.sql("create database bytes template template0 encoding 'SQL_ASCII'")
    dsn = psycopg.conninfo.make_conninfo(shop.dsn, dbname="bytes")
    with psycopg.connect(dsn) as source:
        source.execute(
            b"create table caf\xe9 (\xe9 serial, t text); insert into caf\xe9 (t) values ('\xff');"
            b"create view cafe as table caf\xe9; create table unus\xe9d ()"
        )
    with copied(dsn, postgres, tmp_path, "table cafe") as (copy, _):
        assert copy.execute("table cafe").fetchall() == [(1, "\\xff")]
        assert copy.execute("select count(*) from pg_stat_user_tables").fetchone() == (1,)


def test_a_locale_that_this_machine_lacks_gets_a_stand_in(shop):
    locale = Locale("UTF8", "sv_SE.unknown", "sv_SE.unknown", "c", None)
    with shop.connect() as connection:
        (note,) = database._create_database(connection, locale)
    assert "ICU's sv_SE" in note
    with psycopg.connect(shop.dsn, dbname="replay_trial") as copy:
        assert copy.execute("select 'a' < 'Z' and 'Z' < 'ö'").fetchone() == (True,)


def test_statistics_keep_their_method(shop, postgres, tmp_path):
    shop.sql(
        "create table urls(url) as select repeat('https://', 9) || n"
        " from generate_series(1, 200) n;"
        "set default_toast_compression = lz4; analyze urls"
    )
    query = "select pg_column_compression(histogram_bounds) from pg_stats where tablename = 'urls'"
    with copied(shop.dsn, postgres, tmp_path, "urls") as (copy, _):
        assert copy.execute(query).fetchall() == [("lz4",)]
