"""TLS, credentials and redialling, against gRPC's C core."""

import re
import subprocess

import grpc
import pytest

from gnmi import recordings as r
from gnmi.switch import Switch
from rig import Collector, fabricscope, free_port, probe, wait_for

PATIENT = ["--timeout", "30s"]


def switch(**options):
    return Switch(r.eos(), [r.prototext("arista/queue-counters.prototext")], **options)


def has_values(found):
    return found.value("Ethernet3/36/2", "queue_drops", 0) == 0


def failure(*args, env=None):
    done = fabricscope("probe", *args, *PATIENT, env=env, status=1)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, and certificates from it for the switch and the collector."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName="
    for name, extra in [
        ("ca", ""),
        ("leaf01", signed + "DNS:leaf01"),
        ("collector", signed + "DNS:collector"),
    ]:
        new = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(f"{new} {extra}".split(), cwd=folder, check=True, capture_output=True)
    return folder


def server_tls(keys, mutual=False):
    pair = ((keys / "leaf01.key").read_bytes(), (keys / "leaf01.pem").read_bytes())
    return grpc.ssl_server_credentials([pair], (keys / "ca.pem").read_bytes() if mutual else None, mutual)


def configured(keys, extra=""):
    config = keys / "fabricscope.toml"
    config.write_text(f'[defaults.tls]\nca_file = "ca.pem"\nserver_name = "leaf01"\n{extra}')
    return ["--config", config]


def test_the_certificate_is_verified(keys):
    with switch(tls=server_tls(keys)) as leaf:
        assert re.search("TLS failure.*tls.ca_file", failure(leaf.address))
        assert re.search("TLS failure.*tls.server_name", failure(leaf.address, "--tls-ca", keys / "ca.pem"))
        assert has_values(probe(leaf.address, *configured(keys), *PATIENT))
        assert has_values(probe(leaf.address, "--tls-skip-verify", *PATIENT))


def test_mutual_tls(keys):
    with switch(tls=server_tls(keys, mutual=True)) as leaf:
        assert re.search("TLS failure.*tls.cert_file", failure(leaf.address, *configured(keys)))
        mutual = configured(keys, 'cert_file = "collector.pem"\nkey_file = "collector.key"')
        assert has_values(probe(leaf.address, *mutual, *PATIENT))


def test_the_wrong_scheme_is_explained(keys):
    with switch(tls=server_tls(keys)) as secure, switch() as plain:
        assert "may expect TLS" in failure(secure.address.replace("gnmi:", "gnmi+plain:"))
        assert "try gnmi+plain://" in failure(plain.address.replace("+plain", ""))


def test_a_wrong_password_is_named_and_never_printed():
    def login(password):
        return {"FABRICSCOPE_USERNAME": "monitor", "FABRICSCOPE_PASSWORD": password}

    with switch(login=("monitor", "right horse")) as leaf:
        assert has_values(probe(leaf.address, *PATIENT, env=login("right horse")))
        refused = failure(leaf.address, env=login("wrong horse"))
    assert "credentials refused" in refused
    assert "horse" not in refused


def test_a_restarted_server_is_dialled_again():
    port = free_port()
    with Collector("run", f"gnmi+plain://127.0.0.1:{port}") as collector:

        def shows(pattern):
            wait_for(pattern, lambda: re.search(f"(?m)^{pattern}$", collector.get("/metrics")))

        collector.wait_for_log("connection refused")
        with switch(port=port):
            shows(r"fabricscope_target_up\{.*\} 1")
            shows(r'fabric_queue_drops_total\{.*port="Ethernet3/36/2".*\} 0')
        shows(r"fabricscope_target_up\{.*\} 0")
        with Switch(r.eos(), [r.gnmic("arista/counters-stream.gnmic.txt")], port=port):
            shows(r"fabricscope_target_up\{.*\} 1")
            shows(r'fabric_rx_bytes_total\{.*port="Ethernet51/1".*\} 27326605')
