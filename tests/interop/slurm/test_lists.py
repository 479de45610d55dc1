"""Job lists that other clusters wrote."""

import json

import pytest

from rig import corpus, fabricscope

CANNOT_TELL = 4


@pytest.mark.parametrize(
    ("file", "asked", "wanted"),
    [
        ("sacct.txt", "6539485", ("6539191_195", "", "learnnode0423", 1, "2023-04-16T16:52:27Z", None)),
        ("squeue.json", "26515966", ("26515966", "bkd", "cs75", None, "2023-05-15T01:42:01Z", None)),
        (
            "slurmrestd-25.05-job-running.json",
            "4739",
            ("4739", "progers", "cn1", None, "2025-11-10T15:37:42Z", None),
        ),
        (
            "slurmrestd-25.05-accounting-job-failed.json",
            "4732",
            ("4732", "progers", "cn1", None, "2025-11-10T15:36:39Z", "2025-11-10T15:36:41Z"),
        ),
    ],
)
def test_a_list_gives_its_job(file, asked, wanted, tmp_path):
    rows = "".join(f"{time},x,1,rx_bytes,,1\n" for time in (1600000000, 1800000000))
    (tmp_path / "c.csv").write_text(f"time,device,port,signal,index,value\n{rows}")
    why = ["why", tmp_path / "c.csv", "--jobs", corpus() / "formats/slurm" / file, "--job", asked, "--json"]
    done = fabricscope(*why, env={"TZ": "UTC"}, status=CANNOT_TELL)
    job = json.loads(done.stdout)["job"]
    assert tuple(job[key] for key in ("id", "user", "hosts", "gpus", "started_at", "ended_at")) == wanted
    assert done.stderr == ""
