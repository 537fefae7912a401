"""Each study, at its tiny size on real servers."""

import json

import pytest
from click.testing import CliRunner

import replay
from replay.cli import cli
from replay.errors import KernelError, ReplayError, UnavailableError
from replay.jobs.bench import timing
from replay.jobs.cases import toast_load
from replay.jobs.profile import perf
from replay.postgres import installation
from replay.results import saved

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def brief_benchmarks(monkeypatch):
    """No test here judges a kernel's speed."""
    monkeypatch.setitem(timing.EFFORTS, "fast", timing.Effort(2, 2, 0.002))


def check_folder(folder, result):
    mail = (folder / "report.txt").read_text()
    assert "published" in mail
    assert max(map(len, mail.splitlines())) <= 72
    assert saved.load_any(folder).to_json() == result


def run(name, folder, **options):
    result = replay.run_case(name, size="tiny", **options)
    result.save(folder)
    check_folder(folder, result.to_json())
    return result


def test_histogram(postgres, tmp_path, browser):
    result = run("histogram", tmp_path, pg=str(postgres.bindir))
    rows = result["results"]
    assert rows[-1]["predicate"] == "published, 2015"
    assert rows[0]["share"] > rows[0]["self_share"] > rows[3]["share"]
    assert all(row["projected"] and row["measured_interval"] for row in rows[:4])
    assert all(row["pglz-fast_interval"] for row in rows[:4])
    assert any("called pglz-fast" in note for note in result.notes)
    assert "of the server's CPU" in result.answer
    assert result.attributed.by_table[0].table == "planner statistics"
    assert "urls_rows" in result.attributed.by_query[0].query
    assert (tmp_path / "urls-lz4" / "difference.svg").exists()
    browser.get((tmp_path / "report.html").as_uri())
    assert len(browser.find_elements("css selector", "svg.flame")) == 8
    assert "planner statistics" in browser.page_source
    assert browser.get_log("browser") == []


def test_decoders_from_the_command_line(tmp_path):
    arguments = ["case", "decoders", "--json", "--size", "tiny", "-o", str(tmp_path)]
    done = CliRunner().invoke(cli, arguments, obj={"arguments": arguments, "command": []})
    result = json.loads(done.stdout)
    check_folder(tmp_path, result)
    assert len({row["payload"] for row in result["results"]}) == 5
    assert all(row["hacked16"] > 0 and row["winner"] for row in result["results"])


def test_toast_load_of_two_installations_where_perf_is_denied(tmp_path, monkeypatch):
    def denied():
        raise UnavailableError("perf is denied")

    monkeypatch.setattr(perf, "require", denied)
    monkeypatch.setattr(toast_load, "_VALUES", toast_load._VALUES[-2:])
    bindir = installation.find().bindir
    result = run("toast-load", tmp_path, pg=[bindir, bindir])
    assert [row["arm"] for row in result.results] == ["first", "second"] * 2
    assert all(row["seconds"] > 0 and row["share"] is None for row in result.results)
    assert "no profiles" in result.notes[0]


def test_toast_load(tmp_path):
    result = run("toast-load", tmp_path, kernels="pglz-turbo")
    rows = {(row["values"], row["arm"]): row for row in result.results}
    sizes = {key: row["relation_bytes"] for key, row in rows.items()}
    assert sizes["redundant 4k", "lz4"] < sizes["random 4k", "lz4"] / 10
    assert sizes["redundant 4k", "pglz-turbo"] < sizes["random 4k", "pglz-turbo"] / 10
    assert sizes["redundant 1k", "pglz"] == sizes["random 1k", "pglz"]
    assert [rows["redundant 4k", arm]["published"] for arm in ("lz4", "pglz-turbo")] == [None, 0.82]


def test_full_page_writes(postgres, tmp_path):
    result = run("full-page-writes", tmp_path, pg=postgres.bindir)
    rows = {row["images"]: row for row in result.results}
    smallest_first = ("no page images", "zstd", "pglz", "uncompressed")
    volumes = [rows[name]["wal_bytes"] for name in smallest_first]
    assert volumes == sorted(volumes)
    assert rows["pglz-fast"]["wal_bytes"] == pytest.approx(rows["pglz"]["wal_bytes"], rel=0.05)
    assert sum("called pglz-fast" in note for note in result.notes) == 2
    assert rows["pglz"]["recovery_share_interval"][0] > 0
    graph = json.loads((tmp_path / "recovery-pglz" / "result.json").read_text())
    assert graph["decompression"]["share"] == rows["pglz"]["recovery_share"]
    assert not rows["uncompressed"]["recovery_share"]
    assert "latency" not in result.answer


def test_a_kernel_that_cannot_matter_or_is_wrong_is_refused(tmp_path):
    with pytest.raises(ReplayError, match="pglz-turbo cannot decompress"):
        replay.run_case("histogram", size="tiny", kernels=["pglz-turbo"])
    (tmp_path / "wrong.c").write_text(
        "int pglz_decompress(const char *s, int n, char *d, int raw, _Bool whole) { return raw; }"
    )
    with pytest.raises(KernelError, match="no server was given it"):
        replay.run_case("histogram", size="tiny", kernels=tmp_path / "wrong.c")
