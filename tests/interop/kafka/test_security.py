"""TLS and SCRAM against a real broker."""

import shutil
import subprocess

import pytest

from rig import Collector, fabricscope, free_port, wait_for
from rig.kafka import Broker


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The broker, and a function that writes a configuration with a given password."""
    folder, address = tmp_path_factory.mktemp("scram"), f"127.0.0.1:{free_port()}"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        f"openssl {request} -keyout key.pem -out cert.pem".split(),
        cwd=folder,
        capture_output=True,
        check=True,
    )
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings = {
        "listeners": f"SASL_SSL://{address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
    }
    broker = Broker(folder, settings, "--add-scram", "SCRAM-SHA-512=[name=fabric,password=hunter2]")

    def configuration(password, names_the_ca=True):
        (folder / "password").write_text(password)
        ca = f'"ssl.ca.location" = "{folder}/cert.pem"' if names_the_ca else ""
        (folder / "c.toml").write_text(f"""
            [kafka]
            brokers = "{address}"
            password_file = "password"
            [kafka.properties]
            "security.protocol" = "sasl_ssl"
            {ca}
            sasl.mechanism = "SCRAM-SHA-512"
            sasl.username = "fabric"
        """)
        return folder / "c.toml"

    with broker.start():
        yield broker, configuration


def test_the_right_password_delivers(secured):
    broker, configuration = secured
    with Collector("demo", "--config", configuration("hunter2")):
        wait_for("samples", lambda: broker.kcat("-C", "-t", "fabric.samples", "-c", "1", "-e"))


def test_a_wrong_password_is_named_as_such_and_not_printed(secured):
    _, configuration = secured
    assert "ok" in fabricscope("check", "--config", configuration("swordfish")).stdout
    with Collector("demo", "--config", configuration("swordfish")) as demo:
        assert "invalid credentials" in demo.wait_for_log("kafka_samples: ")
        assert 'fabricscope_output_up{output="kafka_samples"} 0' in demo.get("/metrics")
        assert "swordfish" not in demo.log


@pytest.mark.parametrize("trusted", [True, False])
def test_with_no_ca_named_the_system_s_decide(secured, tmp_path, trusted):
    config = secured[1]("hunter2", names_the_ca=False)
    if trusted:
        shutil.copy(config.with_name("cert.pem"), tmp_path / "ca-certificates.crt")
    script = f'mount --bind {tmp_path} /etc/ssl/certs && exec env -u SSL_CERT_FILE -u SSL_CERT_DIR "$@"'
    own_cas = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    with Collector("demo", "--config", config, prefix=own_cas) as demo:
        if trusted:
            wait_for("delivery", lambda: 'sent_total{output="kafka_samples"} 0' not in demo.get("/metrics"))
        else:
            assert "certificate verify failed" in demo.wait_for_log("kafka_samples: ")
