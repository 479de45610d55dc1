"""One storm, paged through a real Alertmanager and through servers that enforce the other services' rules."""

import json
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from rig import Collector, fabricscope, free_port, wait_for
from rig.paging import Alertmanager, Receiver
from rig.simulator import Simulator

KEY = "0123456789abcdef0123456789abcdef"


class PagerDuty:
    """The documented limits of the Events API v2. The first two events meet a 500 and a 429."""

    def __init__(self):
        self.trouble, self.open = [429, 500], set()

    def __call__(self, event):
        if self.trouble:
            return self.trouble.pop(), {}, ""
        payload = event.get("payload", {})
        good = (
            event["routing_key"] == KEY
            and len(event["dedup_key"]) <= 255
            and len(json.dumps(event)) < 512_000
        )
        if event["event_action"] == "trigger":
            good &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            good &= payload["severity"] in ("critical", "error", "warning", "info")
            self.open.add(event["dedup_key"])
        else:
            good &= event["event_action"] == "resolve" and event["dedup_key"] in self.open
            self.open.discard(event["dedup_key"])
        return (202, {}, '{"status":"success"}') if good else (400, {}, '{"status":"invalid event"}')


class Slack:
    """The documented limits of an incoming webhook. The first message is told to wait 3 s."""

    def __init__(self):
        self.not_before, self.early = None, 0

    def __call__(self, message):
        now = time.monotonic()
        if self.not_before is None:
            self.not_before = now + 3
            return 429, {"retry-after": "3"}, "rate_limited"
        if now < self.not_before:
            self.early += 1
            return 429, {"retry-after": "1"}, "rate_limited"
        self.not_before = now + 1
        good = 0 < len(message["text"]) < 4000 and len(message["blocks"]) <= 50
        good &= all(0 < len(block["text"]["text"]) <= 3000 for block in message["blocks"])
        return (200, {}, "ok") if good else (400, {}, "invalid_payload")


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """A storm from onset to end. The collector is killed and restarted in the middle of it."""
    folder, slack_rules = tmp_path_factory.mktemp("paging"), Slack()
    with ExitStack() as stack:
        judges = {
            "pagerduty": PagerDuty(),
            "slack": slack_rules,
            "archived": lambda _: (410, {}, "channel_is_archived"),
        }
        hooks = {name: stack.enter_context(Receiver(judge)) for name, judge in judges.items()}
        hooks |= {name: stack.enter_context(Receiver()) for name in ("alertmanager", "webhook", "elsewhere")}
        alertmanager = Alertmanager(folder / "alertmanager", hooks["alertmanager"])
        stack.enter_context(alertmanager.start())
        fault = ["--fault-start", "5s", "--fault-length", "30s"]
        fabric = stack.enter_context(
            Simulator("--scenario", "stuck_nic", "--seed", "1", "--hosts", "16", *fault)
        )
        url, dead_member = {name: hook.url for name, hook in hooks.items()}, f"http://127.0.0.1:{free_port()}"
        (folder / "key").write_text(KEY)
        (folder / "c.toml").write_text(f"""
            data_dir = "data"
            console_url = "https://fabric.example/"
            defaults.labels.rack = "r7"
            notify = [
              {{ type = "alertmanager", hold = "5s", urls = ["{dead_member}", "{alertmanager.url}"] }},
              {{ type = "pagerduty", url = "{url["pagerduty"]}", key_file = "key" }},
              {{ type = "slack", url = "{url["slack"]}" }},
              {{ type = "slack", name = "archived", url = "{url["archived"]}" }},
              {{ type = "webhook", url = "{url["webhook"]}", labels.rack = "r7", min_severity = "critical" }},
              {{ type = "webhook", name = "elsewhere", url = "{url["elsewhere"]}", labels.rack = "r8" }},
            ]
        """)
        run = [
            "run",
            "--config",
            folder / "c.toml",
            "--inventory",
            fabric.inventory,
            "--data-dir",
            folder / "data",
        ]

        def slack_says(word):
            return any(message["text"].startswith(word) for message in hooks["slack"].accepted)

        with Collector(*run) as first:
            wait_for(
                "the page", lambda: alertmanager.statuses(severity="critical") and hooks["pagerduty"].accepted
            )
            wait_for("Slack", lambda: slack_says("CRITICAL"))
            storm = first.wait_for_incident("pause_storm")
            wait_for("the broken hook", lambda: 'output_up{output="archived"} 0' in first.get("/metrics"))
            log = first.log
            first.stop(signal.SIGKILL)
        with Collector(*run) as second:
            wait_for("the end", lambda: "resolved" in alertmanager.statuses(severity="critical"), 300)
            wait_for("the rest", lambda: len(hooks["pagerduty"].accepted) > 1 and slack_says("RESOLVED"))
            after = second.incidents()
        yield SimpleNamespace(
            alertmanager=alertmanager,
            storm=storm,
            after=after,
            log=log,
            slack_rules=slack_rules,
            **{f"{name}_hook": hook for name, hook in hooks.items()},
        )


def test_alertmanager_notifies_one_critical_and_one_resolved(night):
    alerts = night.alertmanager.notified(severity="critical")
    assert [alert["status"] for alert in alerts] == ["firing", "resolved"]
    root = night.storm["root"]
    assert {"kind": "pause_storm", "device": root["device"], "port": root["port"]}.items() <= alerts[0][
        "labels"
    ].items()
    assert {"summary", "root", "peer", "victims", "evidence", "action"} <= alerts[0]["annotations"].keys()
    assert alerts[0]["generatorURL"] == f"https://fabric.example/incidents/{night.storm['id']}"
    assert not night.alertmanager.notified(severity="info")


def test_alertmanager_s_groups_are_understood(night):
    assert "cannot read its groups" not in night.log


def test_the_restart_keeps_the_incident_and_its_id(night):
    loud = [(incident["id"], incident["state"]) for incident in night.after if incident["severity"] != "info"]
    assert loud == [(night.storm["id"], "resolved")]


def test_the_heartbeat_fires_throughout(night):
    assert night.alertmanager.statuses(alertname="FabricscopeHeartbeat") == ["firing"]


def test_pagerduty_gets_one_trigger_and_one_resolve_despite_errors(night):
    assert [event["event_action"] for event in night.pagerduty_hook.accepted] == ["trigger", "resolve"]
    assert night.pagerduty_hook.refused == [500, 429]


def test_slack_gets_one_message_a_severity_and_its_pace_is_kept(night):
    words = [message["text"].split(":")[0] for message in night.slack_hook.accepted]
    assert words in (["CRITICAL", "RESOLVED"], ["WARNING", "CRITICAL", "RESOLVED"])
    assert night.slack_rules.early == 0


def test_a_refusal_for_good_is_not_retried_and_no_secret_is_logged(night):
    assert len(night.archived_hook.refused) <= 3
    assert "channel_is_archived" in night.log and "/hook" not in night.log and KEY not in night.log


def test_webhooks_are_routed_by_severity_and_label(night):
    assert [(body["status"], body["incident"]["id"]) for body in night.webhook_hook.accepted] == [
        ("firing", night.storm["id"]),
        ("resolved", night.storm["id"]),
    ]
    assert night.elsewhere_hook.accepted == []


def test_a_test_page_arrives_and_a_dead_receiver_fails_the_command(night):
    fabricscope("test-page", "--severity", "warning", "--alertmanager", night.alertmanager.url)
    wait_for("the test page", lambda: night.alertmanager.notified(kind="test"))
    fabricscope("test-page", "--alertmanager", f"http://127.0.0.1:{free_port()}", status=1)
