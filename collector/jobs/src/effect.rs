//! What each kind of fault does to the traffic that meets it.

use fabricscope_model::{Incident, Kind};

/// What a fault does to traffic, the mildest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Nothing yet.
    Risk,
    /// It is slower than it should be.
    Slowdown,
    /// Packets are lost, and sent again.
    Loss,
    /// It is held up by pause, or for want of credits.
    Stall,
    /// A link is gone.
    Outage,
}

impl Effect {
    /// `None` for a fault of the monitoring.
    pub fn of(incident: &Incident) -> Option<Self> {
        use Kind::*;
        Some(match (incident.kind, incident.cause.as_str()) {
            (TelemetryLost, _) => return None,
            (OpticDegraded | Miscabled, _) | (LinkErrors, "fec_rising") | (ConfigMismatch, "firmware") => {
                Self::Risk
            }
            (LinkFlap | LinkDown | DeviceDown, _) => Self::Outage,
            (PauseStorm | PfcDeadlock | CreditStall, _) => Self::Stall,
            (LinkErrors | LosslessDrops | UnexplainedLoss | SilentLoss, _) => Self::Loss,
            (ConfigMismatch, "mtu" | "pfc_priorities" | "pfc_ignored") => Self::Loss,
            (Congestion | EcmpImbalance | LinkDegraded | PcieDegraded | HighLatency, _) => Self::Slowdown,
            (EcnNotMarking | CnpNotWorking | ConfigMismatch, _) => Self::Slowdown,
        })
    }
}
