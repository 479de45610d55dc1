"""A storm gives its root through OpenTelemetry's own exporter, over mutual TLS, with a PTM graph as plan."""

from contextlib import ExitStack

import grpc
import pytest

from existing import certificates, otlp_switch
from existing.storm import truth, verdict, watched
from rig import Collector
from simulator.fabric import Fabric


def test_switches_that_send_otlp(tmp_path):
    certificates.issue(tmp_path)
    (tmp_path / "otlp.toml").write_text('links = "topology.dot"\n' + certificates.listener("otlp"))
    authority, key, chain = (
        (tmp_path / name).read_bytes() for name in ("ca.pem", "switch.key", "switch.pem")
    )
    with ExitStack() as stack:
        fabric = stack.enter_context(Fabric("agent"))
        edges = ('"{}":"{}" -- "{}":"{}"'.format(*near, *far) for near, far in fabric.peers().items())
        (tmp_path / "topology.dot").write_text("graph G {\n" + "\n".join(edges) + "\n}\n")
        collector = stack.enter_context(Collector("run", "--config", tmp_path / "otlp.toml"))
        address = collector.wait_for_log("receiving OTLP on ")
        for page in fabric.addresses("leaf", "spine"):
            switch = otlp_switch.start(page, address, grpc.ssl_channel_credentials(authority, key, chain))
            stack.callback(switch.shutdown)
        assert verdict(watched(collector, fabric)) == truth(fabric)
        assert 'fabric_pfc_rx_pause_seconds_total{device="leaf01"' in collector.get("/metrics")

        stranger = grpc.secure_channel(address, grpc.ssl_channel_credentials(authority))
        with pytest.raises(grpc.RpcError) as refusal:
            stranger.unary_unary("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export")(b"")
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
