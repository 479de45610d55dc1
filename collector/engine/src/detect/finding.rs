//! What a detector concludes at one judgement.

use fabricscope_model::{Affected, Evidence, Kind, Name, Root, Severity, Signal, Time, Unobserved};
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::spell::Spell;
use crate::fabric::{DeviceId, Fabric, PortId};

/// Kinds that are one fault when they meet at one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Family {
    Pause,
    Deadlock,
    Queue,
    Link,
    Cabling,
    Pcie,
    Drops,
    Loss,
    Ecn,
    Cnp,
    Config,
    Firmware,
    Down,
    Telemetry,
}

impl Family {
    fn of(kind: Kind, cause: Cause) -> Self {
        use Kind::*;
        match kind {
            PauseStorm | CreditStall => Self::Pause,
            PfcDeadlock => Self::Deadlock,
            Congestion | EcmpImbalance => Self::Queue,
            LinkFlap | LinkDown | LinkErrors | OpticDegraded | LinkDegraded => Self::Link,
            Miscabled => Self::Cabling,
            PcieDegraded => Self::Pcie,
            LosslessDrops => Self::Drops,
            UnexplainedLoss => Self::Loss,
            EcnNotMarking => Self::Ecn,
            CnpNotWorking => Self::Cnp,
            ConfigMismatch if cause == Cause::Firmware => Self::Firmware,
            ConfigMismatch => Self::Config,
            DeviceDown => Self::Down,
            TelemetryLost => Self::Telemetry,
        }
    }
}

/// Findings that share a key are one incident. A key with no device stands for the whole fabric.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub family: Family,
    pub device: Option<Name>,
    pub port: Option<Name>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub kind: Kind,
    pub cause: Cause,
    pub severity: Severity,
    pub device: DeviceId,
    pub port: Option<PortId>,
    pub priority: Option<u8>,
    pub keys: Vec<Key>,
    /// The keys of its symptoms.
    pub absorbed: Vec<Key>,
    /// The first and the last sign.
    pub since: Time,
    pub last: Time,
    /// How long after its last sign the incident stays open.
    pub linger: f32,
    /// Whether the numbers are from the fault's tail, and so should not replace earlier ones.
    pub fading: bool,
    /// Whether it is from an earlier judgement, and here only to take in its symptoms.
    pub recalled: bool,
    /// The title, without the count of victims.
    pub headline: String,
    pub evidence: Vec<Evidence>,
    pub unobserved: Vec<Unobserved>,
    /// Nearest first.
    pub affected: Vec<Affected>,
    /// Both ends of every link that the fault holds up, sorted.
    pub reach: Vec<PortId>,
}

impl Finding {
    /// An `info` finding about a whole device, true now.
    pub(super) fn at_device(fabric: &Fabric, kind: Kind, cause: Cause, device: DeviceId) -> Self {
        let key =
            Key { family: Family::of(kind, cause), device: Some(fabric[device].name.clone()), port: None };
        Self {
            kind,
            cause,
            severity: Severity::Info,
            device,
            port: None,
            priority: None,
            keys: vec![key],
            absorbed: Vec::new(),
            since: fabric.now,
            last: fabric.now,
            linger: 0.0,
            fading: false,
            recalled: false,
            headline: String::new(),
            evidence: Vec::new(),
            unobserved: Vec::new(),
            affected: Vec::new(),
            reach: Vec::new(),
        }
    }

    /// The same about a port. A fault of a link is one incident whichever end is its root.
    pub(super) fn at_port(fabric: &Fabric, kind: Kind, cause: Cause, port: PortId) -> Self {
        let mut finding = Self::at_device(fabric, kind, cause, fabric[port].device);
        (finding.port, finding.keys[0].port) = (Some(port), Some(fabric[port].name.clone()));
        if let Some(peer) = fabric[port].peer.filter(|_| finding.keys[0].family == Family::Link) {
            let peer = fabric.name(peer);
            finding.keys.push(Key { family: Family::Link, device: Some(peer.device), port: Some(peer.port) });
        }
        finding
    }

