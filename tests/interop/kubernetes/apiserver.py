"""A real kube-apiserver and etcd from conda-forge. No kubelet runs, so tests set the pods' status."""

import json
import ssl
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from rig import Process, free_port, tools, wait_for, wait_for_port

ADMIN, READER = "admin-token", "reader-token"


def programs() -> Path:
    folder = tools() / "kubernetes"
    if not (folder / "bin/kube-apiserver").exists():
        create = ["micromamba", "create", "-q", "-y", "-p", str(folder), "-c", "conda-forge"]
        subprocess.run([*create, "kubernetes-server", "etcd"], check=True)
    return folder / "bin"


class ApiServer:
    """The user `reader` has no rights until a test grants them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port, self.etcd_port = folder, free_port(), free_port()
        self.url, self.ca_file = f"https://127.0.0.1:{self.port}", folder / "certs/apiserver.crt"
        (folder / "tokens.csv").write_text(f"{ADMIN},admin,1,system:masters\n{READER},reader,2\n")
        subprocess.run(["openssl", "genrsa", "-out", folder / "signing.key", "2048"], check=True)

    def start_etcd(self) -> Process:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, free_port()))
        urls = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
        urls += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        etcd = Process([programs() / "etcd", *urls, f"--initial-cluster=default={peers}"])
        wait_for_port(self.etcd_port)
        return etcd

    def start(self) -> Process:
        key = self.folder / "signing.key"
        flags = {
            "etcd-servers": f"http://127.0.0.1:{self.etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "cert-dir": self.folder / "certs",
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "10.0.0.0/24",
            "service-account-issuer": self.url,
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "disable-admission-plugins": "ServiceAccount",
        }
        server = Process([programs() / "kube-apiserver", *(f"--{name}={to}" for name, to in flags.items())])
        wait_for("the API server", lambda: self.call("GET", "/api/v1/namespaces/default"))
        return server

    def call(self, method: str, path: str, body: Any = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        with opener.open(
            urllib.request.Request(self.url + path, data, headers, method=method), timeout=30
        ) as reply:
            return json.load(reply)
