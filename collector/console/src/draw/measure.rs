//! What the charts show, and the signals that each is made of.

use fabricscope_model::FactKey::{self, *};

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{Kind, PortRef};

use super::text;
use super::traces::{Cells, Traces};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Of time.
    Share,
    /// Bytes a second, as a share of the link's speed.
    Load,
    /// Bytes a second, shown as bits.
    Bits,
    Rate,
    /// InfiniBand wait ticks a second.
    Ticks,
    Count,
    Bytes,
    State,
    Dbm,
    Amperes,
    Celsius,
    Volts,
    Db,
    Seconds,
    /// The base-ten logarithm of a ratio.
    Decades,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Share | Self::Load => text::percent(value),
            Self::Bits => text::scaled(value, "b/s"),
            Self::Rate | Self::Ticks => text::scaled(value, "/s"),
            Self::Count => text::scaled(value, ""),
            Self::Bytes => text::scaled(value, "B"),
            Self::State => if value >= 1.0 { "up" } else { "down" }.into(),
            Self::Dbm => format!("{value:.1} dBm"),
            Self::Amperes => format!("{:.1} mA", value * 1e3),
            Self::Celsius => format!("{value:.0} °C"),
            Self::Db => format!("{value:.1} dB"),
            Self::Seconds => text::span(std::time::Duration::from_secs_f64(value.clamp(0.0, 1e9).ceil())),
            Self::Decades => format!("{:.1e}", 10f64.powf(value)),
            Self::Volts => format!("{value:.2} V"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Measure {
    pub title: &'static str,
    pub unit: Unit,
    /// These count overlapping things, so the highest is shown and not the sum.
    signals: &'static [Signal],
}

const fn measure(title: &'static str, unit: Unit, signals: &'static [Signal]) -> Measure {
    Measure { title, unit, signals }
}

/// A measure, followed by those that stand in for it on a port that lacks it.
pub(crate) type Choice = &'static [Measure];

pub(crate) const PAUSE_SENT: Choice = &[
    measure("Pause sent, share of time", Unit::Share, &[PfcTxPauseSeconds, PauseTxSeconds]),
    measure("Pause frames sent", Unit::Rate, &[PfcTxFrames, PauseTxFrames]),
];
pub(crate) const PAUSE_RECEIVED: Choice = &[
    measure("Pause received, share of time", Unit::Share, &[PfcRxPauseSeconds, PauseRxSeconds]),
    measure("Pause frames received", Unit::Rate, &[PfcRxFrames, PauseRxFrames]),
    measure("Waiting for credits, ticks", Unit::Ticks, &[IbXmitWaitTicks]),
];
pub(crate) const SENT: Choice =
    &[measure("Utilisation, sent", Unit::Load, &[TxBytes]), measure("Traffic sent", Unit::Bits, &[TxBytes])];
pub(crate) const LINK_STATE: Choice = &[measure("Link state", Unit::State, &[LinkUp])];

pub(crate) const TRAFFIC: &[Choice] = &[
    PAUSE_SENT,
    PAUSE_RECEIVED,
    SENT,
    &[
        measure("Utilisation, received", Unit::Load, &[RxBytes]),
        measure("Traffic received", Unit::Bits, &[RxBytes]),
    ],
    &[
        measure("Queue depth", Unit::Bytes, &[QueueDepthBytes]),
        measure("Queue peak", Unit::Bytes, &[QueuePeakBytes]),
    ],
    &[measure("ECN marks", Unit::Rate, &[EcnMarkedPackets, EcnReceivedPackets])],
    &[measure("CNPs sent or handled", Unit::Rate, &[CnpSent, CnpHandled])],
    &[measure("Drops", Unit::Rate, &[QueueDrops, IngressDrops, RxDiscards, TxDiscards])],
    &[measure("Retransmissions", Unit::Rate, &[RdmaRetransmits, RdmaSequenceErrors, RdmaAckTimeouts])],
    &[measure("Pause watchdog trips", Unit::Rate, &[PfcWatchdogTrips])],
];

/// Whether [`PHYSICAL`] says more about such a fault than [`TRAFFIC`] does.
pub(crate) fn is_physical(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::LinkFlap | Kind::LinkDown | Kind::LinkErrors | Kind::OpticDegraded | Kind::DeviceDown
    )
}

