"""A storm gives its root through gRPC tunnels that OpenConfig's reference client dials.

That client, `cmd/target` of openconfig/grpctunnel, must be on PATH as `grpctunnel-target`.
"""

from contextlib import ExitStack

from existing import certificates
from existing.storm import truth, verdict, watched
from rig import Collector, Process
from simulator.fabric import Fabric


def dial(folder, collector, name, address):
    files = f'cert_file: "{folder}/switch.pem" key_file: "{folder}/switch.key" ca_file: "{folder}/ca.pem"'
    credentials = f"credentials: {{ tls: {{ {files} }} }}"
    server = f'tunnel_server_default: {{ tunnel_server_address: "{collector}" {credentials} }}'
    offers = [
        f'tunnel_target: {{ target: "{name}" type: "{kind}" dial_address: "{address}" }}'
        for kind in ("GNMI_GNOI", "SSH")
    ]
    (folder / f"{name}.cfg").write_text("\n".join([server, *offers]))
    return Process(["grpctunnel-target", "-config_file", folder / f"{name}.cfg"])


def test_switches_that_dial_a_tunnel(tmp_path):
    certificates.issue(tmp_path)
    (tmp_path / "tunnel.toml").write_text(certificates.listener("tunnel"))
    names = ["leaf01", "leaf02", "spine01", "spine02"]
    targets = [f"gnmi+tunnel+plain://{name}" for name in names]
    with ExitStack() as stack:
        # SONiC takes a connection, and so a session of the tunnel, for each call.
        fabric = stack.enter_context(Fabric("cumulus,sonic"))
        collector = stack.enter_context(Collector("run", *targets, "--config", tmp_path / "tunnel.toml"))
        server = collector.wait_for_log("accepting gRPC tunnels on ")
        addresses = {name: fabric.addresses(name)[0].partition("://")[2] for name in names}
        for name, address in addresses.items():
            stack.enter_context(dial(tmp_path, server, name, address))
        stranger = stack.enter_context(dial(tmp_path, server, "stranger", addresses["leaf01"]))
        assert verdict(watched(collector, fabric)) == truth(fabric)
        assert "no target of the collector has this name" in collector.log
        assert "stranger" in stranger.log or "failed" in stranger.log
