//! One fault, with the port to fix. The JSON form of these types is published.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{HurtJob, Name, PortRef, Signal, Time};

crate::words! {
    /// What went wrong.
    pub enum Kind as "incident kind" {
        PauseStorm = "pause_storm", "A port sends pause with no congestion behind it.";
        PfcDeadlock = "pfc_deadlock", "Switches pause each other in a cycle and nothing moves.";
        Congestion = "congestion", "An egress port is oversubscribed for long.";
        LinkFlap = "link_flap", "A link goes down and up.";
        LinkDown = "link_down", "A link that should be up stays down.";
        Miscabled = "miscabled", "A port's neighbour is not the one in the cabling plan.";
        LinkErrors = "link_errors", "A link corrupts frames.";
        OpticDegraded = "optic_degraded", "A module's readings are out of bounds or falling.";
        LinkDegraded = "link_degraded", "A link runs below its due speed.";
        PcieDegraded = "pcie_degraded", "A NIC's PCIe link is too slow for its port.";
        LosslessDrops = "lossless_drops", "A port drops packets on a lossless priority.";
        UnexplainedLoss = "unexplained_loss", "NICs retransmit and no port admits to the loss.";
        EcnNotMarking = "ecn_not_marking", "A congested switch marks no packets.";
        CnpNotWorking = "cnp_not_working", "A NIC does not send, or ignores, congestion notifications.";
        ConfigMismatch = "config_mismatch", "A port's settings differ from its peer's or its siblings'.";
        EcmpImbalance = "ecmp_imbalance", "One uplink is congested while its siblings have room.";
        CreditStall = "credit_stall", "An InfiniBand port withholds credits.";
        DeviceDown = "device_down", "A device is silent and its neighbours have lost their links to it.";
        TelemetryLost = "telemetry_lost", "A device cannot be observed.";
        SilentLoss = "silent_loss", "Probes are lost, and no counter shows why.";
        HighLatency = "high_latency", "Probes are delayed for long, and no counter shows why.";
    }
}

crate::words! {
    /// How urgent an incident is, in rising order.
    pub enum Severity as "severity" {
        Info = "info", "Kept for replay.";
        Warning = "warning", "Worth a ticket.";
        Critical = "critical", "Wake someone.";
    }
}

crate::words! {
    /// Whether the fault lasts.
    pub enum State as "state" {
        Open = "open", "The fault lasts, or may soon return.";
        Resolved = "resolved", "The fault has ended, or was another's symptom.";
    }
}

crate::words! {
    /// What has to be mended.
    pub enum Culprit as "culprit" {
        Host = "host", "A host or its NIC.";
        Link = "link", "A cable or one of its modules.";
        Switch = "switch", "A switch or its settings.";
        Traffic = "traffic", "The load: nothing is broken.";
        Unknown = "unknown", "The counters do not say.";
    }
}

crate::words! {
    /// Why an incident is no longer open.
    pub enum Resolution as "resolution" {
        Recovered = "recovered", "The fault was seen to have ended.";
        Merged = "merged", "It was another incident's symptom.";
        Removed = "removed", "Its device left both the inventory and the cabling plan.";
        Closed = "closed", "A person closed it. The fault was not seen to end.";
    }
}

/// One of the times in which a chronic fault showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Episode {
    /// Its first sign.
    pub started_at: Time,
    /// Its last sign, once it has ended.
    pub ended_at: Option<Time>,
}

/// The place to fix. It is named even when only its neighbour is monitored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// The device.
    pub device: Name,
    /// `None` for a whole device.
    pub port: Option<Name>,
    /// The PFC priority, where one is involved and known.
    pub priority: Option<u8>,
    /// The other end of the link.
    pub peer: Option<PortRef>,
}

/// One of the like faults that an incident groups. Each is a root in its own right.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// The device.
    pub device: Name,
    /// `None` for a whole device.
    pub port: Option<Name>,
    /// The PFC priority, where one is involved and known.
    pub priority: Option<u8>,
    /// The other end of the link.
    pub peer: Option<PortRef>,
    /// Its first sign.
    pub started_at: Time,
    /// Its last sign, once it has ended.
    pub ended_at: Option<Time>,
}

impl Member {
    /// Whether any of its fault lies between two times.
    pub fn overlaps(&self, from: Time, to: Time) -> bool {
        self.started_at <= to && self.ended_at.is_none_or(|end| end >= from)
    }

    /// Its device and port, and then those of its peer.
    pub fn ends(&self) -> impl Iterator<Item = (&Name, Option<&Name>)> {
        let peer = self.peer.as_ref().map(|peer| (&peer.device, Some(&peer.port)));
        std::iter::once((&self.device, self.port.as_ref())).chain(peer)
    }
}

/// Its device, and its port if it has one.
impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.device)?;
        self.port.iter().try_for_each(|port| write!(f, " {port}"))
    }
}

/// An optical module or cable end on a root's link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    /// The device that holds it.
    pub device: Name,
    /// The port that holds it.
    pub port: Name,
    /// Its maker.
    pub vendor: Option<Name>,
    /// Its part number.
    pub part: Option<Name>,
    /// Its serial number.
    pub serial: Option<Name>,
}