pub(crate) const PHYSICAL: &[Choice] = &[
    LINK_STATE,
    &[measure("Link flaps", Unit::Count, &[LinkDowns])],
    &[measure("Received light, weakest lane", Unit::Dbm, &[OpticRxPowerDbm])],
    &[measure("Transmitted light, weakest lane", Unit::Dbm, &[OpticTxPowerDbm])],
    &[
        measure("FEC codewords corrected", Unit::Rate, &[FecCorrectedCodewords]),
        measure("FEC bits corrected", Unit::Rate, &[FecBitCorrections]),
    ],
    &[measure("FEC codewords lost", Unit::Rate, &[FecUncorrectedCodewords])],
    &[measure("CRC or symbol errors", Unit::Rate, &[CrcErrors, SymbolErrors])],
];

/// A module's readings, with their low alarm, low warning, high warning and high alarm.
pub(crate) const OPTICS: [(&str, Signal, Unit, [FactKey; 4]); 5] = [
    (
        "Received",
        OpticRxPowerDbm,
        Unit::Dbm,
        [RxPowerLowAlarm, RxPowerLowWarning, RxPowerHighWarning, RxPowerHighAlarm],
    ),
    (
        "Transmitted",
        OpticTxPowerDbm,
        Unit::Dbm,
        [TxPowerLowAlarm, TxPowerLowWarning, TxPowerHighWarning, TxPowerHighAlarm],
    ),
    ("Bias", OpticBiasAmperes, Unit::Amperes, [BiasLowAlarm, BiasLowWarning, BiasHighWarning, BiasHighAlarm]),
    (
        "Temperature",
        OpticTemperatureCelsius,
        Unit::Celsius,
        [TemperatureLowAlarm, TemperatureLowWarning, TemperatureHighWarning, TemperatureHighAlarm],
    ),
    (
        "Voltage",
        OpticVoltageVolts,
        Unit::Volts,
        [VoltageLowAlarm, VoltageLowWarning, VoltageHighWarning, VoltageHighAlarm],
    ),
];

/// The first measure of `choice` that the port has, by position, with its cells.
pub(crate) fn choose(
    choice: Choice,
    traces: &Traces,
    port: &PortRef,
    speed_bps: Option<f64>,
) -> Option<(usize, Cells)> {
    choice
        .iter()
        .enumerate()
        .find_map(|(position, measure)| Some((position, measure.cells(traces, port, speed_bps)?)))
}

impl Measure {
    fn cells(&self, traces: &Traces, port: &PortRef, speed_bps: Option<f64>) -> Option<Cells> {
        let across_indexes = match self.unit {
            Unit::Share | Unit::Bytes => f64::max,
            Unit::Dbm => f64::min,
            _ => |a, b| a + b,
        };
        let of_signal =
            |&signal| merge(traces.of(port, signal).map(|(_, cells)| cells.clone()), across_indexes);
        let cells = merge(self.signals.iter().filter_map(of_signal), f64::max)?;
        // Counters are not read at the instant that they are stamped, so a full link can measure over 100%.
        let (scale, most) = match self.unit {
            Unit::Share => (1.0, 1.0),
            Unit::Load => {
                let recorded =
                    traces.of(port, SpeedBps).flat_map(|(_, cells)| cells.iter().flatten().copied());
                (8.0 / recorded.chain(speed_bps).filter(|&speed| speed > 0.0).reduce(f64::max)?, 1.0)
            }
            Unit::Bits => (8.0, f64::MAX),
            _ => return Some(cells),
        };
        Some(cells.into_iter().map(|cell| cell.map(|value| (value * scale).min(most))).collect())
    }
}

fn merge(all: impl Iterator<Item = Cells>, join: fn(f64, f64) -> f64) -> Option<Cells> {
    all.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a.into_iter().chain(b).reduce(join)).collect())
}
