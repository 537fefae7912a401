import subprocess
import sys

import pytest

from replay.jobs.trial.engine.cpu_time import family_cpu_seconds
from replay.jobs.trial.engine.rounds import Measured, Round, measure
from replay.jobs.trial.engine.script import Script, ScriptError
from replay.jobs.trial.engine.server import Arm, loaded
from replay.jobs.trial.engine.tasks import Action, Recovery
from replay.jobs.trial.returned_rows import is_repeatable

# The child burns a known time and ends. Its parent then says what the two used in all.
FAMILY = """
import os, sys, time
input()
if not os.fork():
    while time.process_time() < 0.0234: pass
    os._exit(0)
usage = os.wait3(0)[2]
print(usage.ru_utime + usage.ru_stime + time.process_time(), flush=True)
input()
"""


def test_cpu_time_counts_ended_children_finer_than_a_clock_tick():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-S", "-c", FAMILY], **pipes) as parent:
        family_cpu_seconds(parent.pid)
        print(file=parent.stdin, flush=True)
        own_account = float(parent.stdout.readline())
        assert family_cpu_seconds(parent.pid) == pytest.approx(own_account, abs=0.001)
        parent.communicate("\n")


def test_speedups_are_paired_by_round():
    def rounds(*cpu_seconds):
        return [Round(10, cpu, cpu, None, 30, {"compress": 2}) for cpu in cpu_seconds]

    measured = Measured("task", {"now": rounds(2, 4, 20), "other": rounds(1, 2, 10)})
    assert measured.speedup("other").ratio_interval() == pytest.approx([2, 2])
    assert measured.speedup("now", against="other").verdict(1) == "slower"
    assert measured.mean("now", "buffers") == 3
    assert measured.mean("now", "wal_bytes") is None
    assert measured.kernel_calls("other") == {"compress": 6}


@pytest.fixture(scope="module")
def servers(postgres):
    def load(server):
        server.cluster.sql(
            "create table t as select n, repeat('x', 100) as body from generate_series(1, 6000) n"
        )
        server.cluster.sql("vacuum (freeze, analyze) t")

    small = {"shared_buffers": "16MB"}
    arms = [
        Arm(name, postgres, settings=small | {"wal_compression": name}) for name in ("off", "pglz")
    ]
    with loaded(arms, load) as running:
        yield running


def count_rows(server):
    return server.cluster.value("select count(*) from t")


@pytest.mark.slow
def test_every_round_starts_from_the_same_data(servers):
    seen = []

    def write(server, seed):
        server.cluster.sql(f"update t set n = -n; insert into t values ({seed})")

    action = Action("write", write, turns=2, after=lambda server: seen.append(count_rows(server)))
    measured = measure(servers, action, 2)
    assert seen == [6002] * 4
    assert measured.mean("pglz", "wal_bytes") < 0.95 * measured.mean("off", "wal_bytes")


@pytest.mark.slow
def test_a_script_is_charged_its_own_buffers_and_no_wal(servers):
    measured = measure(servers, Script("scan", b"select count(*) from t -- no end", 0.02), 2)
    pages = servers[0].size_bytes // 8192
    for arm, rounds in measured.rounds.items():
        assert rounds[0].transactions == measured.rounds["off"][1].transactions
        assert pages - 6 <= measured.mean(arm, "buffers") <= pages
        assert rounds[0].wal_bytes < 1000
        assert 0 < rounds[0].cpu_seconds < rounds[0].latency_seconds + 0.02


@pytest.mark.slow
@pytest.mark.parametrize("end", [b"", b";"])
def test_a_timed_session_sends_only_the_scripts_own_statements(servers, end):
    script = Script("one", b"\\set n 7\nselect :n" + end)
    with script.session(servers[0], 0) as turn:
        turn()
        last = "select query from pg_stat_activity where application_name = 'pgbench'"
        assert servers[0].cluster.value(last) == ("select 7;" if end else "select 7\n")


BEFORE_LINE_10 = rb"""-- It's a comment; no command.
\set n 1 + \
    2
select ';' || E'\';' as a from t "a;b" limit 1 /* ; */ \gset
do $x$ begin perform 1; end $x$; select 1 \; select 2;
\if :n > 0
select 3 -- ;
; \endif

"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "failing", [b"select\n1 / 0;", b"\\set m 1 / 0", b"select from t limit 0 \\gset"]
)
def test_a_failure_names_the_script_and_its_line(servers, failing):
    with pytest.raises(ScriptError, match=r"(?s)bad failed in the arm off:.*\nbad:10: "):
        measure(servers, Script("bad", BEFORE_LINE_10 + failing), 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"update t set body = 'y' where n < 9", True),
        (b"\\set n random(1, 6000)\ndelete from t where n < :n", True),
        (b"select count(*) from t", True),
        (b"delete from t where n < 9", False),
        (b"insert into t select * from t", False),
        (b"create temp table kept as table t", False),
        (b"do $$ begin delete from t where n < 9; end $$", False),
    ],
)
def test_a_script_that_uses_up_its_work_is_found(servers, text, expected):
    assert is_repeatable(servers[0], Script("s", text)) == expected


@pytest.mark.slow
def test_such_a_script_is_measured_on_its_first_run(servers):
    measured = measure(servers, Script("purge", b"delete from t", is_repeatable=False), 2)
    assert [each.transactions for each in measured.rounds["off"]] == [1, 1]
    assert measured.mean("off", "wal_bytes") > 6000 * 100  # The images of all its pages.


@pytest.mark.slow
def test_recovery_replays_all_wal_across_checkpoints(servers):
    files = []

    def write(server):
        files.append(server.cluster.data / server.cluster.value("select pg_relation_filepath('t')"))
        for _ in range(2):
            server.cluster.sql("insert into t select * from t")
            server.checkpoint()

    recovery = Recovery("recovery", write)
    measured = measure(servers[:1], recovery, 2)
    assert measured.mean("off", "wal_bytes") is None
    with recovery.session(servers[0], 0) as turn:
        assert files[0].stat().st_size < servers[0].size_bytes
        turn()
        assert count_rows(servers[0]) == 24000