    /// Makes it one incident for its device, whichever port shows it best.
    pub(super) fn one_a_device(mut self) -> Self {
        self.keys[0].port = None;
        self
    }

    /// Makes it one incident for the fabric.
    pub(super) fn one_a_fabric(mut self) -> Self {
        (self.keys[0].device, self.keys[0].port) = (None, None);
        self
    }

    pub(super) fn during(self, spell: &Spell, linger: f32) -> Self {
        Self { since: spell.since, last: spell.last, linger, ..self }
    }

    pub(super) fn graded(self, warning: bool, critical: bool) -> Self {
        let severity = match (critical, warning) {
            (true, _) => Severity::Critical,
            (false, true) => Severity::Warning,
            (false, false) => Severity::Info,
        };
        Self { severity, ..self }
    }

    pub(super) fn measure(&mut self, fabric: &Fabric, port: PortId, measure: &str, value: f32, text: String) {
        self.evidence.push(evidence(fabric, fabric[port].device, Some(port), measure, value, text));
    }

    /// Notes that a port does not report a signal, or that its device reports nothing.
    pub(super) fn lacks(&mut self, fabric: &Fabric, port: PortId, signal: Signal, consequence: &str) {
        let device = fabric.device_of(port);
        let (port, signal, text) = if device.live {
            let text = format!("{} does not report {signal}, so {consequence}", fabric.name(port));
            (Some(fabric[port].name.clone()), Some(signal), text)
        } else {
            let state = if device.heard_at.is_some() { "has stopped reporting" } else { "is not monitored" };
            (None, None, format!("{} {state}, so {consequence}", device.name))
        };
        if !self
            .unobserved
            .iter()
            .any(|gap| gap.device == device.name && gap.port == port && gap.signal == signal)
        {
            self.unobserved.push(Unobserved { device: device.name.clone(), port, signal, text });
        }
    }

    pub fn root(&self, fabric: &Fabric) -> Root {
        Root {
            device: fabric[self.device].name.clone(),
            port: self.port.map(|port| fabric[port].name.clone()),
            priority: self.priority,
            peer: self.port.and_then(|port| fabric[port].peer).map(|peer| fabric.name(peer)),
        }
    }

    /// Takes another finding as a symptom of this one.
    pub(super) fn absorb(&mut self, symptom: Self) {
        if self.affected.is_empty() {
            self.affected = symptom.affected;
            // Its own reach stays, since its other symptoms are found by that.
            self.reach.extend(symptom.reach);
            self.reach.sort_unstable();
            self.reach.dedup();
        }
        self.recalled &= symptom.recalled;
        self.evidence.extend(symptom.evidence.into_iter().take(3));
        self.absorbed.extend(symptom.keys.into_iter().chain(symptom.absorbed));
    }
}

pub(super) fn evidence(
    fabric: &Fabric,
    device: DeviceId,
    port: Option<PortId>,
    measure: &str,
    value: f32,
    text: String,
) -> Evidence {
    // Four digits are all that a rate between two samples can vouch for, but a count is exact.
    let rounded = if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.3e}") };
    Evidence {
        device: fabric[device].name.clone(),
        port: port.map(|port| fabric[port].name.clone()),
        measure: measure.to_owned(),
        value: rounded.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or_default(),
        text,
    }
}

/// `leaf01 Ethernet4 to gpu001 eth0`, or the port alone if its peer is unknown.
pub(super) fn link_name(fabric: &Fabric, port: PortId) -> String {
    let name = fabric.name(port);
    fabric[port].peer.map_or_else(|| name.to_string(), |peer| format!("{name} to {}", fabric.name(peer)))
}

pub(super) fn percent(ratio: f32) -> String {
    format!("{:.0}%", ratio * 100.0)
}

pub(super) fn gigabits(bps: f32) -> String {
    format!("{} Gb/s", (bps / 1e8).round() / 10.0)
}

pub(super) fn on_priority(priority: Option<u8>) -> String {
    priority.map(|priority| format!(" on priority {priority}")).unwrap_or_default()
}

/// `1 port`, `2 ports`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
