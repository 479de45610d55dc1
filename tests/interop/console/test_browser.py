"""The console and the report in a real Chromium."""

import json
import signal
import time
import zlib
from pathlib import Path

import pytest
from openapi_spec_validator import validate
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from console.chromium import MARKUP
from rig import Collector, Process, binary, fabricscope, wait_for
from rig.simulator import Simulator


@pytest.fixture(scope="module")
def night(tmp_path_factory) -> Path:
    """A storm whose root has markup for a name."""
    folder = tmp_path_factory.mktemp("night")
    fabricscope("sim", "--scenario", "stuck_nic", "--hosts", 32, "--output", folder)
    links = ["--links", folder / "links.csv"]
    incidents = fabricscope("replay", folder / "counters.csv.gz", *links, "--json").stdout.splitlines()
    root = next(i for i in map(json.loads, incidents) if i["kind"] == "pause_storm")["root"]["device"]
    counters = fabricscope("export", folder / "counters.csv.gz").stdout
    (folder / "counters.csv").write_text(counters.replace(root, MARKUP))
    (folder / "links.csv").write_text((folder / "links.csv").read_text().replace(root, MARKUP))
    return folder


def test_two_clicks_lead_from_the_first_screen_to_the_root_ports_chart(browser):
    with Collector("demo") as demo:
        browser.get(demo.url)
        # The page is opened before the storm, and must show it by itself.
        wait_for("the storm", lambda: any("Pause storm" in row for row in browser.texts(".incidents a")))
        root = demo.wait_for_incident("pause_storm")["root"]
        browser.find_element(By.PARTIAL_LINK_TEXT, "Pause storm").click()

        def reading():
            return browser.texts(".tree .origin .reading")[0]

        slider = browser.one("input[type=range]")
        slider.send_keys(Keys.HOME)
        assert reading() != "pausing 100%"
        full_steps = set()

        def is_well_into_the_storm():
            # The step in which the storm began reads differently as the window moves.
            slider.send_keys(Keys.ARROW_RIGHT)
            if reading() == "pausing 100%":
                full_steps.update(browser.texts(".slider output"))
            return len(full_steps) >= 3 and reading() == "pausing 100%"

        wait_for("a later step", is_well_into_the_storm)
        shown, shared = browser.texts(".slider output"), browser.current_url
        browser.get(shared)
        assert (browser.texts(".slider output"), reading()) == (shown, "pausing 100%")

        browser.one(".culprit").click()
        assert browser.one("h1").text.startswith(f"{root['device']} {root['port']}")
        assert browser.texts(".chart b")[0] == "Pause sent, share of time"
        assert browser.one(".plot .line.n0").size["height"] > 50
        assert browser.errors() == []

        validate(json.loads(demo.get("/api/v1/openapi.json")))
        demo.stop(signal.SIGKILL)
        wait_for("the page to admit that it is stale", browser.one("#lost").is_displayed)


def test_every_page_fits_a_phone_and_runs_no_markup(browser, night):
    replay = [binary(), "replay", night / "counters.csv", "--links", night / "links.csv"]
    with Process([*replay, "--serve", "--listen", "127.0.0.1:0"]) as server:
        url = server.wait_for_log("listening on ")
        browser.resize(375, 700)
        browser.get(url)
        browser.one(".incidents a").click()
        pages = [browser.current_url, browser.one(".culprit").get_attribute("href")]
        pages += [url + path for path in ("/", "/incidents", "/links", "/targets", "/search?q=onerror")]
        for page in [*pages, url + "/runbook#pause_storm"]:
            browser.get(page)
            assert (MARKUP in browser.texts("main")[0]) == (page in pages), page
            assert browser.texts("img") == [], page
            assert browser.hidden_width() == 0, page
        assert browser.errors() == []


def test_a_job_leads_to_its_verdict_and_its_name_runs_no_markup(browser, night, tmp_path):
    """The night's root has lost its host name, so the job is its victim."""
    jobs = f"JobID|User|State|Start|End|NodeList|JobName\n7|ada|FAILED|1790000005|1790000080|{{}}|{MARKUP}\n"
    hosts = {cell for cell in (night / "links.csv").read_text().split(",") if cell.startswith("gpu")}
    (tmp_path / "jobs.txt").write_text(jobs.format(",".join(hosts)))
    replay = [binary(), "replay", night / "counters.csv", "--links", night / "links.csv"]
    with Process([*replay, "--jobs", tmp_path / "jobs.txt", "--serve", "--listen", "127.0.0.1:0"]) as server:
        browser.get(server.wait_for_log("listening on "))
        browser.find_element(By.LINK_TEXT, "Jobs").click()
        assert "Pause storm" in browser.texts(".jobs td")[1]
        jobs_page = browser.current_url
        browser.find_element(By.LINK_TEXT, "7").click()
        assert browser.one("h1").text.startswith(
            f"Yes: the network hurt job 7. The likeliest cause is at {MARKUP}"
        )
        assert browser.texts(".moments td")[-1] == "job 7 ended: failed"
        assert browser.texts(".chart b")[0].startswith("Pause") and browser.texts(".map")
        browser.resize(375, 700)
        for page in (browser.current_url, jobs_page):
            browser.get(page)
            assert MARKUP in browser.texts("main")[0] and browser.texts("img") == []
            assert browser.hidden_width() == 0, page
        assert browser.errors() == []


