"""An authority, and the certificates of a collector and a switch on loopback."""

import subprocess
from pathlib import Path


def issue(folder: Path) -> None:
    """Writes ca.pem, and a .pem and a .key for `collector` and for `switch`."""

    def request(name: str, *more: str) -> None:
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *more]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    request("ca")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for name in ("collector", "switch"):
        request(name, "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)


def listener(table: str) -> str:
    """A table of the configuration that admits only the switch's certificate, beside those files."""
    files = 'cert_file = "collector.pem"\nkey_file = "collector.key"\nclient_ca_file = "ca.pem"'
    return f'[{table}]\nlisten = "127.0.0.1:0"\n{files}\n'
