"""The chart's pods as real processes, with their own flags, files, secrets and probes."""

import json
import signal
import subprocess
from contextlib import ExitStack

import pytest

from deploy.chart import Pod, Release, fetch, render
from rig import fabricscope, wait_for
from rig.kafka import Broker
from rig.paging import Receiver
from rig.prometheus import Prometheus
from rig.simulator import Simulator

SERVICE = "fabricscope-prod.fabric.svc"
SECURED = {"tokenSecret": "token", "tlsSecret": "tls"}
TOKEN = "sesame"


@pytest.fixture
def secrets(tmp_path):
    """The token is as `echo` writes it."""
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=console"]
    request += ["-addext", f"subjectAltName=DNS:{SERVICE}", "-keyout", "tls.key", "-out", "ca.crt"]
    subprocess.run(request, cwd=tmp_path, check=True, capture_output=True)
    certificate, key = (tmp_path / "ca.crt").read_bytes(), (tmp_path / "tls.key").read_bytes()
    tls = {"tls.crt": certificate, "ca.crt": certificate, "tls.key": key}
    return {"token": {"token": f"{TOKEN}\n".encode()}, "tls": tls}


def headless(release, component):
    """The name and port under which the cluster's DNS would list every pod of a component."""
    name = f"fabricscope-prod-{component}"
    service = release.items["Service", name]["spec"]
    assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
    return f"{name}.fabric.svc:{service['ports'][0]['port']}"


def scrape_job(release, pod):
    """The ServiceMonitor in Prometheus's own words."""
    (endpoint,) = release.items["ServiceMonitor", "fabricscope-prod"]["spec"]["endpoints"]
    authority = release.folder / "authority.pem"
    authority.write_text(release.key(endpoint["tlsConfig"]["ca"]["secret"]))
    return {
        "job_name": "chart",
        "scheme": endpoint["scheme"],
        "tls_config": {"ca_file": str(authority), "server_name": endpoint["tlsConfig"]["serverName"]},
        "basic_auth": {part: release.key(selector) for part, selector in endpoint["basicAuth"].items()},
        "static_configs": [{"targets": [f"127.0.0.1:{pod.ports[endpoint['port']]}"]}],
    }


@pytest.mark.parametrize("small", ["", "fabricscope-agent"])
def test_a_secured_collector_finds_its_agent_passes_its_probes_and_is_scraped(tmp_path, secrets, small):
    items = render(**SECURED, serviceMonitor={"enabled": True}, agent={"small": {"repository": small}})
    release = Release(tmp_path, items, secrets)
    agent, collector = Pod(release, "agent"), Pod(release, "collector")
    services = {headless(release, "agent"): f"localhost:{agent.ports['http']}"}
    with (
        agent.start({}),
        collector.start(services),
        Prometheus([], jobs=[scrape_job(release, collector)]) as server,
    ):
        wait_for("the probes", lambda: agent.passes_its_probes() and collector.passes_its_probes())
        found = f'fabricscope_target_up{{target="http://127.0.0.1:{agent.ports["http"]}/metrics"}} == 1'
        wait_for("the agent, as Prometheus sees it", lambda: server.query(found))


def test_both_correlators_are_ready_and_lead_to_the_owners_verdict(tmp_path, secrets):
    with ExitStack() as stack:
        broker, start = Broker(tmp_path), stack.enter_context
        start(broker.start())
        hook = start(Receiver())
        fabric = start(
            Simulator("--scenario", "stuck_nic", "--seed", 1, "--hosts", 8, "--fault-length", "1h")
        )
        config = f"""
            inventory = [{{ file = "inventory.csv" }}]
            notify = [{{ type = "webhook", url = "{hook.url}", min_severity = "critical" }}]
        """
        files = {"inventory.csv": fabric.inventory.read_text()}
        items = render(**SECURED, config=config, files=files, kafka={"brokers": broker.address})
        release = Release(tmp_path, items, secrets)
        pods = [Pod(release, "correlator", index) for index in (1, 2)]
        services = {
            headless(release, "correlator"): ",".join(f"127.0.0.1:{pod.ports['http']}" for pod in pods)
        }
        running = {pod: start(pod.start(services)) for pod in pods}
        wait_for("readiness before any sample", lambda: all(pod.passes_its_probes() for pod in pods))
        start(Pod(release, "collector").start({}))

        page = wait_for("the page", lambda: hook.accepted, 300)[0]
        storm = page["incident"]["id"]
        assert f"https://{SERVICE}:9780/incidents/{storm}" in json.dumps(page)
        port = items["Service", "fabricscope-prod"]["spec"]["ports"][0]["targetPort"]

        def through_the_service(pod):
            return f"https://127.0.0.1:{pod.ports[port]}"

        def shows_the_storm(pod):
            return storm in fetch(f"{through_the_service(pod)}/api/v1/incidents?state=open", TOKEN)

        def stands_by(pod):
            return "fabricscope_standby 1" in fetch(f"{running[pod].url}/metrics", TOKEN)

        owner, standby = sorted(pods, key=stands_by)
        assert stands_by(standby) and standby.passes_its_probes()
        with pytest.raises(OSError, match="503"):
            fetch(f"{running[standby].url}/readyz")
        wait_for("the verdict on both", lambda: all(shows_the_storm(pod) for pod in pods))
        ask = ["incidents", "--url", through_the_service(standby), "--tls-ca", tmp_path / "ca.crt"]
        assert storm in fabricscope(*ask, env={"FABRICSCOPE_TOKEN": TOKEN}).stdout
        with pytest.raises(OSError, match="401"):
            fetch(f"{through_the_service(standby)}/api/v1/incidents")

        running[owner].stop(signal.SIGKILL)
        wait_for("the heir's verdict", lambda: shows_the_storm(standby), 300)
