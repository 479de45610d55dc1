//! What the charts show, the signals that each is made of, and which of them tell most of each kind of fault.

use fabricscope_model::FactKey::{self, *};
use fabricscope_model::Signal::{self, *};
use fabricscope_model::{Incident, Kind};

use super::measure::{Choice, Limit, Measure};
use super::unit::Unit;

const fn measure(title: &'static str, word: &'static str, unit: Unit, signals: &'static [Signal]) -> Measure {
    Measure { title, word, unit, signals, limit: None }
}

const fn rate(title: &'static str, word: &'static str, signals: &'static [Signal]) -> Measure {
    measure(title, word, Unit::Rate, signals)
}

pub(crate) const PAUSE_SENT: Choice = &[
    measure("Pause sent, share of time", "pausing", Unit::Share, &[PfcTxPauseSeconds, PauseTxSeconds]),
    rate("Pause frames sent", "pauses", &[PfcTxFrames, PauseTxFrames]),
];
pub(crate) const PAUSE_RECEIVED: Choice = &[
    measure("Pause received, share of time", "paused", Unit::Share, &[PfcRxPauseSeconds, PauseRxSeconds]),
    rate("Pause frames received", "pauses", &[PfcRxFrames, PauseRxFrames]),
    measure("Waiting for credits, share of time", "waits", Unit::Waiting, &[IbXmitWaitTicks]),
    measure("Waiting for credits", "waits", Unit::Ticks, &[IbXmitWaitTicks]),
];
pub(crate) const SENT: Choice = &[
    measure("Utilisation, sent", "sending", Unit::Load, &[TxBytes]),
    measure("Traffic sent", "sending", Unit::Bits, &[TxBytes]),
];
const RECEIVED: Choice = &[
    measure("Utilisation, received", "receiving", Unit::Load, &[RxBytes]),
    measure("Traffic received", "receiving", Unit::Bits, &[RxBytes]),
];
const QUEUE: Choice = &[
    measure("Queue depth", "queue", Unit::Bytes, &[QueueDepthBytes]),
    measure("Queue peak", "queue", Unit::Bytes, &[QueuePeakBytes]),
];
const MARKS: Choice = &[rate("ECN marks", "marks", &[EcnMarkedPackets])];
const MARKS_RECEIVED: Choice = &[rate("Marked packets received", "gets marks", &[EcnReceivedPackets])];
const CNPS_SENT: Choice = &[rate("CNPs sent", "CNPs", &[CnpSent])];
const CNPS_HANDLED: Choice = &[rate("CNPs handled", "CNPs", &[CnpHandled])];
const CNPS_IGNORED: Choice = &[rate("CNPs ignored", "ignores", &[CnpIgnored])];
const DROPS: Choice = &[rate("Drops", "drops", &[QueueDrops, IngressDrops, RxDiscards, TxDiscards])];
const SEQUENCE_ERRORS: Choice =
    &[rate("Sequence errors", "misses", &[RdmaOutOfSequence, RdmaSequenceErrors])];
const RETRANSMISSIONS: Choice =
    &[rate("Retransmissions", "resends", &[RdmaRetransmits, RdmaSequenceErrors, RdmaAckTimeouts])];
const WATCHDOG: Choice = &[rate("Pause watchdog trips", "trips", &[PfcWatchdogTrips])];

pub(crate) const LINK_STATE: Choice = &[measure("Link state", "link", Unit::State, &[LinkUp])];
const REPORTING: Choice = &[measure("Telemetry from the device", "device", Unit::Reporting, &[])];
const FLAPS: Choice = &[measure("Link flaps", "flaps", Unit::Count, &[LinkDowns])];
const SPEED: Choice = &[measure("Link speed", "runs at", Unit::Speed, &[SpeedBps])];
const LIGHT_RECEIVED: Choice = &[Measure {
    limit: Some(Limit::Fact(RxPowerLowWarning)),
    ..measure("Received light, weakest lane", "receives", Unit::Dbm, &[OpticRxPowerDbm])
}];
const LIGHT_SENT: Choice = &[Measure {
    limit: Some(Limit::Fact(TxPowerLowWarning)),
    ..measure("Transmitted light, weakest lane", "sends", Unit::Dbm, &[OpticTxPowerDbm])
}];
const BIAS: Choice = &[measure("Laser bias, highest lane", "bias", Unit::Amperes, &[OpticBiasAmperes])];
const HEAT: Choice = &[Measure {
    limit: Some(Limit::Fact(TemperatureHighWarning)),
    ..measure("Module temperature", "module", Unit::Celsius, &[OpticTemperatureCelsius])
}];
const FEC_REPAIRS: Choice = &[
    rate("FEC codewords corrected", "repairs", &[FecCorrectedCodewords]),
    rate("FEC bits corrected", "repairs", &[FecBitCorrections]),
];
const FEC_LOSSES: Choice = &[rate("FEC codewords lost", "loses", &[FecUncorrectedCodewords])];
const ERRORS: Choice = &[rate("CRC or symbol errors", "errors", &[CrcErrors, SymbolErrors])];
const PCIE: Choice = &[Measure {
    limit: Some(Limit::Signal(PcieMaxSpeedBps)),
    ..measure("PCIe bandwidth", "PCIe", Unit::Speed, &[PcieSpeedBps])
}];
const PCIE_STALLS: Choice = &[rate("PCIe stalls", "stalls", &[PcieStallEvents])];

