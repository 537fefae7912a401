import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import replay
from replay.cli import trial
from replay.errors import InputError, KernelError, ReplayError
from replay.jobs.trial import arms, run, scripts
from replay.jobs.trial.clone.source import describe
from replay.jobs.trial.engine import server
from replay.report import views
from tests.support import ROOT

READ = "\\set id random(1, :rows)\nselect body -> 3, 'a-literal' from docs where id = :id"


@pytest.fixture(autouse=True)
def brief_rounds(monkeypatch):
    monkeypatch.setitem(run._EFFORTS, "fast", run._Effort(2, 0.01, 60, 0.2))


@pytest.fixture
def script(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" -- nothing\n; /* at\nall */", "no command"),
        ("select 1".encode("utf-16"), "UTF-16"),
        (b"select 1;\nCOPY t FROM stdin;", "cannot run COPY"),
    ],
)
def test_a_script_that_pgbench_cannot_run_is_refused(tmp_path, content, message):
    (tmp_path / "s.sql").write_bytes(content)
    with pytest.raises(InputError, match=f"s.sql: .*{message}"):
        scripts.read([tmp_path / "s.sql"], {}, "simple", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": "work_mem"}, "NAME=VALUE"),
        ({"settings": {"Listen_Addresses": "*"}}, "stay private"),
        ({"methods": "zstd"}, "zstd is none of"),
        ({"kernels": "lz4"}, "lz4"),
        ({"budget": 0}, "not a size"),
    ],
)
def test_a_wrong_arm_is_refused_before_any_server_starts(dsn, postgres, script, options, message):
    with pytest.raises(ReplayError, match=message):
        replay.trial(dsn, script("s", "select 1"), pg=postgres.bindir, **options)


@pytest.mark.parametrize(
    ("stored", "is_external", "offered", "names"),
    [
        (["pglz", "NULL"], False, ["pglz", "lz4"], ["lz4", "external"]),
        (["lz4"], False, ["pglz", "lz4"], ["pglz", "external"]),
        (["NULL"], True, ["pglz", "lz4"], ["pglz", "lz4", "external"]),
        (["pglz"], False, ["pglz"], ["external"]),
    ],
)
def test_default_arms_are_those_that_change_something(
    dsn, postgres, stored, is_external, offered, names
):
    source = describe(dsn, "loose", [])
    (table,) = source.tables
    table.stored = Counter((method,) for method in stored)
    table.columns = [replace(table.columns[0], is_external=is_external)]
    chosen = arms.by_default(source, server.Arm("now", postgres), offered)
    assert [arm.name for arm in chosen] == names


@pytest.mark.alone
def test_a_default_trial_and_its_folder(dsn, postgres, script, tmp_path):
    folder = tmp_path / "out"
    options = ["--pg", postgres.bindir, "-D", "rows=90", "--fast", "--json", "-o", folder]
    arguments = list(map(str, ["--dsn", dsn, "-f", script("read.sql", READ), *options]))
    invocation = {"arguments": ["trial", *arguments], "command": []}
    done = CliRunner().invoke(trial.command, arguments, obj=invocation, catch_exceptions=False)
    result = json.loads(done.stdout)
    assert {arm["arm"]: sorted(arm["compressed_values"]) for arm in result["arms"]} == {
        "now": ["lz4", "pglz"],
        "pglz": ["pglz"],
        "lz4": ["lz4"],
        "external": [],
    }
    rows = {row["arm"]: row for row in result["results"]}
    assert rows["now"]["speedup_interval"] is None
    for arm in ("pglz", "lz4", "external"):
        low, high = rows[arm]["speedup_interval"]
        assert low < rows[arm]["speedup"] < high
        assert rows[arm]["same_rows"] is True
        assert (folder / "profiles/read.sql" / arm / "difference.svg").exists()
    assert rows["external"]["buffers"] > rows["pglz"]["buffers"]
    assert "pglz" in rows["pglz"]["profile"]["decompression"]["by_codec"]
    assert not rows["external"]["profile"]["decompression"]["by_codec"]

    files = [folder / "cpu/now.json", folder / "cpu/external.json"]
    compared = subprocess.check_output([sys.executable, "-m", "pyperf", "compare_to", "-v", *files])
    assert b"Mean +- std dev: [now]" in compared
    for form in ("html", "md"):
        replay.write_report(folder, folder / f"report.{form}")
        assert "For read.sql, pglz " in (folder / f"report.{form}").read_text()
    for file in filter(Path.is_file, folder.rglob("*")):
        assert not re.search("sesame|a-literal|rows=90", file.read_text()), file


