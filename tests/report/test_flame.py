"""Flame graphs in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys

from replay.report import flame_roots
from tests.jobs.profile.support import profile


def search(browser, pattern):
    field = browser.find_element("tag name", "input")
    ActionChains(browser).send_keys(Keys.ESCAPE).click(field).send_keys(pattern).perform()
    return browser.find_element("css selector", ".matched").text


@pytest.mark.slow
def test_a_search_in_a_difference_gives_both_shares(browser, tmp_path):
    before = profile(tmp_path, "old;main;pglz_decompress;pglz_decompress 791\nold;main;work 209")
    after = profile(tmp_path, "new;main;LZ4_decompress_safe 100\nnew;main;work 900")
    after.save(tmp_path / "saved", against=before)
    browser.get((tmp_path / "saved" / "difference.svg").as_uri())
    assert search(browser, "pglz") == "Matched: 79.1% before, 0.0% after"
    assert search(browser, "decompress") == "Matched: 79.1% before, 10.0% after"
    assert "work: 20.9% before, 90.0% after" in browser.page_source


@pytest.mark.slow
def test_the_controls_stay_in_view_and_escape_resets(browser, tmp_path):
    tall = ";".join(f"f{n}" for n in range(150))
    profile(tmp_path, f"main;{tall} 500\nmain;other 500").save(tmp_path / "saved")
    browser.get((tmp_path / "saved" / "flamegraph.svg").as_uri())
    assert browser.find_element("css selector", ".title").text == "Profile of stacks"
    assert search(browser, "other") == "Matched: 50.0%"
    other = browser.find_element("css selector", ".match")
    other.click()
    assert other.get_attribute("width") == "100%"
    after_a_frame = """requestAnimationFrame(() =>
        arguments[0]([scrollY, document.querySelector("input").getBoundingClientRect().top]))"""
    scrolled, top = browser.execute_async_script(after_a_frame)
    assert scrolled > 1000
    assert 0 < top < 100
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    assert other.get_attribute("width") == "50%"
    assert not browser.find_elements("css selector", ".match")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "backend;"),
        ("postgres;_start;[libc.so.6];", "backend;_start;__libc_start_call_main;"),
        ("postgres;", "postgres;_start;__libc_start_main;"),
        ("a;thread 1;", "b;"),
    ],
)
def test_roots_that_differ_are_left_out(before, after):
    def under(root, first):
        return {f"{root}main;plan": first, f"{root}main;run": 100 - first}

    assert flame_roots.aligned(under(before, 80), under(after, 30)) == (
        under("", 80),
        under("", 30),
    )


def test_a_real_difference_is_not_taken_for_one_of_roots():
    before, after = {"main;plan;a;b;c": 100}, {"main;run;a;b;c": 100}
    assert flame_roots.aligned(before, after) == (before, after)
