"""What a capture costs the server."""

import hashlib

import pytest

from replay.jobs.capture.server import datums
from replay.model.selection import Selection
from replay.model.summary import Summary
from replay.model.units import Units
from replay.postgres.connection import read_only
from replay.sources.server import attempts
from replay.system.progress import silent
from replay.trace.trace import Trace
from tests.servers import captured, private_peak_mib

HUGE_MIB = 48


@pytest.mark.slow
def test_the_backend_stays_small(cluster):
    cluster.sql(
        f"""create table huge (body text compression lz4, plain bytea, doc jsonb compression lz4);
        alter table huge alter plain set storage external;
        insert into huge select t, t::bytea, to_jsonb(t) from repeat(md5(''), {HUGE_MIB} << 15) t"""
    )
    expected = hashlib.md5(hashlib.md5().hexdigest().encode() * (HUGE_MIB << 15)).digest()

    def peak(user):
        with read_only(f"{cluster.dsn} user={user}") as connection:
            batches = datums(connection, Selection(relations="huge"), Summary(), 1, 0, silent)
            trace = Trace(Units.join(list(batches)), Summary())
            found = [hashlib.md5(trace.raw(n)[-HUGE_MIB << 20 :]).digest() for n in range(3)]
            assert found == [expected] * 3
            return private_peak_mib(connection.info.backend_pid)

    assert peak("postgres") < 40  # The row is not on disk yet, so its pointers are unknown.
    assert peak("reader") < 40 + 4 * HUGE_MIB
    cluster.sql("checkpoint")
    assert peak("postgres") < 40
    cluster.sql("drop table huge")


def test_a_table_is_scanned_once(cluster, any_role):
    cluster.sql(
        """drop table if exists four; create table four as
        select repeat('a', 300 * n) a, repeat('b', 9000) b, to_jsonb(repeat('c', 90 * n)) c, 'd' d
          from generate_series(1, 300) n"""
    )
    scans = "select pg_stat_get_xact_numscans('public.four'::regclass)"
    with read_only(any_role) as connection:
        batches = datums(connection, Selection(relations="four"), Summary(), 20_000, 0, silent)
        # The counts of a transaction are there until it ends.
        counts = [connection.execute(scans).fetchone() for _ in batches]
    assert counts[-1] == (1,)


def test_a_lock_is_waited_for_once(cluster, tmp_path, monkeypatch):
    cluster.sql("create table locked (n int, body text) partition by list (n)")
    cluster.sql(
        "".join(
            f"create table locked{n} partition of locked for values in ({n});" for n in range(12)
        )
    )
    cluster.sql("insert into locked select n, repeat('a', 9000) from generate_series(0, 11) n")
    monkeypatch.setattr(attempts, "LOCK_WAIT", "200ms")
    cluster.sql(
        "alter role reader set log_lock_waits = on; alter role reader set deadlock_timeout = 100"
    )
    with cluster.connect() as other, other.transaction():
        other.execute("lock " + ", ".join(f"locked{n}" for n in range(1, 12)))
        trace = captured(tmp_path, f"{cluster.dsn} user=reader", "locked")
    cluster.sql("alter role reader reset all")
    assert cluster.log.read_text(errors="replace").count("still waiting for AccessShareLock") == 1
    assert trace.to_pandas().relation.tolist() == ["public.locked0"]
    assert "and 1 more was left out, because another session held a lock" in trace.summary.notes[0]
    assert trace.summary.columns[0].parents == []
