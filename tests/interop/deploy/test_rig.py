"""The rig's own script, in a checkout that has no corpus."""

import os
import shutil
import subprocess

import pytest

from rig import repository

RIG = repository() / "tests/interop"


@pytest.fixture
def run(tmp_path):
    """Runs a copy of the script over two parts, of which one needs the corpus."""
    rig = tmp_path / "tests/interop"
    for part in ("plain", "captures"):
        (rig / part).mkdir(parents=True)
        (rig / part / f"test_{part}.py").write_text(
            "import os\ndef test_it(): assert 'BROKEN' not in os.environ\n"
        )
    (rig / "captures/needs-corpus").touch()
    for name in ("run", "requirements.txt"):
        shutil.copy(RIG / name, rig)

    def run(*args, **env):
        env = {**os.environ, "FABRICSCOPE_CORPUS": str(tmp_path / "none"), **env}
        return subprocess.run([rig / "run", *args], env=env, capture_output=True, text=True)

    return run


def test_the_other_parts_run_and_the_last_line_names_those_left_out(run):
    for env, status, summary in [({}, 0, "1 passed"), ({"BROKEN": "1"}, 1, "1 failed")]:
        done = run(**env)
        assert done.returncode == status and summary in done.stdout
        assert done.stderr.splitlines()[-1].startswith("LEFT OUT: captures. They need the corpus")


def test_with_the_corpus_nothing_is_left_out(run, tmp_path):
    done = run(FABRICSCOPE_CORPUS=str(tmp_path))
    assert "2 passed" in done.stdout and "LEFT OUT" not in done.stderr


def test_asking_for_such_a_part_is_an_error(run):
    done = run("plain", "captures")
    assert done.returncode == 2 and "'captures' needs the corpus" in done.stderr


def test_each_part_that_opens_the_corpus_says_so():
    sources = [path for path in RIG.glob("*/*.py") if path.parent.name not in ("rig", "deploy")]
    readers = {path.parent for path in sources if "corpus()" in path.read_text()}
    assert readers and [part.name for part in readers if not (part / "needs-corpus").exists()] == []
