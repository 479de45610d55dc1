"""Runs the Rust tests that feed the corpus straight to the product's readers."""

import re
import subprocess

from rig import corpus, repository


def test_the_readers_give_the_expected_values(monkeypatch):
    monkeypatch.setenv("FABRICSCOPE_CORPUS", str(corpus()))
    command = ["cargo", "test", "--workspace", "--", "--ignored"]
    done = subprocess.run(command, cwd=repository(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sum(map(int, re.findall(r"(\d+) passed", done.stdout))) > 0
