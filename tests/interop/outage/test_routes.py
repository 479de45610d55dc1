"""A warning that turns critical for two minutes, under real routes and timers. It takes 12 minutes."""

import json
import re
import time
import urllib.request
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from rig import Collector, repository, wait_for
from rig.fabricscope import HTTP
from rig.paging import Alertmanager, Receiver
from rig.simulator import Simulator

GROUP_WAIT, GROUP_INTERVAL, SLACK_SECONDS = 30, 300, 20
DOCUMENTED, FOR_KUBE_PROMETHEUS = map(
    yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (repository() / "docs/paging.md").read_text(), re.S)
)


def kube_prometheus(*first):
    """The grouping of kube-prometheus, whose timers are Alertmanager's defaults."""
    routes = [*first, {"matchers": ["severity = critical"], "receiver": "Critical"}]
    return {"route": {"receiver": "Default", "group_by": ["namespace"], "routes": routes}}


ROUTES = {
    "documented": DOCUMENTED,
    "compose": yaml.safe_load((repository() / "deploy/compose/alertmanager.yml").read_text()),
    "by_port": {"route": {"receiver": "on-call", "group_by": ["alertname", "fabric", "device", "port"]}},
    "kube": kube_prometheus(),
    "busy_kube": kube_prometheus(),
    "busy_kube_as_documented": kube_prometheus(*FOR_KUBE_PROMETHEUS),
}


class Diary(Receiver):
    """Notes when each alert about the drops was notified."""

    def __init__(self):
        self.entries = []
        super().__init__(self.note)

    def note(self, body):
        for alert in body.get("alerts", [body]):
            if alert["labels"].get("kind") == "lossless_drops":
                self.entries.append(
                    SimpleNamespace(at=time.monotonic(), status=alert["status"], **alert["labels"])
                )
        return 200, {}, "ok"

    def times(self, status, severity=None):
        return [e.at for e in self.entries if e.status == status and severity in (None, e.severity)]


def fire_another_critical(alertmanager):
    alert = {
        "labels": {"alertname": "Other", "severity": "critical"},
        "startsAt": "2020-01-01T00:00:00Z",
        "endsAt": "2200-01-01T00:00:00Z",
    }
    body, headers = json.dumps([alert]).encode(), {"content-type": "application/json"}
    HTTP.open(urllib.request.Request(f"{alertmanager.url}/api/v2/alerts", body, headers), timeout=60).close()


def firing(alertmanager):
    with HTTP.open(f"{alertmanager.url}/api/v2/alerts", timeout=60) as reply:
        return [alert for alert in json.load(reply) if "kind" in alert["labels"]]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    with ExitStack() as stack:
        start = stack.enter_context
        told = {name: start(Diary()) for name in [*ROUTES, "directly"]}
        managers = {name: Alertmanager(folder / name, told[name], settings=ROUTES[name]) for name in ROUTES}
        notify = [f'{{ type = "webhook", url = "{told["directly"].url}" }}']
        for name, alertmanager in managers.items():
            start(alertmanager.start())
            notify.append(f'{{ type = "alertmanager", name = "{name}", url = "{alertmanager.url}" }}')
            if name.startswith("busy"):
                fire_another_critical(alertmanager)
        (folder / "c.toml").write_text(f"notify = [{', '.join(notify)}]")
        (folder / "rules.toml").write_text("drops.page_seconds = 50")
        fault = ["--fault-start", "10s", "--fault-length", "110s"]
        fabric = start(Simulator("--scenario", "headroom_drops", "--hosts", "8", *fault))
        files = ["--config", folder / "c.toml", "--rules", folder / "rules.toml"]
        start(Collector("run", "--inventory", fabric.inventory, *files))
        wait_for("the end", lambda: all(diary.times("resolved", "critical") for diary in told.values()), 900)
        yield SimpleNamespace(told=told, left={name: firing(managers[name]) for name in ROUTES})


def lateness(night, route):
    seconds = (
        night.told[route].times("firing", "critical")[0]
        - night.told["directly"].times("firing", "critical")[0]
    )
    print(f"{route}: notified {seconds:.0f} s after the escalation")
    return seconds


@pytest.mark.parametrize("route", [route for route in ROUTES if route != "busy_kube"])
def test_the_escalation_is_notified_promptly_and_once(night, route):
    assert (
        night.told[route].times("firing", "warning")[0]
        < night.told["directly"].times("firing", "critical")[0]
    )
    assert lateness(night, route) < GROUP_WAIT + SLACK_SECONDS
    first, *later = night.told[route].times("firing", "critical")
    assert all(at - first > GROUP_INTERVAL / 2 for at in later)


def test_a_short_critical_that_joins_a_stranger_s_group_is_late_but_not_lost(night):
    assert GROUP_WAIT < lateness(night, "busy_kube") < GROUP_INTERVAL + SLACK_SECONDS


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_resolves_before_the_fault_does_and_nothing_is_left_firing(night, route):
    assert min(night.told[route].times("resolved")) >= night.told["directly"].times("resolved")[0]
    assert night.left[route] == []


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_route_that_needs_the_copy_gets_it(night, route):
    names = {entry.alertname for entry in night.told[route].entries}
    assert ("FabricLosslessDropsEscalated" in names) == (route == "by_port")
