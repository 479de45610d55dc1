"""The latency map in a real Chromium."""

import json

from selenium.webdriver import ActionChains, Keys

from console.chromium import DESKTOP, PHONE
from console.night import PROBED, Night, Served
from rig import wait_for
from rig.fabricscope import HTTP

MOST_TABS = 40


def follow_by_keyboard(browser, text):
    """Tabs to the first link that has `text` in it, and opens it."""
    before = browser.current_url
    for _ in range(MOST_TABS):
        ActionChains(browser).send_keys(Keys.TAB).perform()
        focus = browser.switch_to.active_element
        if text in focus.text and "?" in (focus.get_attribute("href") or ""):
            focus.send_keys(Keys.ENTER)
            return wait_for("the next page", lambda: browser.current_url != before and browser.texts("h1"))
    raise AssertionError(f"no link to {text} is within {MOST_TABS} tabs")


def test_the_map_leads_by_keyboard_from_a_lossy_leaf_to_a_nics_charts(browser, tmp_path):
    night = Night(tmp_path, "lossy_leaf", *PROBED, "--loss", 0.2)
    with Served(*night.replay) as server:
        (incident,) = json.load(HTTP.open(f"{server.url}/api/v1/incidents?kind=silent_loss"))
        leaf = incident["root"]["device"].split(".")[0]
        for size in (PHONE, DESKTOP):
            browser.resize(*size)
            browser.get(f"{server.url}/latency")
            assert browser.hidden_width() == 0, size

        cells = browser.each(".leaves td a", "[e.title, e.textContent]")
        assert len(cells) > 8 and all(text.startswith("L ") == (leaf in title) for title, text in cells), (
            cells
        )

        follow_by_keyboard(browser, leaf)
        assert browser.one("h1").text.startswith(f"Latency and loss at {leaf}")
        follow_by_keyboard(browser, "gpu")
        assert {"Probes lost, share of those sent", "Round trip, median"} <= set(browser.texts(".chart b"))
        assert browser.errors() == []