/// As `leaf1 Et1: ACME QDD-400G-DR4, serial X123`, less what is not known.
impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}:", self.device, self.port)?;
        self.vendor.iter().chain(&self.part).try_for_each(|word| write!(f, " {word}"))?;
        let comma = if self.vendor.is_some() || self.part.is_some() { "," } else { "" };
        write!(f, "{comma} serial {}", self.serial.as_deref().unwrap_or("unknown"))
    }
}

/// A port that suffers from the fault.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Affected {
    /// The device.
    pub device: Name,
    /// The port.
    pub port: Name,
    /// Links between it and the root.
    pub hops: u32,
    /// The port that pauses it: the next step on the way to the root.
    pub paused_by: Option<PortRef>,
    /// Whether the device is a host.
    pub host: bool,
}

/// A measurement behind the verdict.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The device.
    pub device: Name,
    /// `None` for a whole device.
    pub port: Option<Name>,
    /// What was measured, such as `paused_ratio`.
    pub measure: String,
    /// The number; always finite.
    pub value: f64,
    /// The same in plain words.
    pub text: String,
}

/// Something that would have helped and could not be seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unobserved {
    /// The device.
    pub device: Name,
    /// `None` for a whole device.
    pub port: Option<Name>,
    /// `None` for every signal.
    pub signal: Option<Signal>,
    /// What is missing, in plain words.
    pub text: String,
}

/// An incident lists at most this many victims, which keeps it inside a Kafka message.
pub const VICTIMS_LISTED: usize = 2000;
/// The same for the members of a group.
pub const MEMBERS_LISTED: usize = 2000;
/// The same for the jobs that it hurt.
pub const JOBS_LISTED: usize = 50;

/// One cause and all its symptoms.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Derived from the input alone, so that a replay gives the same id.
    pub id: String,
    /// The fabric.
    pub fabric: Name,
    /// What went wrong. Fixed once the incident has notified anyone.
    pub kind: Kind,
    /// Why, as one of the documented words; `unknown` among them.
    pub cause: String,
    /// The highest severity reached.
    pub severity: Severity,
    /// Open or resolved.
    pub state: State,
    /// One line that names the root and the harm.
    pub title: String,
    /// The place to fix. Fixed once the incident has notified anyone.
    pub root: Root,
    /// The first sign of the fault.
    pub started_at: Time,
    /// When the incident was opened.
    pub detected_at: Time,
    /// The last sign of the fault, once it is resolved.
    pub ended_at: Option<Time>,
    /// The victims, nearest first.
    pub affected: Vec<Affected>,
    /// The numbers behind the verdict.
    pub evidence: Vec<Evidence>,
    /// What could not be seen.
    pub unobserved: Vec<Unobserved>,
    /// What to do next, in plain words.
    pub action: String,
    /// The id of the incident that this one turned out to be a symptom of.
    pub merged_into: Option<String>,
    /// The id of the maintenance window that holds back its pages. It may have paged before the window began.
    pub silenced_by: Option<String>,
    /// What has to be mended.
    #[serde(default = "unknown_culprit")]
    pub at_fault: Culprit,
    /// Every root of a grouped incident, `root` included. Empty where `root` is the only one.
    #[serde(default)]
    pub members: Vec<Member>,
    /// The modules on the roots' links, as far as their devices name them.
    #[serde(default)]
    pub modules: Vec<Module>,
    /// Why it is no longer open.
    #[serde(default)]
    pub resolution: Option<Resolution>,
    /// The jobs that it hurt, the largest first. The engine knows no jobs: they are added as it is published.
    #[serde(default)]
    pub jobs: Vec<HurtJob>,
    /// For the standing ticket of a chronic link, the times in which its fault showed, the latest first.
    #[serde(default)]
    pub episodes: Vec<Episode>,
    /// When its link was repaired, as long as the fault has given no sign since.
    #[serde(default)]
    pub repaired_at: Option<Time>,
    /// The name of the person who has taken it on, which may be empty.
    #[serde(default)]
    pub acknowledged_by: Option<String>,
}

fn unknown_culprit() -> Culprit {
    Culprit::Unknown
}

impl Incident {
    /// Its members, those that still last first.
    pub fn members_by_urgency(&self) -> Vec<&Member> {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|member| member.ended_at.is_some());
        members
    }

    /// Every place to fix, each with its own start and end. A chronic link is there once for each episode.
    pub fn roots(&self) -> Vec<Member> {
        if !self.members.is_empty() {
            return self.members.clone();
        }
        let whole = [Episode { started_at: self.started_at, ended_at: self.ended_at }];
        let member = |&Episode { started_at, ended_at }| {
            let Root { device, port, priority, peer } = self.root.clone();
            Member { device, port, priority, peer, started_at, ended_at }
        };
        if self.episodes.is_empty() { &whole[..] } else { &self.episodes }.iter().map(member).collect()
    }
}