@pytest.mark.slow
def test_settings_kernels_and_builds_are_arms(dsn, postgres, script, tmp_path):
    write = "insert into docs (note, body) select 'new', body || '1' from docs where id = 1;"
    result = replay.trial(
        dsn,
        [
            script("write.sql", write),
            script("zone.sql", "select current_setting('wal_compression')"),
        ],
        settings={"wal_compression": "lz4"},
        kernels="pglz-fast",
        pg=[postgres.bindir, postgres.bindir],
        effort="fast",
    )
    rows = {(row.script, row.arm): row for row in result.results}
    now, compressed, kernel, build = (rows["write.sql", arm.arm] for arm in result.arms)
    assert (compressed.arm, build.arm) == ("wal_compression=lz4", f"postgres-{postgres.version}")
    assert compressed.wal_bytes < now.wal_bytes == pytest.approx(build.wal_bytes, rel=0.01)
    timed = result.scripts[0].rounds * result.scripts[0].transactions
    assert kernel.kernel_calls == {"decompress": timed, "compress": timed}
    assert [each.writes for each in result.scripts] == [True, False]
    assert [row.same_rows for row in result.results[4:]] == [True, False, True, True]
    assert result.failed
    assert any("zone.sql never called the kernel" in note for note in result.notes)
    assert list(result.to_pandas()["arm"][:2]) == ["now", "wal_compression=lz4"]

    result.save(tmp_path / "out")
    (tmp_path / "out/cpu/now.json").unlink()
    (tmp_path / "out/cpu/now.json").hardlink_to(tmp_path / "write.sql")
    with pytest.raises(ReplayError, match="would replace an input"):
        result.save(tmp_path / "out")


@pytest.mark.slow
def test_a_patch_is_compared_with_the_first_file(dsn, postgres, script):
    decoder = (ROOT / "tests" / "data" / "kernel.c").read_text()
    result = replay.trial(
        dsn,
        script("read.sql", "select length(body::text) from docs where id = 1"),
        kernels=[script("master.c", decoder), script("patched.c", decoder)],
        pg=postgres.bindir,
        effort="fast",
    )
    _, master, patched = result.results
    (row,) = result.against_first_file
    assert (row.arm, row.against) == (patched.arm, master.arm)
    assert row.speedup == pytest.approx(patched.speedup / master.speedup)
    assert f"Against {master.arm}, for read.sql, {patched.arm}" in views.document_of(result).answer


@pytest.mark.slow
def test_a_wrong_kernel_never_reaches_a_server(dsn, postgres, script, monkeypatch):
    preloads = []
    monkeypatch.setattr(server, "preloaded", lambda *given: preloads.append(given))
    wrong = script(
        "wrong.c",
        "int pglz_decompress(const char *in, int size, char *out, int raw, _Bool whole)"
        "{ return raw; }",
    )
    with pytest.raises(KernelError, match=r"gave wrong bytes.*no server was given it"):
        replay.trial(dsn, script("s", "table docs"), kernels=wrong, pg=postgres.bindir)
    assert not preloads


@pytest.mark.slow
def test_a_failing_script_is_told_what_was_not_copied(dsn, postgres, script):
    with pytest.raises(ReplayError, match=r"(?s)s.sql failed.*Not copied: shop.secret"):
        replay.trial(dsn, script("s.sql", "table secret"), pg=postgres.bindir)