def test_the_list_leads_to_a_link_whose_repair_is_marked_and_verified(browser, tmp_path):
    (tmp_path / "c.toml").write_text('history = { probation = "10s" }')
    flaps = ["--scenario", "link_flap", "--hosts", 8, "--fault-start", "8s", "--fault-length", "40s"]
    with (
        Simulator(*flaps) as fabric,
        Collector("run", "--config", tmp_path / "c.toml", "--inventory", fabric.inventory) as collector,
    ):
        browser.get(collector.url)
        browser.find_element(By.LINK_TEXT, "Repairs").click()
        wait_for("the list", lambda: browser.texts("h1") == ["1 link to service"])
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
        assert browser.execute_script("return document.querySelector('.on-paper').offsetHeight") > 0
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
        browser.one(".orders a.place").click()

        def is_verified():
            """While the link still flaps, each repair fails, and is done again."""
            outcome = "".join(browser.texts(".probation b"))
            if not outcome or outcome.startswith("back on the list"):
                browser.refresh()
                browser.one(".mark input[name=text]").send_keys(MARKUP)
                browser.press(".mark button")
            return outcome.startswith("verified: clean for")

        wait_for("the repair to be verified", is_verified, 240)
        assert MARKUP in browser.texts(".notes")[0] and browser.texts("img") == []
        browser.resize(375, 700)
        for page in (browser.current_url, collector.url + "/audit", collector.url + "/repairs"):
            browser.get(page)
            assert browser.hidden_width() == 0, page
        assert browser.texts("h1") == ["No link is due for repair"] and browser.errors() == []


def test_the_reports_first_screen_names_the_root_and_its_slider_works(browser, night):
    report = night / "report.html"
    fabricscope("replay", night / "counters.csv", "--links", night / "links.csv", "--report", report)
    browser.get(report.as_uri())
    root = browser.one(".culprit")
    assert root.text.startswith(MARKUP) and root.rect["y"] + root.rect["height"] < 800
    assert browser.one(".tree .origin").get_attribute("data-level") == "3"
    browser.one("input[type=range]").send_keys(Keys.HOME)
    assert browser.one(".tree .origin").get_attribute("data-level") != "3"
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.errors() == []


@pytest.fixture
def grouped(tmp_path) -> Path:
    """A data folder with an open group of three of the demo's links, of which the first has ended."""
    start = int(time.time()) - 60
    members = [
        {
            "device": f"gpu00{number}",
            "port": "eth0",
            "peer": {"device": "leaf02", "port": f"Ethernet{number - 4}"},
            "started_at": str(start),
            "ended_at": str(start + 30) if number == 5 else None,
        }
        for number in (5, 6, 7)
    ]
    module = {"device": "gpu006", "port": "eth0", "vendor": "ACME", "part": "QDD-400G-DR4", "serial": MARKUP}
    incident = {
        **dict(id="group", fabric="default", kind="link_flap", cause="unknown", severity="warning"),
        **dict(state="open", title="3 links flap together", action="Check leaf02.", at_fault="link"),
        **dict(root=members[0], members=members, modules=[module], affected=[], evidence=[], unobserved=[]),
        **dict(started_at=str(start), detected_at=str(start)),
    }
    line, folder = json.dumps(incident)[:-1], tmp_path / "data"
    folder.mkdir()
    (folder / "format").write_text("fabricscope recording 1\n")
    (folder / "incidents.jsonl").write_text(f'{line},"crc32":{zlib.crc32(line.encode())}}}\n')
    return folder


def test_a_groups_page_leads_to_each_member_and_fits_a_phone(browser, grouped):
    with Collector("demo", "--data-dir", grouped) as demo:
        wait_for("the links", lambda: "gpu007" in demo.get("/links?device=leaf02"))
        browser.resize(375, 700)
        browser.get(demo.url + "/incidents/group")
        assert browser.texts(".members summary") == ["3 roots, 2 still open"]
        assert browser.texts(".modules td")[1:] == ["ACME", "QDD-400G-DR4", MARKUP]
        assert browser.hidden_width() == 0

        browser.find_element(By.LINK_TEXT, "gpu007 eth0").click()
        assert "root of an incident" in browser.texts(".state")[0]
        assert any("3 links flap together" in row for row in browser.texts(".incidents a"))
        assert browser.errors() == []
