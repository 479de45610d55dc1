"""An incident's page of every kind: on a desktop, a phone and paper, and against the exported counters."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from console.chromium import DESKTOP, PAPER, PHONE
from console.expected import Port, shown
from console.night import DOMAIN, PROBED, Night, Served
from rig import Collector, fabricscope, wait_for
from rig.fabricscope import HTTP
from rig.simulator import Simulator

ENDS = "Both ends of the link"
# The scenario, the picture, how the root's box reads, and the first chart.
REPLAYED = {
    "pause_storm": ("stuck_nic", "Pause tree", "pausing 100%", "Pause sent"),
    "pfc_deadlock": ("deadlock", "The cycle", "paused 100%", "Pause received"),
    "congestion": ("incast", "Pause tree", "sending ", "Utilisation, sent"),
    "link_flap": ("flapping_optic", ENDS, "link down", "Link state"),
    "link_down": ("link_down", ENDS, "link down", "Link state"),
    "link_errors": ("corrupt_link", ENDS, "errors ", "CRC or symbol errors"),
    "optic_degraded": ("hot_optic", ENDS, "module ", "Module temperature"),
    "link_degraded": ("slow_link", ENDS, "runs at 100 Gb/s", "Link speed"),
    "pcie_degraded": ("slow_pcie", ENDS, "PCIe 252 Gb/s", "PCIe bandwidth"),
    "lossless_drops": ("headroom_drops", ENDS, "drops ", "Drops"),
    "unexplained_loss": ("silent_loss", "The NICs that miss packets", "", "Sequence errors"),
    "ecn_not_marking": ("ecn_off", ENDS, "queue ", "Queue depth"),
    "cnp_not_working": ("cnp_ignored", ENDS, "ignores ", "CNPs ignored"),
    "ecmp_imbalance": ("ecmp_imbalance", "The switch's uplinks", "sending ", "Utilisation, sent"),
    "credit_stall": ("credit_stall", "Credit tree", "peer waits 100%", "Waiting for credits, share"),
    "device_down": ("switch_down", "The device, and its neighbours", "device silent", "Link state"),
    "telemetry_lost": ("telemetry_lost", "The device, and its neighbours", "device silent", "Telemetry"),
    "silent_loss": ("lossy_spine", "The hosts that lose probes", "on the bad paths", "Probes lost"),
    "high_latency": (
        "standing_queue",
        "The hosts whose probes are slow",
        "on the bad paths",
        "Round trip, slowest",
    ),
}
FLAGS = {"silent_loss": [*PROBED, "--loss", 0.1], "high_latency": PROBED}
# A counter file holds no neighbours and no settings.
LIVE = {
    "miscabled": ("swapped_cables", "The cable, and the plan", ["is cabled here", "should be here"]),
    "config_mismatch": ("mtu_mismatch", ENDS, ["MTU ", "MTU "]),
}
# The two intervals that confirm a reset are drawn as their mean.
CONFIRMING_SECONDS = 3
READINGS = """[e.closest('.chart').querySelector('b').textContent, e.previousElementSibling.href,
    e.dataset.texts.split('|')]"""


def check_layouts(browser):
    page = browser.current_url
    for width, height in (DESKTOP, PHONE, PAPER):
        browser.resize(width, height)
        browser.get(page)
        assert browser.boxes(".evidence li")[0]["bottom"] < height, width
        assert browser.hidden_width() == 0, width
        root, action = browser.boxes(".brief > section")
        assert action["width"] >= root["width"], "a long name has crushed the action"
        if width != PHONE[0]:
            assert browser.boxes(".tree .origin")[0]["bottom"] < height, width
    assert len(browser.boxes(".chart .ticks")) == len(browser.boxes(".chart")) > 0
    browser.resize(*DESKTOP)
    assert browser.errors() == []


def check_charts(browser, night):
    """Each step must read as a stretch of the counters that it overlaps, and no peak may be lost."""
    slider = browser.one("input[type=range]")
    first, step = (float(slider.get_attribute(name)) for name in ("data-from", "data-step"))
    lines, rows = browser.each(".chart output", READINGS), {}
    for title, href, texts in lines:
        place = {name: value for name, [value] in parse_qs(urlsplit(href).query).items()}
        if place["device"] not in rows:
            rows[place["device"]] = night.exported(place["device"])
        port = Port(rows[place["device"]], place["port"])
        steps = {first + n * step: shown(text) for n, text in enumerate(texts) if text != "–"}
        start, end = min(steps), max(steps) + step
        if title == "Link flaps":
            assert sum(count for count, _ in steps.values()) == port.growth(
                "link_downs", start + 0.5, end + 0.5
            )
            continue
        if title.startswith("Telemetry"):
            heard = {at for at, (is_heard, _) in steps.items() if is_heard}
            assert all(any(abs(time - at) < 2 for time in port.times) for at in heard), place
            continue
        stretches = port.chart(title)
        for at, (value, rounding) in steps.items():
            if any(0 <= at + step - reset <= CONFIRMING_SECONDS for reset in port.resets()):
                continue
            near = [value for since, until, value in stretches if since <= at + step and until >= at]
            assert any(abs(value - one) <= rounding for one in near), (title, place, at, value, near)
        if not title.startswith(("Utilisation", "Waiting")):
            inside = [value for since, until, value in stretches if since >= start and until <= end]
            assert max(map(sum, steps.values())) >= max(inside), (title, place)
    assert lines


def test_every_kind_has_a_case():
    with Collector("demo") as demo:
        schemas = json.loads(demo.get("/api/v1/openapi.json"))["components"]["schemas"]
    assert {*REPLAYED, *LIVE} == set(schemas["Kind"]["enum"])


@pytest.mark.parametrize("kind", REPLAYED)
def test_a_kind_shows_its_own_evidence_first_and_charts_what_was_counted(browser, tmp_path, kind):
    scenario, picture, reading, chart = REPLAYED[kind]
    night = Night(tmp_path, scenario, *FLAGS.get(kind, []))
    with Served(*night.replay) as server:
        incident = json.load(HTTP.open(f"{server.url}/api/v1/incidents?kind={kind}"))
        incident = min(incident, key=lambda one: one["severity"] == "info")
        browser.get(f"{server.url}/incidents/{incident['id']}")
        assert browser.texts(".picture h2")[0].startswith(picture)
        assert browser.texts(".origin .reading")[0].startswith(reading)
        assert browser.texts(".chart b")[0].startswith(chart)
        assert DOMAIN in browser.one(".culprit").text
        assert not any(
            "example" in text or "…" in text for text in browser.texts(".tree text, h1, .evidence li")
        )
        if kind == "pfc_deadlock":
            ring = browser.texts(".ring title")
            assert f"{', '.join(ring)} wait for each other" in incident["title"]
            assert len(browser.boxes(".ring path")) == len(ring)
        check_charts(browser, night)
        check_layouts(browser)
        if incident["root"]["port"]:
            browser.one(".culprit").click()
            check_charts(browser, night)


@pytest.mark.parametrize("kind", LIVE)
def test_a_fault_of_cabling_or_settings_shows_what_differs(browser, tmp_path, kind):
    scenario, picture, readings = LIVE[kind]
    links = ["--links", tmp_path / "links.csv"]
    with (
        Simulator("--scenario", scenario, "--hosts", 8, "--fault-start", "3s", *links) as fabric,
        Collector("run", "--inventory", fabric.inventory, *links) as collector,
    ):
        found = wait_for(kind, lambda: [one for one in collector.incidents() if one["kind"] == kind])
        browser.get(f"{collector.url}/incidents/{found[0]['id']}")

        def differs():
            first, second = browser.texts(".wide .reading")[-2:]
            return first.startswith(readings[0]) and second.startswith(readings[1]) and first != second

        wait_for("both sides", differs)
        assert browser.texts(".picture h2")[0].startswith(picture)
        check_layouts(browser)


def test_a_report_that_is_narrowed_charts_its_own_minutes_and_prints(browser, tmp_path):
    night = Night(
        tmp_path, "stuck_nic", "--hosts", 8, "--duration", "20m", "--fault-length", "19m", "--interval", "10s"
    )
    begin, report = 1_790_001_000, tmp_path / "report.html"
    fabricscope(*night.replay, "--from", begin, "--report", report)
    browser.resize(*PAPER)
    browser.get(report.as_uri())
    assert abs(float(browser.one("input[type=range]").get_attribute("data-from")) - begin) <= 10
    assert browser.texts(".origin .reading")[0] == "pausing 100%"
    for axis in (".timeline .ticks text", ".chart:first-of-type .ticks text"):
        labels = browser.boxes(axis)
        assert len(labels) > 1 and all(
            a["right"] < b["left"] for a, b in zip(labels, labels[1:], strict=False)
        )
    assert browser.hidden_width() == 0
