"""A simulated switch's counters, sent by OpenTelemetry's own exporter under the names of Cumulus Linux."""

import re
from collections.abc import Callable, Iterable

import grpc
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource

from rig.fabricscope import HTTP

# The switch's name for each of the simulator's metrics, and how many of its units make one of ours.
NAMES = {
    "link_up": ("oper_state", 1),
    "speed_bps": ("oper_aggregate_speed", 1),
    "rx_bytes_total": ("ether_stats_octets", 1),
    "tx_bytes_total": ("if_out_octets", 1),
    "pfc_rx_frames_total": ("sp_rx_pause", 1),
    "pfc_tx_frames_total": ("sp_tx_pause", 1),
    "pfc_rx_pause_seconds_total": ("sp_rx_pause_duration", 1e6),
    "pfc_tx_pause_seconds_total": ("sp_tx_pause_duration", 1e6),
    "ecn_marked_packets_total": ("tc_tx_ecn_marked_tc", 1),
    "queue_drops_total": ("tc_tx_no_buffer_discard_uc", 1),
}
SAMPLE = re.compile(
    r'^fabric_(\w+)\{device="(.*?)",port="(.*?)"(?:,(priority|queue)="(\d+)")?\} (\S+)$', re.M
)
ATTRIBUTES = {"priority": "sp", "queue": "tc"}


def read(page: str) -> list[tuple[str, ...]]:
    with HTTP.open(page, timeout=60) as reply:
        return SAMPLE.findall(reply.read().decode())


def start(page: str, collector: str, credentials: grpc.ChannelCredentials) -> MeterProvider:
    """Sends what an agent's page shows, every second, until the provider is shut down."""
    samples = read(page)

    def observer(metric: str, factor: float) -> Callable[[CallbackOptions], Iterable[Observation]]:
        def observe(_: CallbackOptions) -> Iterable[Observation]:
            if metric == next(iter(NAMES)):
                samples[:] = read(page)
            for name, _device, port, dimension, index, value in samples:
                if name == metric:
                    by_index = {ATTRIBUTES[dimension]: int(index)} if dimension else {}
                    yield Observation(float(round(float(value) * factor)), {"interface": port, **by_index})

        return observe

    exporter = OTLPMetricExporter(collector, credentials=credentials, compression=grpc.Compression.Gzip)
    reader = PeriodicExportingMetricReader(exporter, export_interval_millis=1000)
    provider = MeterProvider([reader], Resource({"net.host.name": samples[0][1]}), shutdown_on_exit=False)
    meter = provider.get_meter("interface-stats")
    for metric, (name, factor) in NAMES.items():
        meter.create_observable_gauge(f"nvswitch_interface_{name}", [observer(metric, factor)])
    return provider
