import json
import os

import pytest

from replay.errors import ReplayError
from replay.jobs.cases import study
from tests.support import cli_json


def run(name, postgres, folder, *options, **how):
    result = cli_json(
        "case", name, "--size", "tiny", "--pg", postgres.bindir, "-o", folder, *options, **how
    )
    mail = (folder / "report.txt").read_text()
    assert "published" in mail
    assert max(map(len, mail.splitlines())) <= 72
    return result


def test_histogram(postgres, tmp_path, browser):
    rows = run("histogram", postgres, tmp_path)["results"]
    assert [row["predicate"] for row in rows][-1] == "published, 2015"
    assert rows[0]["share"] > rows[0]["self_share"] > rows[3]["share"]
    assert all(row["projected"] and row["measured_interval"] for row in rows[:4])
    assert (tmp_path / "urls-lz4" / "difference.svg").exists()
    browser.get((tmp_path / "report.html").as_uri())
    assert len(browser.find_elements("css selector", "svg.flame")) == 6
    assert browser.get_log("browser") == []


def test_decoders(postgres, tmp_path):
    rows = run("decoders", postgres, tmp_path)["results"]
    assert len({row["payload"] for row in rows}) == 5
    assert all(row["hacked16"] > 0 and row["winner"] for row in rows)


def test_toast_load_of_two_installations_where_perf_is_denied(postgres, tmp_path):
    (tmp_path / "perf").symlink_to("/bin/false")
    denied = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = run("toast-load", postgres, tmp_path, "--pg", postgres.bindir, env=denied)
    assert [row["arm"] for row in result["results"]] == ["first", "second"] * 6
    assert all(row["seconds"] > 0 and row["share"] is None for row in result["results"])
    assert "no profiles" in result["notes"][0]


def test_toast_load(postgres, tmp_path):
    sizes = {
        (r["values"], r["arm"]): r["relation_bytes"]
        for r in run("toast-load", postgres, tmp_path)["results"]
    }
    assert sizes["redundant 4k", "lz4"] < sizes["random 4k", "lz4"] / 10
    assert sizes["redundant 1k", "pglz"] == sizes["random 1k", "pglz"]


def test_full_page_writes(postgres, tmp_path):
    rows = {row["images"]: row for row in run("full-page-writes", postgres, tmp_path)["results"]}
    volumes = [
        rows[name]["wal_bytes"] for name in ("no page images", "zstd", "pglz", "uncompressed")
    ]
    assert volumes == sorted(volumes)
    assert rows["pglz"]["recovery_share_interval"][0] > 0
    graph = json.loads((tmp_path / "recovery-pglz" / "result.json").read_text())
    assert graph["decompression"]["share"] == rows["pglz"]["recovery_share"]
    assert not rows["uncompressed"]["recovery_share"]


def test_arms_alternate_and_a_wrong_method_stops_a_study():
    assert "".join(study.alternating("ab", 3)) == "abbaab"
    with pytest.raises(ReplayError, match="came out as"):
        study.require_stored("the statistics", ["pglz"], ["lz4"])
