"""A broker as a platform team runs it: OAuth, ACLs, zstd, short retention, and topics only on request."""

import base64
import json
import re
import signal
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition, admin

from rig import Collector, fabricscope, free_port, repository, wait_for
from rig.kafka import Broker

SECRET = "hunter2"


def token(user):
    """An unsigned JWT, which the broker's own validator takes. It is short-lived, to force renewals."""
    parts = [{"alg": "none"}, {"sub": user, "iat": int(time.time()), "exp": int(time.time()) + 20}]
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


class Issuer(BaseHTTPRequestHandler):
    """A token endpoint for client credentials."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["content-length"]))
        user, secret = base64.b64decode(self.headers["authorization"].split()[1]).decode().split(":")
        good = secret == SECRET and form == b"grant_type=client_credentials&scope=kafka"
        self.send_response(200 if good else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token(user)} if good else {}).encode())

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, folder, start):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        login = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
        settings = {
            "listeners": f"OAUTH://{self.address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OAUTH:SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.oauth.oauthbearer.sasl.jaas.config": f'{login} unsecuredLoginStringClaim_sub="b";',
            "connections.max.reauth.ms": 600_000,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "auto.create.topics.enable": "false",
        }
        self.broker = Broker(folder, settings)
        start(self.broker.start())
        self.admin = admin.AdminClient({"bootstrap.servers": self.broker.address})
        self.issuer = start(ThreadingHTTPServer(("127.0.0.1", 0), Issuer))
        threading.Thread(target=self.issuer.serve_forever, daemon=True).start()

    def create_topics(self, *names):
        topics = [admin.NewTopic(name, 1, config={"compression.type": "zstd"}) for name in names]
        for created in self.admin.create_topics(topics).values():
            created.result()

    def allow(self, user, kind, name, operation):
        rule = admin.AclBinding(kind, name, "literal", f"User:{user}", "*", operation, "allow")
        self.admin.create_acls([rule])[rule].result()

    def allow_as_documented(self, role):
        """Gives the user of this name what docs/kafka.md lists for the role, and no more."""
        table = (repository() / "docs/kafka.md").read_text().split("| Role | ACLs |")[1].split("\n\n")[0]
        (row,) = [line for line in table.splitlines() if line.lower().startswith(f"| {role}")]
        for operations, kind, name in re.findall(r"(\w+(?: and \w+)?) on (topic|group) `(.*?)`", row):
            for operation in operations.split(" and "):
                self.allow(role, kind, name.replace("FABRIC", "pod2"), operation)

    def config(self, user, secret=SECRET, more="", properties=""):
        (self.folder / f"{user}.secret").write_text(secret + "\n")
        (self.folder / f"{user}.toml").write_text(f"""
            [kafka]
            brokers = "{self.address}"
            password_file = "{user}.secret"
            {more}
            [kafka.properties]
            "security.protocol" = "sasl_plaintext"
            "sasl.mechanism" = "OAUTHBEARER"
            "sasl.oauthbearer.method" = "oidc"
            "sasl.oauthbearer.token.endpoint.url" = "http://127.0.0.1:{self.issuer.server_port}/token"
            "sasl.oauthbearer.client.id" = "{user}"
            "sasl.oauthbearer.scope" = "kafka"
            {properties}
        """)
        return self.folder / f"{user}.toml"

    def end(self):
        asked = {TopicPartition("fabric.samples", 0): admin.OffsetSpec.latest()}
        (found,) = self.admin.list_offsets(asked).values()
        return found.result().offset

    def let_retention_pass(self):
        """Waits for more messages, and then removes all."""
        before = self.end()
        wait_for("more messages", lambda: self.end() > before + 60)
        (deleted,) = self.admin.delete_records([TopicPartition("fabric.samples", 0, self.end())]).values()
        deleted.result()


def metric(collector, name, output):
    line = rf'^fabricscope_output_{name}{{output="kafka_{output}"}} (\S+)$'
    return float(re.search(line, collector.get("/metrics"), re.M)[1])


def is_up(collector, *outputs):
    return all(metric(collector, "up", output) for output in outputs)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("strict"), stack.enter_context)


@pytest.fixture(scope="module")
def late(site):
    """A collector that has incidents before it has ACLs, and ACLs before it has topics."""
    # The library gives a missing topic's messages up after this long, which is 30 s by default.
    config = site.config(
        "collector", more='format = "json"', properties="topic.metadata.propagation.max.ms = 500"
    )
    with Collector("demo", "--config", config) as demo:
        demo.wait_for_log('may not write to topic "fabric.samples"')
        up = [is_up(demo, "samples") or is_up(demo, "incidents")]
        site.allow_as_documented("collector")
        storm = demo.wait_for_incident("pause_storm")
        for topic in ("fabric.samples", "fabric.incidents"):
            demo.wait_for_log(f'there is no topic "{topic}"')
        up.append(is_up(demo, "samples") or is_up(demo, "incidents"))
        site.create_topics("fabric.samples", "fabric.incidents")
        wait_for("delivery", lambda: is_up(demo, "samples", "incidents"))
        dropped = [metric(demo, "dropped_total", output) for output in ("samples", "incidents")]
        assert demo.stop() == 0
    return SimpleNamespace(up=up, dropped=dropped, storm=storm)


def test_nothing_is_lost_while_the_topics_and_acls_are_missing(site, late):
    assert (late.up, late.dropped) == ([False, False], [0, 0])
    sequences = []
    for batch in map(json.loads, site.broker.payloads("fabric.samples")):
        sequences += [event["sequence"] for event in batch["events"]]
        sequences += [batch["sequence"]] if batch["device"] else []
    assert len(sequences) > 100 and sequences == list(range(len(sequences)))
    assert late.storm["id"] in {message["key"] for message in site.broker.messages("fabric.incidents")}


def test_a_reader_replays_a_zstd_topic_with_a_token_from_a_file(site, late):
    segment = next((site.folder / "kafka/fabric.samples-0").glob("*.log")).read_bytes()
    assert bytes.fromhex("28b52ffd") in segment, "no zstd frame"
    site.allow_as_documented("reader")
    config = site.config("reader", secret=token("reader"))
    config.write_text(re.sub(r'.*"sasl.oauthbearer.*', "", config.read_text()))
    topic = f"kafka://{site.address}/fabric.samples"
    assert late.storm["id"] in fabricscope("replay", "--json", "--config", config, topic).stdout


def test_a_refused_secret_is_named_and_the_outputs_are_down(site):
    with Collector("demo", "--config", site.config("stranger", secret="swordfish")) as demo:
        assert "401" in demo.wait_for_log("kafka_samples: ")
        assert not is_up(demo, "samples") and not is_up(demo, "incidents")
        assert "swordfish" not in demo.log


def test_a_correlator_reads_zstd_with_its_acls_and_counts_what_retention_takes(site, late):
    for role in ("shard", "correlator"):
        site.allow_as_documented(role)
    # A fabric of its own, since a correlator publishes only what the topic lacks.
    correlate = ["run", "--config", site.config("correlator"), "--correlate", "--fabric", "pod2"]
    with Collector("demo", "--config", site.config("shard"), "--shard", "1/1", "--fabric", "pod2") as shard:
        with Collector(*correlate) as correlator:
            correlator.wait_for_incident("pause_storm")
            wait_for("its incidents", lambda: metric(correlator, "sent_total", "incidents"))
            assert is_up(correlator, "input", "incidents") and is_up(shard, "samples")
            assert metric(correlator, "dropped_total", "input") == 0

            correlator.child.send_signal(signal.SIGSTOP)
            site.let_retention_pass()
            correlator.child.send_signal(signal.SIGCONT)
            wait_for("the count", lambda: metric(correlator, "dropped_total", "input") > 30)
        site.let_retention_pass()
        with Collector(*correlate) as heir:
            wait_for("the heir's count", lambda: metric(heir, "dropped_total", "input") > 30, 300)
            assert "retention passed this reader" in heir.log
