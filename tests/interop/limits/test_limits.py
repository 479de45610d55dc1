"""Input past a limit is refused by name, by a process that may not have much memory."""

import gzip
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pygnmi.spec.v080 import gnmi_pb2 as pb

from gnmi.recordings import STANDARD, path
from gnmi.switch import Recording, Switch
from rig import binary

CAP_BYTES = 256 << 20
MEGABYTE = gzip.compress(b"x" * (1 << 20))


def refusal(*args, status):
    command = ["prlimit", f"--data={CAP_BYTES}", binary(), *args]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env={"TOKIO_WORKER_THREADS": "2"}
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@contextmanager
def endless_page():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                while self.wfile.write(b"x" * (1 << 20)):
                    pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/metrics"
        server.shutdown()


def test_an_endless_page_of_metrics():
    with endless_page() as url:
        assert "larger than 32 MiB" in refusal("probe", url, "--timeout", "60s", status=1)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [(lambda: b" " * (300 << 20), "limit exceeded"), (lambda: b"[" * 1_000_000, "nested more than 64 deep")],
    ids=["a huge message", "deep JSON"],
)
def test_a_gnmi_message(value, complaint):
    update = pb.Update(path=path("/interfaces"), val=pb.TypedValue(json_ietf_val=value()))
    with Switch(STANDARD, [Recording([pb.Notification(update=[update])])], careless=True) as switch:
        assert complaint in refusal("probe", switch.address, "--timeout", "60s", status=1)


@pytest.mark.parametrize(
    ("start", "complaint"),
    [(b"", "header"), (b'time,device,port,signal,index,value\n1,"', "a row is longer than 1 MiB")],
    ids=["no header", "an unclosed quote"],
)
def test_a_counter_file_that_unpacks_to_a_line_of_two_gigabytes(start, complaint, tmp_path):
    (tmp_path / "counters.csv.gz").write_bytes(gzip.compress(start) + MEGABYTE * 2048)
    assert complaint in refusal("replay", tmp_path / "counters.csv.gz", status=2)
