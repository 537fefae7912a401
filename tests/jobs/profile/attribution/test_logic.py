"""The parts of attribution that need no server."""

import io
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.jobs.profile.analysis import Analysis
from replay.jobs.profile.attribution import queries, scaling, timeline
from replay.jobs.profile.attribution.binary import cheapest_site, field_offset
from replay.jobs.profile.attribution.literals import without_literals
from replay.jobs.profile.attribution.pacing import Pacer
from replay.jobs.profile.attribution.records import BEFORE_THE_PROBES, READ, STATEMENT
from replay.jobs.profile.attribution.watcher import Observations, Turn
from replay.jobs.profile.result import profile_result
from replay.jobs.profile.stacks import Frame, Recording, Sample, Stack


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select a->$1\n  from t2 where b = $2", "select a->$1 from t2 where b = $2"),
        ("select 'it''s', E'x\\n', U&'y', x'1f', 1.5e-3, .5, 0x1F", "select ?, ?, ?, ?, ?, ?, ?"),
        ("select $$a'b$$, $q$ $$ $q$, a$b from \"it's\"", 'select ?, ?, a$b from "it\'s"'),
        ("/* a /* b */ c */ select a -- d\nfrom t", "select a from t"),
        ("select a is not true, b = false", "select a is not true, b = ?"),
        ("select 'a\\', secret, 'b'", "select ? ..."),
        ("select 'cut short", "select ? ..."),
        ("call p('secret', 7)", "call p(?, ?)"),
        ("ALTER USER r PASSWORD 'secret'", "ALTER USER r PASSWORD ..."),
        ("alter user r set app.key = secret", "alter user r set ..."),
        ("SET app.key TO secret", "SET app.key TO ..."),
        ('set app.key = "secret"', "set app.key ..."),
        ("set role secret", "set role ..."),
        ("copy t from stdin (null secret)", "copy t from stdin ..."),
        ("do $$ begin secret; end $$", "do ..."),
        ("COMMIT", "COMMIT"),
    ],
)
def test_literals_are_taken_out(text, expected):
    assert without_literals(text) == expected


@given(st.lists(st.sampled_from(["secret", "'", "\\", "$$", "--", "/*", "*/", '"', "\n", " "])))
def test_no_spelling_of_a_string_leaks(parts):
    value = "".join(parts)
    standard = value.replace("'", "''")
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    for literal in (f"'{standard}'", f"E'{escaped}'", f"'{escaped}'", f"$q${value}$q$"):
        assert "secret" not in without_literals(f"select {literal}, a, {literal}")


@pytest.mark.parametrize(
    ("code", "arguments", "expected"),
    [
        ("55 4889e5", 1, (0, 0)),  # push
        ("f30f1efa 55", 1, (4, 0)),  # endbr64; push
        ("4883ec28 4889fa 7400", 1, (7, 0x28)),  # sub rsp; mov rdx, rdi; je
        ("4883ec28 4889fa 7400", 3, (0, 0)),  # The same overwrites a third argument.
        ("31ff 55", 1, (0, 0)),  # xor edi, edi; push
        ("c3 55", 1, (0, 0)),  # ret
    ],
)
def test_a_probe_goes_where_the_arguments_are_intact(code, arguments, expected):
    assert cheapest_site(bytes.fromhex(code), arguments) == expected


@pytest.mark.parametrize(
    "code",
    [
        "488b0571934000 4885c0 740c 488b80a8010000 c3",  # mov rax, [rip + ...]; test; je; the load
        "55 4889e5 488d05e10f5100 488b00 488b80a8010000 5d c3",  # With a frame, and through lea.
    ],
)
def test_the_place_of_the_query_id_is_read_from_its_getter(code):
    assert field_offset(bytes.fromhex(code)) == 0x1A8


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_a_moment_belongs_to_the_last_statement_of_its_process(monkeypatch, batch):
    monkeypatch.setattr(timeline, "_RECORDS_AT_ONCE", batch)
    records = [(1000, 0, 7), (1500, 0, 8), (1000, -5, 7), (1500, 6, 8), (3000, 9, 7)]
    records += [(BEFORE_THE_PROBES, 2, 8), (BEFORE_THE_PROBES, 3, 9)]  # Also out of their order.
    statements = timeline.Timeline(io.BytesIO(np.array(records, STATEMENT).tobytes()), 100)
    pids, times = np.array([(7, 500), (7, 2000), (7, 4000), (8, 1300), (8, 9000), (9, 9000)]).T
    assert statements.at(pids, times).query_ids.tolist() == [0, -5, 9, 2, 6, 3]


def test_runs_that_a_turn_cuts_do_not_move_a_count():
    """A run starts every 1,000 ns, and reads four values in the next 700."""
    starts = np.arange(1000, 101_000, 1000)
    times = (starts[:, None] + [100, 300, 500, 700]).ravel()
    turns = []
    for start, end in ((1000, 5200), (40_650, 46_400)):
        reads = np.zeros(np.count_nonzero((start <= times) & (times < end)), READ)
        reads["pid"], reads["time"] = 7, times[(start <= times) & (times < end)]
        turns.append(Turn(start, end, 10, reads))
    records = io.BytesIO(np.array([(start, 5, 7) for start in starts], STATEMENT).tobytes())
    seen, line = Observations(records, [], 0, 101_000, turns), timeline.Timeline(records, 0)
    reads = np.concatenate([turn.reads for turn in turns])
    samples = scaling.ProbeSamples(starts, np.zeros(len(starts), bool))
    weights = scaling.weights(seen, line, samples, line.at(reads["pid"], reads["time"]))
    assert weights.sum() == pytest.approx(400)


def simulate(seed, hits_at):
    """Over 1,000 turns: the hits that are estimated, and those that are paid for."""
    pacer, estimated, paid = Pacer(random.Random(seed)), 0, 0
    for turn in range(1000):
        if pacer.watches_next_turn():
            hits = hits_at(turn)
            estimated, paid = estimated + hits / pacer.chance, paid + hits
            pacer.account(0.05, hits=hits, reads=0, attach_seconds=0, busy_cores=1)
    return estimated, paid


def test_few_hits_are_all_counted_and_many_cost_a_bounded_time():
    assert simulate(0, lambda turn: 100) == (100_000, 100_000)
    estimated, paid = simulate(0, lambda turn: 2000)
    assert estimated == pytest.approx(2_000_000, rel=0.02)
    assert paid * 0.8e-6 < 0.006 * 50


def test_bursts_are_not_overcounted():
    estimates = [simulate(seed, lambda turn: 20_000 * (turn % 37 < 4))[0] for seed in range(100)]
    assert np.mean(estimates) == pytest.approx(108 * 20_000, rel=0.1)


def test_a_query_has_no_share_where_the_whole_profile_has_none():
    recording = Recording("perf", "CPU time")
    unnamed = Stack(7, "postgres", (Frame("", "postgres"),))
    recording.replace_timeline(Sample(time, unnamed, 1) for time in range(200))
    profile = profile_result(recording, "process")
    (row,) = queries.by_query(profile, Analysis(recording), [5] * 200, [])
    assert (row.cpu_share, row.decompression_share, row.fetching_share) == (1, None, None)
    assert row.decompression_interval == [0, 1]