const PROBE_LOSS: Choice =
    &[measure("Probes lost, share of those sent", "loses", Unit::ProbeLoss, &[MeshLost])];
const DEAD_PATHS: Choice =
    &[measure("Paths with no answer", "dead paths", Unit::DeadPaths, &[MeshPathAnswered])];
const SLOWEST_PATH: Choice =
    &[measure("Round trip, slowest path", "takes", Unit::RoundTrip, &[MeshPathRttSeconds])];
const MEDIAN_TRIP: Choice = &[measure("Round trip, median", "takes", Unit::RoundTrip, &[MeshRttP50Seconds])];
const TAIL_TRIP: Choice =
    &[measure("Round trip, 99th percentile", "takes", Unit::RoundTrip, &[MeshRttP99Seconds])];

const PROBES: &[Choice] = &[MEDIAN_TRIP, TAIL_TRIP, PROBE_LOSS, DEAD_PATHS];
const TRAFFIC: &[Choice] = &[
    PAUSE_SENT,
    PAUSE_RECEIVED,
    SENT,
    RECEIVED,
    QUEUE,
    MARKS,
    MARKS_RECEIVED,
    CNPS_SENT,
    CNPS_HANDLED,
    DROPS,
    RETRANSMISSIONS,
    WATCHDOG,
];
const LINK: &[Choice] = &[LINK_STATE, FLAPS, SPEED, PCIE];
const SIGNAL: &[Choice] = &[LIGHT_RECEIVED, LIGHT_SENT, BIAS, HEAT, FEC_REPAIRS, FEC_LOSSES, ERRORS];

/// Whether such a fault lies in a cable or a module.
pub(crate) fn is_physical(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::LinkFlap | Kind::LinkDown | Kind::LinkErrors | Kind::OpticDegraded | Kind::DeviceDown
    )
}

/// Whether only probes show such a fault.
pub(crate) fn is_found_by_probes(kind: Kind) -> bool {
    matches!(kind, Kind::SilentLoss | Kind::HighLatency)
}

/// The charts that are an incident's evidence. They are drawn even where they are flat, which may be the fault.
pub(crate) fn evidence(incident: &Incident) -> &'static [Choice] {
    match (incident.kind, incident.cause.as_str()) {
        (Kind::PauseStorm, _) => &[PAUSE_SENT, PAUSE_RECEIVED],
        (Kind::PfcDeadlock, _) => &[PAUSE_RECEIVED, SENT],
        (Kind::CreditStall, _) => &[PAUSE_RECEIVED, RECEIVED],
        (Kind::Congestion | Kind::EcmpImbalance, _) | (Kind::LinkDegraded, "low_throughput") => {
            &[SENT, QUEUE]
        }
        (Kind::LinkFlap, _) => &[LINK_STATE, FLAPS],
        (Kind::LinkDown | Kind::Miscabled, _) => &[LINK_STATE],
        (Kind::LinkErrors, "fec_rising") => &[FEC_REPAIRS],
        (Kind::LinkErrors, _) => &[ERRORS, FEC_LOSSES],
        (Kind::OpticDegraded, "overheating") => &[HEAT],
        (Kind::OpticDegraded, "dying_laser") => &[LIGHT_SENT, BIAS],
        (Kind::OpticDegraded, _) => &[LIGHT_RECEIVED, LIGHT_SENT],
        (Kind::LinkDegraded, _) | (Kind::ConfigMismatch, "speed") => &[SPEED, SENT],
        (Kind::PcieDegraded, _) => &[PCIE, RECEIVED, PCIE_STALLS],
        (Kind::LosslessDrops, _) | (Kind::ConfigMismatch, "mtu" | "firmware") => &[DROPS],
        (Kind::UnexplainedLoss, _) => &[SEQUENCE_ERRORS, DROPS],
        (Kind::SilentLoss, _) => &[PROBE_LOSS, DEAD_PATHS, DROPS],
        (Kind::HighLatency, _) => &[SLOWEST_PATH, MEDIAN_TRIP, QUEUE],
        (Kind::EcnNotMarking, _) | (Kind::ConfigMismatch, "ecn") => &[QUEUE, MARKS],
        (Kind::CnpNotWorking, "ignored") => &[CNPS_IGNORED, CNPS_HANDLED],
        (Kind::CnpNotWorking, "lost") => &[DROPS, CNPS_SENT, CNPS_HANDLED],
        (Kind::CnpNotWorking, _) => &[MARKS_RECEIVED, CNPS_SENT],
        (Kind::ConfigMismatch, _) => &[PAUSE_SENT, PAUSE_RECEIVED, DROPS],
        (Kind::DeviceDown, _) => &[LINK_STATE, REPORTING],
        (Kind::TelemetryLost, _) => &[REPORTING],
    }
}

/// The charts that follow an incident's evidence.
pub(crate) fn context(kind: Kind) -> Vec<Choice> {
    match kind {
        _ if is_physical(kind) => [LINK, SIGNAL, TRAFFIC, PROBES].concat(),
        _ if is_found_by_probes(kind) => [PROBES, TRAFFIC, LINK].concat(),
        _ => [TRAFFIC, PROBES, LINK].concat(),
    }
}

/// Every chart of a link.
pub(crate) fn all(physical_first: bool) -> Vec<Choice> {
    if physical_first { [LINK, SIGNAL, TRAFFIC, PROBES] } else { [TRAFFIC, PROBES, LINK, SIGNAL] }.concat()
}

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
