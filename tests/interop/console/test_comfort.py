"""No page may look well, or current, when it cannot know."""

import os
import signal
import time
from urllib.parse import quote

from selenium.webdriver import Keys

from console.chromium import DESKTOP, PHONE
from console.night import DOMAIN, Night, Served
from rig import Collector, wait_for
from rig.simulator import Simulator

HEALTHY = "The fabric is healthy"
SMALL = ["--hosts", 8, "--hosts-per-leaf", 4, "--spines", 2, "--transport", "dcqcn"]


def headline(browser):
    return browser.texts("h1")[0]


def test_switches_without_pause_counters_are_not_called_healthy(browser, tmp_path):
    storm = ["--scenario", "stuck_nic", "--fault-start", "1s", "--dialect", "openconfig"]
    with Simulator(*storm, *SMALL) as fabric:
        rows = fabric.inventory.read_text().splitlines()
        (tmp_path / "switches.csv").write_text("\n".join(row for row in rows if "gpu" not in row))
        with Collector("run", "--inventory", tmp_path / "switches.csv") as collector:
            browser.get(collector.url)
            blind = "pause storms on 12 of 12 links, where neither end reports PFC counters"
            wait_for("the doubt", lambda: blind in "".join(browser.texts(".blind")))
            assert headline(browser) == "No fault found, but pause storms cannot be seen"
            assert browser.title.startswith(headline(browser))
            assert "at 8 hosts whose own counters are not read" in browser.texts(".blind")[0]


def test_planned_links_that_nobody_reports_and_silent_ends_are_unknown(browser, tmp_path):
    night = Night(tmp_path, "healthy", *SMALL, "--duration", "60s")
    header, *cables = night.links.read_text().splitlines()
    spare = dict.fromkeys(header.split(","), "")
    for device, port, peer in (
        (f"leaf01{DOMAIN}", "Ethernet40", "gpu040"),
        ("leaf09", "Ethernet1", "gpu041"),
    ):
        cables.append(
            ",".join((spare | dict(device=device, port=port, peer_device=peer, peer_port="eth0")).values())
        )
    night.links.write_text("\n".join([header, *cables]))
    rows = night.counters.read_text().splitlines()
    night.counters.write_text("\n".join(row for row in rows if ",gpu001." not in row or row < "1790000030"))
    with Served(*night.replay) as server:
        browser.get(server.url)
        assert "12 of 14 links are seen" in browser.texts(".seen li")
        assert "healthy" not in browser.one(".status").get_attribute("class")
        browser.get(f"{server.url}/links?device=leaf01{DOMAIN}")
        rows = browser.each("tr:has(td)", "[...e.cells].map(cell => cell.textContent.trim())")
        states = {peer.split(".")[0].split()[0]: (state, errors) for _, peer, state, _, errors, *_ in rows}
        assert states["gpu001"] == states["gpu040"] == ("? not observed", "–")
        assert states["gpu002"][1] == "0/s"


def test_a_live_page_goes_on_under_a_selection_and_admits_a_hung_or_dead_collector(browser):
    with (
        Simulator("--scenario", "healthy", *SMALL) as fabric,
        Collector("run", "--inventory", fabric.inventory) as collector,
    ):
        browser.get(collector.url)
        wait_for("health", lambda: headline(browser) == HEALTHY)
        browser.execute_script("getSelection().selectAllChildren(document.querySelector('.map figcaption'))")
        stamp = browser.texts(".stamp")
        wait_for(
            "an update", lambda: browser.texts(".stamp") != stamp and "Live" in browser.texts(".stamp")[0]
        )
        assert "mostly paused" in browser.execute_script("return getSelection().toString()")

        def admits():
            claims = browser.title + headline(browser) + browser.texts(".stamp")[0]
            return browser.one("#lost").is_displayed() and "healthy" not in claims and "Live" not in claims

        # The page's own request is given longer than the test waits, so only the health check can tell.
        browser.execute_script(
            "const wait = AbortSignal.timeout; AbortSignal.timeout = ms => wait(ms > 5000 ? 1e6 : ms)"
        )
        time.sleep(3)
        os.kill(collector.child.pid, signal.SIGSTOP)
        try:
            wait_for("the page to admit a hang", admits)
        finally:
            os.kill(collector.child.pid, signal.SIGCONT)
        wait_for("health again", lambda: headline(browser) == HEALTHY and browser.title.startswith(HEALTHY))
        assert not browser.one("#lost").is_displayed()
        collector.stop(signal.SIGKILL)
        wait_for("the page to admit a death", admits)


def test_a_shared_instant_reads_the_same_in_any_window(browser, tmp_path):
    night = Night(tmp_path, "healthy", *SMALL, "--duration", "7m")
    with Served(*night.replay) as server:
        browser.get(f"{server.url}/link?device=gpu001{DOMAIN}&port=eth0&last=2m&to=1790000130")
        browser.one("input[type=range]").send_keys(Keys.HOME, *[Keys.ARROW_RIGHT] * 37)
        view = "e.closest('.chart, .slider').querySelector('b')?.textContent + e.textContent"
        seen, shared = browser.each(".timed output", view), browser.current_url
        for moved in ("last=2m&to=1790000400", "last=5m&to=1790000410", "last=1h"):
            browser.get(shared.replace("last=2m&to=1790000130", moved))
            again = browser.each(".timed output", view)
            assert again[0] == seen[0] and set(seen) & set(again) >= {one for one in seen if "Util" in one}
        browser.get(shared.replace("last=2m&to=1790000130", "last=1h").split("&step")[0])
        assert browser.each(".timed output", view)[0] == seen[0]
        browser.press("[data-unpin]")
        wait_for(
            "the whole window", lambda: "&t=" not in browser.current_url and not browser.texts("[data-unpin]")
        )


def test_the_root_leads_the_paused_links_and_search_and_tables_serve_a_phone(browser, tmp_path):
    night = Night(
        tmp_path,
        "stuck_nic",
        "--hosts",
        48,
        "--hosts-per-leaf",
        8,
        "--fault-start",
        "8s",
        "--duration",
        "20s",
        "--transport",
        "dcqcn",
    )
    with Served(*night.replay) as server:
        browser.resize(*PHONE)
        browser.get(server.url + "/links?by=pause")
        assert browser.texts(".state")[0] == "! root of an incident"
        figures = browser.boxes("tr:nth-child(2) .number")
        assert len(figures) == 4 and all(figure["right"] < PHONE[0] for figure in figures)
        for path in ("/links", "/targets", "/", "/incidents", f"/link?device=leaf04{DOMAIN}&port=et6"):
            browser.get(server.url + path)
            assert browser.hidden_width() == 0, path
        browser.resize(*DESKTOP)
        browser.get(server.url + "/links")
        assert browser.hidden_width() == 0
        for text in ("leaf04 Eth 6", "leaf04:Ethernet6"):
            browser.get(f"{server.url}/search?q={quote(text)}")
            assert browser.texts("tr td:first-child") == [f"leaf04{DOMAIN} Ethernet6"], text
        for path, cause in (
            ("/link?device=leaf04", 'the address lacks the parameter "port"'),
            ("/links?by=worst", 'by: there is no choice "worst"; use one of "state", "pause"'),
            ("/incidents/%ff", "No incident"),
            ("/nowhere", "no such page"),
        ):
            browser.get(server.url + path)
            assert cause in browser.texts(".note")[0] and browser.texts("nav a"), path
