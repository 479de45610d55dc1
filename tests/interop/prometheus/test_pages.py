"""A real Prometheus discovers a collector's pages, with a token, and scrapes them beside the whole one."""

import re
import sys

import pytest
import yaml

from rig import Collector, Process, free_port, repository, wait_for, wait_for_port
from rig.prometheus import Prometheus, discovering

DEVICES = [f"leaf{number}" for number in range(8)] + ["rack 7/a&b=c"]
TOKEN = {"authorization": {"type": "Bearer", "credentials": "hunter2"}}
FRAMES = 'fabric_pfc_rx_frames_total{{job="{}", device="leaf0", port="Ethernet1"{}}}'


def show(folder, rise=0):
    """Writes the page that the collector reads. Only priority 5 of one port ever moves."""
    lines = []
    for device in DEVICES:
        port = f'device="{device}",port="Ethernet1"'
        lines += [f"fabric_link_up{{{port}}} 1", f'fabric_fact_info{{{port},fact="mtu",value="9000"}} 1']
        for priority in range(8):
            count = 1000 * priority + (rise if (device, priority) == ("leaf0", 5) else 0)
            lines.append(f'fabric_pfc_rx_frames_total{{{port},priority="{priority}"}} {count}')
    (folder / "next").write_text("\n".join(lines) + "\n")
    (folder / "next").replace(folder / "metrics")


def manuals_job(url):
    """The job for a large fabric, as the manual gives it."""
    blocks = re.findall(r"```yaml\n(.*?)```", (repository() / "docs/grafana.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if "http_sd_configs" in block)
    (job,) = yaml.safe_load(block.replace("127.0.0.1:9780", url.split("//")[1]))["scrape_configs"]
    job["http_sd_configs"][0] |= TOKEN
    return job | TOKEN | {"job_name": "manual", "scrape_interval": "1s"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("agent")


@pytest.fixture(scope="module")
def prometheus(folder):
    show(folder)
    port = free_port()
    with Process([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", folder, port]):
        wait_for_port(port)
        run = ["run", "--interval", "1s", f"http://127.0.0.1:{port}/metrics"]
        with Collector(*run, env={"FABRICSCOPE_TOKEN": "hunter2"}) as collector:
            url = collector.url
            jobs = [
                {"job_name": "whole", "static_configs": [{"targets": [url.split("//")[1]]}], **TOKEN},
                discovering("shares", url, "shares=3", **TOKEN),
                discovering("devices", url, "by=device", **TOKEN),
                discovering("compact", url, "shares=2&set=compact", **TOKEN),
                discovering("stranger", url, "shares=3"),
                manuals_job(url),
            ]
            with Prometheus([], jobs=jobs) as server:
                yield server


def series(prometheus, job):
    rows = prometheus.query(f'{{job="{job}", __name__=~"fabric.*"}}')
    return sorted(
        sorted(item for item in row["metric"].items() if item[0] not in ("job", "page")) for row in rows
    )


def values(prometheus, query):
    return [float(row["value"][1]) for row in prometheus.query(query)]


@pytest.mark.parametrize("job", ["shares", "devices"])
def test_the_pages_together_have_each_series_of_the_whole_once(prometheus, job):
    ports = 'count(fabricscope_port_info{job="whole"})'
    wait_for("every port", lambda: values(prometheus, ports) == [len(DEVICES)])
    wait_for("the same series", lambda: series(prometheus, job) == series(prometheus, "whole"))
    assert len(prometheus.query(f'count by (page) (fabric_link_up{{job="{job}"}})')) > 1
    assert values(prometheus, f'min(up{{job="{job}"}})') == [1]


def test_the_manuals_job_scrapes_its_own_page_once_and_adds_no_label_to_the_devices(prometheus):
    ports = 'count(fabric_link_up{job="manual", page=""})'
    wait_for("every port", lambda: values(prometheus, ports) == [len(DEVICES)])
    targets = prometheus.api("targets")["activeTargets"]
    assert sum(target["scrapePool"] == "manual" for target in targets) == 17


def test_without_the_token_nothing_is_discovered(prometheus):
    wait_for("the refusal", lambda: "401 Unauthorized" in prometheus.log)
    assert prometheus.query('up{job="stranger"}') == []


def test_one_pause_on_an_idle_priority_is_not_lost_to_rate(prometheus, folder):
    compact = FRAMES.format("compact", "")
    wait_for("the idle port", lambda: values(prometheus, f"rate({compact}[1m])") == [0])
    assert prometheus.query('fabric_pfc_tx_frames_total{job="compact"}') == [], "unknown is not zero"

    def growth():
        return values(prometheus, f"sum(max_over_time({compact}[1h]) - min_over_time({compact}[1h]))")

    show(folder, rise=1)
    wait_for("the first pause", lambda: prometheus.query(f"rate({compact}[1h]) > 0"))
    assert growth() == [1]
    show(folder, rise=40)
    wait_for("the next", lambda: values(prometheus, FRAMES.format("compact", ', priority="5"')) == [5040])
    assert growth() == [40]
    assert len(prometheus.query(compact)) == 2
