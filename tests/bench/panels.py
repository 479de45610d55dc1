"""The most samples that Prometheus holds for each panel over six hours, from its own query statistics.

That depends on the series and the steps, and not on the samples between steps. So the data has one sample an
hour, and a rate's window and the look-back are made long enough to find them.
"""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig import grafana, repository
from rig.prometheus import Prometheus

HOUR = 3600
RANGE = 6 * HOUR
# All samples are in one block of 18 hours.
END = 27_000 * 18 * HOUR + 8 * HOUR
TIMES = range(END - RANGE - HOUR, END + 1, HOUR)
LIMIT = 50_000_000
FULL_GPUS, SMALL_GPUS = 16_384, (128, 256)
USUAL_TOP, HIGHEST_TOP = 10, 50
# The heaviest panel of each kind, which is measured at the full size.
AT_FULL_SIZE = [("congestion", "PFC frames received"), ("overview", "Sent")]
INDICES, HOSTS_A_JOB = 8, 8
FACTS = ["module_vendor", "module_part", "firmware", "driver", "pcie_link", "rx_power_low_alarm"]
FACTS += ["rx_power_low_warning", "tx_power_low_alarm", "tx_power_low_warning", "temperature_high_alarm"]
VARIABLES = {"job": "fabricscope", "device": ".*", "port": ".*", "workload": ".*"}
VARIABLES |= {"__range": f"{RANGE}s", "__rate_interval": "121m"}

BOARDS = grafana.dashboards()
PANELS = grafana.panels(BOARDS)


def series_of(metric: str, gpus: int) -> Iterator[tuple[str, int]]:
    """Labels and a weight. Every port has every signal, and the worst series are on different switches."""
    hosts = [(f"gpu{number}", 8) for number in range(gpus // 8)]
    devices = [(f"switch{number}", 64) for number in range(gpus * 5 // 64)] + hosts
    row = re.search(rf"^\| `{metric}` \|(.*?)\|", (repository() / "docs/metrics.md").read_text(), re.M)
    labels = re.findall(r"`(\w+)`", row[1]) if row else []
    if metric.startswith(("fabric_", "fabricscope_port_")):
        for device, ports in devices:
            if metric == "fabricscope_port_info":
                rests = [f',role="{"host" if ports == 8 else "switch"}"']
            elif metric == "fabric_fact_info":
                rests = [f',fact="{fact}",value="1"' for fact in FACTS]
            else:
                rests = [f',{labels[0]}="{index}"' for index in range(INDICES)] if len(labels) == 1 else [""]
            for port in range(ports):
                for place, rest in enumerate(rests):
                    yield f',device="{device}",port="p{port}"{rest}', 500 + (ports // 2 - port) * 10 - place
    elif "job_id" in labels:
        for number, (host, _) in enumerate(hosts):
            if "device" in labels:
                yield f',job_id="{number // HOSTS_A_JOB}",device="{host}"', 1
            elif number % HOSTS_A_JOB == 0:
                yield f',job_id="{number // HOSTS_A_JOB}"', 1
    elif "device" in labels:
        yield from ((f',device="{device}",target="{device}"', 1) for device, _ in devices)
    else:
        yield "", 1


@contextmanager
def backfilled(shown: Iterable[Any], gpus: int) -> Iterator[Prometheus]:
    """A Prometheus with the usual limit, and with each metric that the panels `shown` read."""
    queries = json.dumps([panel["targets"] for panel in shown])
    with tempfile.TemporaryDirectory(prefix="fabricscope-bench-") as scratch:
        text, data = Path(scratch) / "metrics", Path(scratch) / "data"
        with text.open("w") as file:
            for metric in sorted(set(re.findall(r"(\w+)\{job=", queries))):
                ends: dict[int, list[str]] = {}
                for labels, weight in series_of(metric, gpus):
                    if weight not in ends:
                        grows = metric.endswith("_total")
                        values = (weight**2 * (at - TIMES[0]) if grows else weight for at in TIMES)
                        ends[weight] = ["", *(f" {v} {at}\n" for v, at in zip(values, TIMES, strict=True))]
                    file.write(f'{metric}{{job="fabricscope",instance="c"{labels}}}'.join(ends[weight]))
            file.write("# EOF\n")
        create = ["promtool", "tsdb", "create-blocks-from", "--max-block-duration=18h", "openmetrics"]
        subprocess.run([*create, text, data], check=True, stdout=subprocess.DEVNULL)
        with Prometheus([], flags=[f"--storage.tsdb.path={data}", "--query.lookback-delta=61m"]) as server:
            yield server


def peaks(prometheus: Prometheus, panel: Any, top: int) -> tuple[int, int]:
    """The peak samples of the panel's ranking, or 0 if it has none, and of its own query."""
    variables, (target,), of_ranking = VARIABLES | {"top": str(top)}, panel["targets"], 0
    if ranking := grafana.ranking_of(BOARDS, panel):
        reply = prometheus.api(
            "query", query=grafana.expand(ranking["query"], variables), time=END, stats="all"
        )
        assert len({row["metric"]["device"] for row in reply["result"]}) == top, f"too easy: {panel['title']}"
        variables |= grafana.ranked(ranking, reply["result"])
        of_ranking = reply["stats"]["samples"]["peakSamples"]
    query = grafana.expand(target["expr"], variables)
    if target.get("instant"):
        reply = prometheus.api("query", query=query, time=END, stats="all")
    else:
        step = grafana.step(panel, RANGE)
        reply = prometheus.api("query_range", query=query, start=END - RANGE, end=END, step=step, stats="all")
        assert reply["result"], f"no data: {panel['title']}"
    return of_ranking, reply["stats"]["samples"]["peakSamples"]


def at_full_size(small: int, large: int) -> float:
    """On the line through the two measured sizes."""
    return large + max(large - small, 0) * (FULL_GPUS - SMALL_GPUS[1]) / (SMALL_GPUS[1] - SMALL_GPUS[0])


def panels() -> None:
    """Each dashboard panel's peak samples in Prometheus, over 6 hours."""
    measured = []
    for gpus in SMALL_GPUS:
        with backfilled(PANELS.values(), gpus) as prometheus:
            measured.append({key: peaks(prometheus, panel, USUAL_TOP) for key, panel in PANELS.items()})
    print(f"  measured at {SMALL_GPUS[0]} and {SMALL_GPUS[1]} GPUs for the worst {USUAL_TOP}; in millions,")
    print(f"  extrapolated to {FULL_GPUS:,} GPUs for the worst {USUAL_TOP} and {HIGHEST_TOP}:")
    for key in PANELS:
        small, large = (sizes[key] for sizes in measured)
        ranking, own = map(at_full_size, small, large)
        usual, highest = max(ranking, own), max(ranking, own * (HIGHEST_TOP / USUAL_TOP if ranking else 1))
        print(
            f"  {max(small):>9,} {max(large):>9,} {usual / 1e6:6.2f} {highest / 1e6:6.2f}  {': '.join(key)}"
        )
        assert highest < LIMIT, key
    with backfilled((PANELS[key] for key in AT_FULL_SIZE), FULL_GPUS) as prometheus:
        for key in AT_FULL_SIZE:
            peak = max(peaks(prometheus, PANELS[key], HIGHEST_TOP))
            print(f"  measured at {FULL_GPUS:,} GPUs for the worst {HIGHEST_TOP}: {peak:,}  {': '.join(key)}")
