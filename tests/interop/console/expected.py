"""What each chart should read, worked out from exported counters without the product's code."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from math import isnan, nan

# From when, to when, and the value.
Stretch = tuple[float, float, float]
Join = Callable[[Iterable[float]], float]

# The bytes that pass in one tick of an InfiniBand port's wait counter, where the port does not say.
TICK_BYTES = 8
PREFIXES = {"k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "m": 1e-3, "µ": 1e-6}
WORDS = {"up": 1.0, "down": 0.0, "heard": 1.0, "silent": 0.0, "<0.1%": 0.0}

RATES = {
    "Pause frames sent": ["pfc_tx_frames", "pause_tx_frames"],
    "Pause frames received": ["pfc_rx_frames", "pause_rx_frames"],
    "ECN marks": ["ecn_marked_packets"],
    "Marked packets received": ["ecn_received_packets"],
    "CNPs sent": ["cnp_sent"],
    "CNPs handled": ["cnp_handled"],
    "CNPs ignored": ["cnp_ignored"],
    "Drops": ["queue_drops", "ingress_drops", "rx_discards", "tx_discards"],
    "Sequence errors": ["rdma_out_of_sequence", "rdma_sequence_errors"],
    "Retransmissions": ["rdma_retransmits", "rdma_sequence_errors", "rdma_ack_timeouts"],
    "Pause watchdog trips": ["pfc_watchdog_trips"],
    "FEC codewords corrected": ["fec_corrected_codewords"],
    "FEC bits corrected": ["fec_bit_corrections"],
    "FEC codewords lost": ["fec_uncorrected_codewords"],
    "CRC or symbol errors": ["crc_errors", "symbol_errors"],
    "PCIe stalls": ["pcie_stall_events"],
}
SHARES_OF_TIME = {
    "Pause sent, share of time": ["pfc_tx_pause_seconds", "pause_tx_seconds"],
    "Pause received, share of time": ["pfc_rx_pause_seconds", "pause_rx_seconds"],
}
SHARES_OF_SPEED = {
    "Utilisation, sent": ("tx_bytes", 1),
    "Utilisation, received": ("rx_bytes", 1),
    "Waiting for credits, share of time": ("ib_xmit_wait_ticks", TICK_BYTES),
}
GAUGES: dict[str, tuple[str, Join]] = {
    "Queue depth": ("queue_depth_bytes", max),
    "Queue peak": ("queue_peak_bytes", max),
    "Link state": ("link_up", min),
    "Link speed": ("speed_bps", min),
    "PCIe bandwidth": ("pcie_speed_bps", min),
    "Received light, weakest lane": ("optic_rx_power_dbm", min),
    "Transmitted light, weakest lane": ("optic_tx_power_dbm", min),
    "Laser bias, highest lane": ("optic_bias_amperes", max),
    "Module temperature": ("optic_temperature_celsius", max),
    "Round trip, median": ("mesh_rtt_p50_seconds", max),
    "Round trip, 99th percentile": ("mesh_rtt_p99_seconds", max),
    "Round trip, slowest path": ("mesh_path_rtt_seconds", max),
}


def shown(text: str) -> tuple[float, float]:
    """A reading's value, and how far rounding may have moved it."""
    if text in WORDS:
        return WORDS[text], 0.001
    digits, _, unit = text.removesuffix("/s").partition(" ")
    scale = 0.01 if digits.endswith("%") else PREFIXES.get(unit[:1], 1.0)
    value = float(digits.removesuffix("%"))
    places = len(digits.removesuffix("%").partition(".")[2])
    has_dropped_zeros = "%" not in text and not unit.startswith(("dBm", "°", "mA"))
    rounding = max(0.005 * abs(value), 0.001) if has_dropped_zeros else 0.5 * 10**-places
    return value * scale, 1.01 * rounding * scale


class Port:
    def __init__(self, rows: Iterable[dict[str, str]], port: str) -> None:
        self.series: dict[str, dict[str, dict[float, float]]] = defaultdict(lambda: defaultdict(dict))
        self.times: set[float] = set()
        for row in rows:
            self.times.add(float(row["time"]))
            if row["port"] == port:
                self.series[row["signal"]][row["index"]][float(row["time"])] = (
                    nan if row.get("quality") == "gone" else float(row["value"])
                )

    def reading(self, signal: str, join: Join, time: float) -> float | None:
        """A series' last value stands until the next, or until the series is gone."""
        known = [(series, [at for at in series if at <= time]) for series in self.series[signal].values()]
        values = [series[times[-1]] for series, times in known if times and not isnan(series[times[-1]])]
        return join(values) if values else None

    def gauge(self, signal: str, join: Join) -> list[Stretch]:
        times = sorted(self.times)
        readings = ((a, b, self.reading(signal, join, a)) for a, b in pairwise([*times, times[-1]]))
        return [(start, end, value) for start, end, value in readings if value is not None]

    def rate(self, signals: list[str], join: Join) -> list[Stretch]:
        """Of the signal that grows most."""
        highest: dict[tuple[float, float], float] = defaultdict(float)
        for signal in signals:
            by_index = defaultdict(list)
            for series in self.series[signal].values():
                for (start, before), (end, after) in pairwise(series.items()):
                    by_index[start, end].append((after - before) / (end - start))
            for times, rates in by_index.items():
                highest[times] = max(highest[times], join(rates))
        return [(*times, rate) for times, rate in highest.items()]

    def chart(self, title: str) -> list[Stretch]:
        if title in RATES:
            return self.rate(RATES[title], sum)
        if title in SHARES_OF_TIME:
            return [(a, b, min(share, 1)) for a, b, share in self.rate(SHARES_OF_TIME[title], max)]
        if title in GAUGES:
            return self.gauge(*GAUGES[title])
        if title.startswith("Probes lost"):
            both = zip(self.rate(["mesh_lost"], sum), self.rate(["mesh_sent"], sum), strict=True)
            return [(a, b, min(lost / sent, 1)) for (a, b, lost), (_, _, sent) in both if sent > 0]
        if title == "Paths with no answer":
            paths = len(self.series["mesh_path_answered"])
            answering = self.gauge("mesh_path_rtt_seconds", lambda paths: len(list(paths)))
            return [(a, b, paths - count) for a, b, count in answering]
        signal, size = SHARES_OF_SPEED[title]
        speeds = [(start, speed) for start, _, speed in self.gauge("speed_bps", min) if speed > 0]
        return [
            (start, end, min(8 * size * rate / [speed for at, speed in speeds if at <= time][-1], 1))
            for start, end, rate in self.rate([signal], sum)
            for time in (start, end)
        ]

    def resets(self) -> list[float]:
        """When its count of bytes fell."""
        totals = self.series["tx_bytes"][""].items()
        return [time for (_, before), (time, after) in pairwise(totals) if after < before]

    def growth(self, signal: str, start: float, end: float) -> float:
        """A fall is a reboot, and no growth."""
        rates = self.rate([signal], sum)
        return round(sum(rate * (until - since) for since, until, rate in rates if start < until <= end))
