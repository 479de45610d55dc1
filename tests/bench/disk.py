"""The size of the recording in full and thinned, and how far back the default 10 GB then reach."""

import subprocess
import tempfile
from dataclasses import dataclass

from rig import binary

SWITCHES, PORTS_A_GPU, SEGMENTS_AN_HOUR = 8, 6, 6
# As docs/recording-format.md divides the default max_size: less the list of incidents and the log.
ROOM = 10e9 - 200e6 - 2**30
RECENT_SHARE, INCIDENT_SHARE, RECENT_HOURS, KEPT_HOURS = 1 / 3, 1 / 6, 2, 7 * 24


@dataclass
class Sizes:
    """Bytes a port and hour, and the share of a core that thinning takes for each port."""

    full: float
    minute: float
    ten_minutes: float
    cores: float


def measure(interval: int, *flags: str) -> Sizes:
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(binary().parent / "examples/score"), "disk", scratch, *flags]
        command += ["--switches", str(SWITCHES), "--interval", str(interval)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    ports, series, *sizes, seconds = map(float, printed.split())
    full, minute, ten_minutes = (size * SEGMENTS_AN_HOUR / ports for size in sizes)
    nanos = seconds * 1e9 * interval / 600 / series
    print(
        f"  {series / ports:.0f} series a port every {interval} s, measured on {ports:.0f} ports:"
        f" {full / 1e3:.1f} kB a port and hour in full, {minute / 1e3:.2f} at a minute,"
        f" {ten_minutes / 1e3:.2f} at ten; thinning takes {nanos:.0f} ns a value"
    )
    return Sizes(full, minute, ten_minutes, seconds / 600 / ports)


def reach(sizes: Sizes, ports: int, room: float) -> str:
    full, minute, ten_minutes = (ports * size for size in (sizes.full, sizes.minute, sizes.ten_minutes))
    recent = min(RECENT_HOURS, ROOM * RECENT_SHARE / full)
    older, left = KEPT_HOURS - recent, room - recent * full
    if left >= older * minute:
        in_full = min(KEPT_HOURS, recent + (left - older * minute) / (full - minute))
        return f"{in_full:.1f} h in full, 7 d at a minute"
    if left >= older * ten_minutes:
        by_minute = recent + (left - older * ten_minutes) / (minute - ten_minutes)
        return f"{recent:.1f} h in full, {by_minute / 24:.1f} d at a minute, 7 d at ten"
    return f"{recent:.1f} h in full, {(recent + left / ten_minutes) / 24:.1f} d at ten minutes"


def disk() -> None:
    """Bytes of busy ports in full and thinned, and the reach of 10 GB."""
    for gpus, interval, flags in ((1024, 1, []), (1024, 1, ["--optics"]), (16384, 10, [])):
        sizes, ports = measure(interval, *flags), gpus * PORTS_A_GPU
        week = ports * (RECENT_HOURS * sizes.full + (KEPT_HOURS - RECENT_HOURS) * sizes.minute)
        segments = ROOM * INCIDENT_SHARE * SEGMENTS_AN_HOUR / (ports * sizes.full)
        print(
            f"    extrapolated to {gpus:,} GPUs: {ROOM / (ports * sizes.full):.1f} h without thinning;"
            f" two hours and a week at a minute take {week / 1e9:.1f} GB,"
            f" and {sizes.cores * ports:.3f} cores\n"
            f"      with no incident: {reach(sizes, ports, ROOM)}\n"
            f"      with incidents' whole share, {segments:.0f} segments in full:"
            f" {reach(sizes, ports, ROOM * (1 - INCIDENT_SHARE))}"
        )
