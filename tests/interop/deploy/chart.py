"""The Helm chart, rendered by Helm, and its pods as processes on loopback."""

import json
import ssl
import subprocess
import urllib.request
from base64 import b64decode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rig import Collector, SmallAgent, free_port, repository, tools

DEPLOY = repository() / "deploy"
CHART = DEPLOY / "helm/fabricscope"
EXAMPLE = ["--values", DEPLOY / "helm/example-values.yaml"]

Manifests = dict[tuple[str, str], Any]
Files = Mapping[str, bytes]


def tool(name: str, *args: object, status: int = 0, stdin: str = "") -> str:
    """Runs `helm` or `docker-compose`. Gives its output, or its complaint if it is meant to fail."""
    prefix = tools() / "deploy"
    if not (prefix / "bin/helm").exists():
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*create, "kubernetes-helm", "docker-compose"], check=True)
    command = [str(word) for word in (prefix / "bin" / name, *args)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def template(*flags: object, status: int = 0, **values: Any) -> str:
    release = ["prod", CHART, "--namespace", "fabric", "--kube-version", "1.30.0"]
    return tool(
        "helm", "template", *release, *flags, "--values", "-", status=status, stdin=json.dumps(values)
    )


def render(*flags: object, **values: Any) -> Manifests:
    items = yaml.safe_load_all(template(*flags, **values))
    return {(item["kind"], item["metadata"]["name"]): item for item in items if item}


def pod_of(items: Manifests, component: str) -> Any:
    kind = "DaemonSet" if component == "agent" else "StatefulSet"
    return items[kind, f"fabricscope-prod-{component}"]["spec"]["template"]


def fetch(url: str, token: str = "") -> str:
    """Accepts any certificate, as the kubelet's probes do."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)]
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(*handlers).open(request, timeout=60) as reply:
        return str(reply.read().decode())


class Release:
    """Rendered manifests, beside the Secrets, ConfigMaps and claims that the user has made, by name."""

    def __init__(self, folder: Path, items: Manifests, own: Mapping[str, Files]) -> None:
        self.folder, self.items, self.own = folder, items, own

    def files(self, name: str) -> Files:
        if item := self.items.get(("ConfigMap", name)):
            return {key: text.encode() for key, text in item["data"].items()}
        if item := self.items.get(("Secret", name)):
            return {key: b64decode(text) for key, text in item["data"].items()}
        return self.own[name]

    def key(self, selector: Mapping[str, str]) -> str:
        return self.files(selector["name"])[selector["key"]].decode()

    def volume(self, volume: Any) -> Files:
        if claim := volume.get("persistentVolumeClaim"):
            return self.own[claim["claimName"]]
        found = {}
        for source in volume.get("projected", {"sources": [volume]})["sources"]:
            if source := source.get("configMap") or source.get("secret"):
                files = self.files(source["name"])
                items = source.get("items", [{"key": key, "path": key} for key in files])
                found.update({item["path"]: files[item["key"]] for item in items})
        return found


class Pod:
    """One pod's files and command. Its mounts are folders, and its ports are free ones on loopback."""

    def __init__(self, release: Release, component: str, index: int = 1) -> None:
        self.release, spec = release, pod_of(release.items, component)["spec"]
        self.name, self.container = f"{component}-{index}", spec["containers"][0]
        self.ports = {port["name"]: free_port() for port in self.container["ports"]}
        root = release.folder / self.name
        self.renamed = {
            mount["mountPath"]: str(root / mount["name"]) for mount in self.container["volumeMounts"]
        }
        self.renamed["$(POD_INDEX)"] = str(index)
        for port in self.container["ports"]:
            self.renamed[f"0.0.0.0:{port['containerPort']}"] = f"127.0.0.1:{self.ports[port['name']]}"
        for volume in spec["volumes"]:
            for name, content in release.volume(volume).items():
                path = root / volume["name"] / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.local(content.decode()).encode() if name.endswith(".toml") else content)

    def local(self, text: str) -> str:
        for name, stand_in in self.renamed.items():
            text = text.replace(name, stand_in)
        return text

    def args(self) -> list[str]:
        return [word for arg in self.container["args"] for word in self.local(arg).split("=", 1)]

    def start(self, services: Mapping[str, str]) -> Collector | SmallAgent:
        """`services` gives what stands in for each name and port of the cluster's DNS."""
        self.renamed.update(services)
        sources = {
            variable["name"]: variable["valueFrom"].get("secretKeyRef") for variable in self.container["env"]
        }
        env = {name: self.release.key(selector) for name, selector in sources.items() if selector}
        args = self.args()
        dialled = [value for flag, value in zip(args, args[1:], strict=False) if flag != "--console-url"]
        assert not any(".svc" in value for value in dialled), args
        if "fabricscope-agent:" in self.container["image"]:
            return SmallAgent(*args, env=env)
        return Collector(*args, "--collector", self.name, env=env)

    def passes_its_probes(self) -> bool:
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            probe = self.container[kind]["httpGet"]
            fetch(f"{probe['scheme'].lower()}://127.0.0.1:{self.ports[probe['port']]}{probe['path']}")
        return True
