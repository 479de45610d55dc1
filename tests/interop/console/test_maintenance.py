"""Maintenance windows in a real Chromium."""

import json

import pytest

from console.chromium import DESKTOP, MARKUP, PHONE
from rig import Collector, fabricscope, wait_for
from rig.simulator import Simulator

FABRIC = ["--hosts", 8, "--hosts-per-leaf", 4]


def submit(page, **fields):
    for name, text in fields.items():
        field = page.one(f".new-window [name={name}]")
        field.clear()
        field.send_keys(text)
    page.press(".new-window button")


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_a_window_is_set_and_ended_without_scripts(browser, size):
    with (
        Simulator("--scenario", "healthy", *FABRIC) as fabric,
        Collector("run", "--inventory", fabric.inventory) as collector,
    ):
        wait_for("the hosts", lambda: all(f"gpu00{n}" in collector.get("/api/v1/cabling") for n in "1234"))
        browser.resize(*size)
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
        browser.get(collector.url)
        assert browser.texts(".maintenance") == []
        browser.press("nav [href='/maintenance']")

        typed = {"device": "GPU[001-004", "port": "eth 0", "duration": "2h", "comment": f'"> {MARKUP}'}
        submit(browser, **typed)
        assert "has a [ with no ] after it" in browser.one(".new-window [role=alert]").text
        assert browser.one("[aria-invalid]").get_attribute("name") == "device"
        assert {name: browser.one(f"[name={name}]").get_attribute("value") for name in typed} == typed
        assert browser.hidden_width() == 0
        submit(browser, device="GPU[001-004]")
        assert browser.one("[role=status]").text == "The window is set. Covers 4 ports of gpu[001-004]."

        submit(browser, device="leaf01", **{"from": "soon"})
        assert browser.one("[aria-invalid]").get_attribute("name") == "from"
        submit(browser, device="leaf" + "9" * 80, **{"from": "+3h"})
        assert "covers no port" in browser.one("[role=status]").text

        for path in ("/", "/maintenance"):
            browser.get(collector.url + path)
            current, coming = browser.texts(".maintenance li")
            assert MARKUP in current and "Covers 4 ports" in current and "In force" in current
            assert "covers no port" in coming and "Starts in" in coming
            assert browser.texts("img") == [] and browser.hidden_width() == 0

        browser.press(".maintenance button")
        assert browser.one("[role=status]").text.startswith("The window has ended.")
        (left,) = json.loads(collector.get("/api/v1/silences"))
        fabricscope("silence", "end", left["id"], "--url", collector.url)
        browser.press(".maintenance button")
        assert "No window was ended" in browser.one("main [role=alert]").text
        assert browser.texts(".maintenance") == []


def test_an_incident_that_paged_before_its_window_is_not_said_to_have_paged_nobody(browser):
    storm = ["--scenario", "stuck_nic", *FABRIC, "--fault-start", "5s", "--fault-length", "10m"]
    with Simulator(*storm) as fabric, Collector("run", "--inventory", fabric.inventory) as collector:
        incident = collector.wait_for_incident("pause_storm")
        browser.get(collector.url + "/maintenance")
        submit(browser, device=incident["root"]["device"].upper() + ".example.net")
        address = f"/incidents/{incident['id']}"
        wait_for("the window to hold", lambda: json.loads(collector.get("/api/v1" + address))["silenced_by"])
        browser.get(collector.url + address)
        (said,) = browser.texts("main")
        assert "Any page sent before then stands." in said and "nobody was paged" not in said.lower()
