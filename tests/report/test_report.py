import csv
import json

import pytest
from selenium.webdriver import ActionChains

import replay
from replay.errors import InputError
from replay.report import text
from replay.results.document import Document, Heading, Table
from tests.support import ROOT, TRACE, cli

HOSTILE = "</text></title><script>document.title='taken'</script>&$a_{$\"|\x1b[2J"
STACKS = (
    "main;plan;pglz_decompress 300\nmain;plan;pglz_decompress;pglz_decompress "
    f"100\nmain;{HOSTILE} 600\n"
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    (folder / "before.txt").write_text(STACKS)
    (folder / "after.txt").write_text("main;plan;LZ4_decompress_safe 100\nmain;run 900\n")
    cli("profile", "--from", folder / "before.txt", "-o", folder / "before")
    cli(
        "profile",
        "--from",
        folder / "after.txt",
        "-o",
        folder / "after",
        "--against",
        folder / "before",
    )
    trace = replay.read(TRACE)
    trace.units.origins[:] = [
        o._replace(relation=f"={HOSTILE}") if o.column else o for o in trace.units.origins
    ]
    result = replay.benchmark(trace, ["lz4", "pglz-fast"], effort="fast", by="relation")
    result.header.command = "replay some.trace"
    result.save(folder / "bench.json")
    (folder / "advice.json").write_text(cli("advise", TRACE, "--json").stdout)
    return folder, [folder / name for name in ("bench.json", "before", "after", "advice.json")]


def frame(browser, name):
    frames = browser.find_elements("css selector", ".frame")
    return next(f for f in frames if f.get_attribute("textContent").startswith(name))


def width(browser, element):
    return browser.execute_script(
        "return arguments[0].querySelector('rect').getBoundingClientRect().width", element
    )


@pytest.mark.slow
def test_a_flame_graph_zooms_searches_and_tells(browser, results):
    browser.get((results[0] / "before" / "flamegraph.svg").as_uri())
    plan, codec, hostile, root = (
        frame(browser, name) for name in ("plan", "pglz", "</text>", "all")
    )
    assert width(browser, plan) == pytest.approx(0.4 * width(browser, root), abs=2)
    colours = [f.find_element("tag name", "rect").get_attribute("fill") for f in (plan, codec)]
    assert colours[0] != colours[1] == "#5aa9e6"
    assert "Decompression (blue) 40.0%" in browser.page_source
    ActionChains(browser).move_to_element(codec).perform()
    assert (
        browser.find_element("css selector", ".details").text
        == "pglz_decompress: 400 samples, 40.0%"
    )
    ActionChains(browser).click(browser.find_element("tag name", "input")).send_keys(
        "pglz_.*press"
    ).perform()
    assert browser.find_element("css selector", ".matched").text == "Matched: 40.0%"
    plan.click()
    assert width(browser, codec) == pytest.approx(width(browser, root), abs=2)
    assert not hostile.is_displayed()
    browser.find_element("css selector", ".reset").click()
    assert width(browser, hostile) == pytest.approx(0.6 * width(browser, root), abs=2)
    assert hostile.find_element("tag name", "text").text.startswith("</text></title><script>")
    assert browser.title != "taken"
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_a_difference_shows_what_is_gone(browser, results):
    browser.get((results[0] / "after" / "difference.svg").as_uri())
    assert "40.0% before, 0.0% after" in frame(browser, "pglz").get_attribute("textContent")
    assert "0.0% before, 10.0% after" in frame(browser, "LZ4").get_attribute("textContent")


@pytest.mark.slow
def test_the_page_works_offline_and_names_stay_text(browser, results, tmp_path):
    cli("report", *results[1], "-o", tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    assert "The fastest rival is" in browser.find_element("css selector", "h1 + p").text
    assert len(browser.find_elements("css selector", ".chart svg")) == 3
    assert len(browser.find_elements("css selector", "svg.flame")) == 3
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")  # Unfolds everything.
    body = browser.find_element("tag name", "body").text
    assert "=</text></title><script>" in body
    assert "Command: replay some.trace" in body
    assert browser.title != "taken"
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_text_forms(results, tmp_path):
    for suffix in ("txt", "md", "csv"):
        replay.write_report(results[1], tmp_path / f"report.{suffix}")
    mail = (tmp_path / "report.txt").read_text()
    assert max(len(line) for line in mail.splitlines() if not line.startswith("ALTER")) <= 72
    assert "\x1b" not in mail
    assert r"\<script\>" in (tmp_path / "report.md").read_text()
    with (tmp_path / "report.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    lz4 = json.loads(results[1][0].read_text())["replay"]["results"][1]
    assert [lz4["speedup"], *lz4["speedup_interval"]] == [
        float(c) for c in next(r for r in rows if r[:1] == ["lz4"])[4:7]
    ]
    assert any(row[0].startswith("'=</text>") for row in rows if row)


def test_an_edited_result_is_an_error(tmp_path):
    (tmp_path / "a.json").write_text('{"result": "bench", "format": 1}')
    with pytest.raises(InputError, match=r"a\.json: a result is incomplete"):
        replay.write_report([tmp_path / "a.json"], tmp_path / "a.html")


@pytest.mark.slow
def test_results_of_format_1_still_open(tmp_path):
    stored = sorted((ROOT / "tests" / "data").glob("format-1-*.json"))
    report = replay.write_report(stored, tmp_path / "all.html")
    assert len(stored) == 9
    assert len(report["sections"]) == 10  # The two profiles also get their difference.


def test_a_table_that_is_split_keeps_its_row_names_and_intervals():
    columns = [Heading("name", "name"), Heading("arm", "arm")]
    for key in "abc":
        columns += [
            Heading(key, key, "number"),
            Heading(f"{key}_interval", f"{key}_interval", "sizes"),
        ]
    row = {column.key: 10**11 for column in columns} | {"name": "x", "arm": "y"}
    row |= {f"{key}_interval": [10**17, 10**18] for key in "abc"}
    mail = text.mail(Document("", "", [Table("", columns, [row])], []))
    headers = [line.split() for line in mail.splitlines() if "interval" in line]
    assert headers == [["name", "arm", key, f"{key}_interval"] for key in "abc"]
