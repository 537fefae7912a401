"""The page as a reader meets it, in a browser."""

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from replay.report import html, markdown, spreadsheet, text
from replay.results.document import Chart, Code, Column, Document, Fact, Point, Section, Table

SQL = f'ALTER TABLE "{"long_name_" * 30}" ALTER COLUMN "<b>" SET COMPRESSION lz4;'
DETAIL = Table.of("Every table", Column("n", "number", list(range(300)), "number"))
SPEEDS = Chart("Speed", "speed-up", [Point("lz4", 0.7, [0.6, 0.8])], marks_one=True)
DOCUMENT = Document(
    "Advice for shop",
    "Change one column.",
    [Code(SQL), SPEEDS, Section("More", [DETAIL], in_terminal=False)],
    facts=[Fact("Risk", "Reads of a prefix get slower.")],
)


@pytest.fixture
def shown(browser, tmp_path):
    def show(documents, width=1300):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        (tmp_path / "page.html").write_text(html.page(documents))
        browser.get((tmp_path / "page.html").as_uri())
        return browser.find_element("tag name", "body")

    yield show
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.slow
def test_the_answer_is_on_the_first_screen_and_detail_unfolds(shown):
    body = shown([DOCUMENT])
    assert body.text.startswith("Advice for shop\nChange one column.\nRisk\nReads of a prefix")
    assert body.rect["height"] < 800
    assert "Every table" not in body.text
    body.find_element("tag name", "summary").click()
    assert "Every table" in body.text


@pytest.mark.slow
def test_several_results_open_with_all_their_answers(shown):
    body = shown([DOCUMENT, Document("Profile", "Decompression is 40%.", [DETAIL])])
    assert len(body.find_elements("tag name", "h1")) == 1
    assert "Change one column." in body.text and "Decompression is 40%." in body.text
    assert body.rect["height"] < 800


@pytest.mark.slow
def test_a_phone_needs_no_sideways_scrolling_and_can_read_the_chart(browser, shown):
    body = shown([DOCUMENT], width=375)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    labels = body.find_elements("css selector", ".chart text")
    assert "1x" in [label.text for label in labels]
    assert min(label.rect["height"] for label in labels) >= 11


@pytest.mark.slow
def test_the_button_copies_the_sql_as_it_is(browser, shown):
    button = shown([DOCUMENT]).find_element("tag name", "button")
    button.click()
    WebDriverWait(browser, 5).until(lambda _: button.text == "Copied")
    box = browser.execute_script(
        "return document.body.appendChild(document.createElement('textarea'))"
    )
    box.send_keys(Keys.CONTROL, "v")
    assert box.get_property("value") == SQL


def test_a_terminal_names_the_detail_and_every_file_holds_it():
    printed = text.terminal(DOCUMENT)
    assert printed.startswith("Change one column.\n\nRisk: Reads of a prefix get slower.\n")
    assert SQL in printed and '"More"' in printed and "Every table" not in printed
    for render in (text.mail, markdown.markdown, spreadsheet.comma_separated):
        assert "299" in render(DOCUMENT)


def test_a_command_is_set_as_code():
    shown = html.page([Document("Title", "Answer.", ["Run `psql <a` & wait."])])
    assert "<p>Run <code>psql &lt;a</code> &amp; wait.</p>" in shown
