"""DuckDB and pandas read recordings without our code, and a full disk stops only the recording."""

import csv
import gzip
import io
import json
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import pytest

from rig import Collector, corpus, fabricscope, repository, wait_for


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The data folder of a demo that ran until its storm was open."""
    folder = tmp_path_factory.mktemp("demo")
    with Collector("demo", "--data-dir", folder) as collector:
        collector.wait_for_incident("pause_storm")
    # A slow machine may leave the last log unsealed, so the folder is written again to its end.
    sealed = tmp_path_factory.mktemp("sealed")
    fabricscope("export", folder, "--format", "recording", "--output", sealed)
    return sealed


def test_the_documented_queries_run_on_a_real_recording(demo: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(demo)
    queries = re.findall(r"```sql\n(.*?)```", (repository() / "docs/replay.md").read_text(), re.DOTALL)
    paused, lanes, exact, incidents = (duckdb.sql(query).fetchall() for query in queries)
    storm = next(row for row in incidents if row[1] == "pause_storm")
    replayed = [json.loads(line) for line in fabricscope("replay", demo, "--json").stdout.splitlines()]
    peer = next(incident["root"]["peer"] for incident in replayed if incident["id"] == storm[0])
    assert (peer["device"], peer["port"], 3) in [row[:3] for row in paused]
    assert len(lanes) == 10 and all(serial for *_, serial in lanes)
    assert len(exact) == 10


def test_csv_and_back_changes_no_value(demo: Path, tmp_path: Path) -> None:
    fabricscope("export", demo, "--with-quality", "--output", tmp_path / "demo.csv")
    again = fabricscope("export", tmp_path / "demo.csv", "--with-quality")
    assert again.stderr == ""
    assert sorted(again.stdout.splitlines()) == sorted((tmp_path / "demo.csv").read_text().splitlines())


def test_duckdb_and_pandas_see_every_value_of_a_trace(tmp_path: Path) -> None:
    text = gzip.decompress((corpus() / "traces/t01/counters.csv.gz").read_bytes()).decode()
    last_time = text.splitlines()[-1].split(",")[0]
    text += f"{last_time},big,a,rx_bytes,,{2**64 - 1}\n{last_time},big,b,rx_bytes,,{2**53 + 1}\n"
    (tmp_path / "in.csv").write_text(text)
    fabricscope("export", tmp_path / "in.csv", "--output", tmp_path / "out.parquet")

    expected = [
        (int(Decimal(time) * 10**9), device, port, signal, index, Decimal(value))
        for time, device, port, signal, index, value in list(csv.reader(io.StringIO(text)))[1:]
    ]
    query = f"""SELECT epoch_ns(time), device, port, signal, coalesce(index::TEXT, ''), value, remainder
                FROM '{tmp_path}/out.parquet'"""
    found = [
        (*names, Decimal(int(value) + remainder if value >= 2**53 else repr(value)))
        for *names, value, remainder in duckdb.sql(query).fetchall()
    ]
    assert sorted(found) == sorted(expected)
    frame = pandas.read_parquet(tmp_path / "out.parquet")
    assert sorted(frame["value"]) == sorted(float(row[5]) for row in expected)


def test_a_full_disk_stops_the_recording_and_nothing_else() -> None:
    mount = 'mkdir data && mount -t tmpfs -o size=128k tmpfs data && exec "$@"'
    with Collector("demo", prefix=["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]) as demo:
        assert "No space left" in demo.wait_for_log("recording has stopped")
        demo.wait_for_incident("pause_storm")
        dropped = r'^fabricscope_\w*dropped\w*\{[^}]*"recorder"[^}]*\} [1-9]'
        wait_for("the drops to be counted", lambda: re.search(dropped, demo.get("/metrics"), re.MULTILINE))
        assert demo.stop() == 0


def test_the_documented_queries_run_on_a_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fabricscope("repairs", corpus() / "field/module-replaced", "--history", tmp_path)
    queries = re.findall(r"```sql\n(.*?)```", (repository() / "docs/repairs.md").read_text(), re.DOTALL)
    downs, modules = (duckdb.sql(query).fetchall() for query in queries)
    assert {row[:3] for row in downs} == {("leaf02", "swp3", 4), ("gpu003", "eth1", 4)}
    assert [row[1:3] for row in modules] == [("leaf02", "swp3")]
