//! Which faults can be seen on a device, given what it reports.

use std::collections::BTreeSet;

use fabricscope_model::{FactKey, Kind, Role, Signal};
use serde::Serialize;

/// How well a kind of fault can be seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    /// Not at all.
    None,
    /// It is found, with less certainty or less detail.
    Partial,
    /// With everything that the detector uses.
    Full,
}

impl std::fmt::Display for Sight {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Partial => "partial",
            Self::Full => "full",
        })
    }
}

/// How well one kind of fault can be seen on one device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Visibility {
    /// The fault.
    pub kind: Kind,
    /// How well it can be seen.
    pub sight: Sight,
    /// What is missing and what that costs; empty when the sight is full.
    pub why: String,
}

/// The sight that a device with these signals and facts gives of each kind of fault, in [`Kind::ALL`]'s order.
pub fn visibility(signals: &BTreeSet<Signal>, facts: &BTreeSet<FactKey>, role: Role) -> Vec<Visibility> {
    let judge = |&kind: &Kind| {
        let needs = needs(kind, signals, facts, role);
        let sight = needs.iter().filter(|need| !need.0).map(|need| need.1).min().unwrap_or(Sight::Full);
        let missing: Vec<_> = needs.iter().filter(|need| !need.0 && need.1 == sight).map(|n| n.2).collect();
        Visibility { kind, sight, why: missing.join("; ") }
    };
    Kind::ALL.iter().map(judge).collect()
}

/// Whether a need is met, the sight that is left without it, and the reason to show.
type Need = (bool, Sight, &'static str);

fn needs(kind: Kind, signals: &BTreeSet<Signal>, facts: &BTreeSet<FactKey>, role: Role) -> Vec<Need> {
    use Sight::{None, Partial};
    use Signal::*;
    let any = |wanted: &[Signal]| wanted.iter().any(|signal| signals.contains(signal));
    let fact = |wanted: &[FactKey]| wanted.iter().any(|key| facts.contains(key));
    let timed = any(&[PfcRxPauseSeconds, PfcTxPauseSeconds]);
    let pause = (timed || any(&[PfcRxFrames, PfcTxFrames]), None, "no PFC counters");
    let duration = (timed, Partial, "no pause durations, so paused time is only bounded from frame counts");
    let bytes = (any(&[TxBytes, QueueTxBytes]), Partial, "no byte counters to show whether traffic moves");
    let speed = (any(&[SpeedBps]), None, "no link speed");
    let switch = (role == Role::Switch, None, "only switches show it");
    let host = (role == Role::Host, None, "only hosts show it");
    let named = fact(&[FactKey::NeighborName, FactKey::NeighborChassisId]);
    let neighbours = (named || role == Role::Host, Partial, "no neighbours, so it needs a cabling file");
    match kind {
        Kind::PauseStorm => vec![pause, duration, bytes, neighbours],
        Kind::PfcDeadlock => vec![switch, pause, bytes, neighbours],
        Kind::Congestion => vec![
            switch,
            (pause.0 || any(&[EcnMarkedPackets, QueueDepthBytes]), None, "no PFC, ECN or queue counters"),
            (any(&[EcnMarkedPackets, QueueDepthBytes]), Partial, "no ECN marks or queue depth"),
            (bytes.0, None, bytes.2),
            speed,
        ],
        Kind::LinkFlap => vec![
            (any(&[LinkDowns, LinkUp]), None, "no link state"),
            (any(&[LinkDowns]), Partial, "no link-down counter, so a flap between samples is missed"),
            (any(&[OpticRxPowerDbm]), Partial, "no light readings to accuse an optic"),
        ],
        Kind::LinkDown => vec![
            (any(&[LinkUp, IbPortState]), None, "no link state"),
            (any(&[AdminUp, IbPortState]), Partial, "no admin state, so a shutdown looks like a fault"),
        ],
        Kind::Miscabled => vec![(named, None, "no neighbours to compare with the cabling file")],
        Kind::LinkErrors => vec![
            (any(&[CrcErrors, SymbolErrors, FecUncorrectedCodewords]), None, "no error counters"),
            (any(&[FecBitCorrections, FecCorrectedCodewords]), Partial, "no FEC counters for early warning"),
        ],
        Kind::OpticDegraded => vec![
            (any(&[OpticRxPowerDbm]), None, "no light readings"),
            (any(&[OpticTxPowerDbm]), Partial, "no transmit power to tell a laser from a fibre"),
            (fact(&[FactKey::RxPowerLowWarning, FactKey::RxPowerLowAlarm]), Partial, "no module limits"),
        ],
        Kind::LinkDegraded => vec![speed],
        Kind::PcieDegraded => vec![host, (any(&[PcieSpeedBps]), None, "no PCIe link speed")],
        Kind::LosslessDrops => vec![
            (any(&[IngressDrops, QueueDrops]), None, "no drop counters by priority or queue"),
            (any(&[IngressDrops]), Partial, "no ingress drops, so too little headroom is missed"),
        ],
        Kind::UnexplainedLoss => vec![
            host,
            (any(&[RdmaOutOfSequence, RdmaSequenceErrors, RdmaRetransmits]), None, "no RDMA loss counters"),
        ],
        Kind::EcnNotMarking => vec![switch, (any(&[EcnMarkedPackets]), None, "no ECN mark counters"), pause],
        Kind::CnpNotWorking => vec![
            host,
            (any(&[CnpSent, CnpIgnored]), None, "no CNP counters"),
            (any(&[EcnReceivedPackets]), Partial, "no count of marked packets received"),
        ],
        Kind::ConfigMismatch => vec![
            (
                fact(&[FactKey::PfcPriorities, FactKey::Mtu, FactKey::EcnEnabled, FactKey::Firmware]),
                None,
                "no settings are reported",
            ),
            (fact(&[FactKey::PfcPriorities]), Partial, "the PFC priorities are not reported"),
        ],
        Kind::EcmpImbalance => vec![switch, (bytes.0, None, bytes.2), speed, neighbours],
        Kind::CreditStall => vec![
            (any(&[IbXmitWaitTicks]), None, "no InfiniBand wait counter"),
            (role == Role::Switch, Partial, "a host shows only that it is a victim"),
            (fact(&[FactKey::XmitWaitTickBytes]), Partial, "the length of a wait tick is assumed"),
        ],
        Kind::DeviceDown => vec![neighbours],
        Kind::TelemetryLost => vec![],
        Kind::SilentLoss | Kind::HighLatency => {
            vec![host, (any(&[MeshPathAnswered]), None, "no probes, which an agent sends with --mesh")]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sight(kind: Kind, signals: &[Signal]) -> Visibility {
        let facts = BTreeSet::from([FactKey::NeighborName]);
        let all = visibility(&signals.iter().copied().collect(), &facts, Role::Switch);
        all.into_iter().find(|seen| seen.kind == kind).unwrap()
    }

    #[test]
    fn storms_need_pause_counters_and_are_clearer_with_durations() {
        let storm = |signals| sight(Kind::PauseStorm, signals);
        assert_eq!(storm(&[Signal::TxBytes]).why, "no PFC counters");
        assert_eq!(storm(&[Signal::TxBytes, Signal::PfcRxFrames]).sight, Sight::Partial);
        assert_eq!(storm(&[Signal::TxBytes, Signal::PfcRxPauseSeconds]).sight, Sight::Full);
    }

    #[test]
    fn a_switch_cannot_show_a_pcie_fault() {
        assert_eq!(sight(Kind::PcieDegraded, Signal::ALL).sight, Sight::None);
    }
}
