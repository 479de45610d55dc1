//! What makes a finding the same fault as an earlier one.

use fabricscope_model::{Kind, Name};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};

fabricscope_model::words! {
    /// Kinds that are one fault when they meet at one place. The names are stored.
    pub(crate) enum Family as "family" {
        Pause = "pause", "Storms and withheld credits.";
        Deadlock = "deadlock", "Cycles of pause.";
        Queue = "queue", "Congestion and imbalance.";
        Link = "link", "Whatever is wrong with a cable or its modules.";
        Chronic = "chronic", "A link whose trouble keeps coming back.";
        Cabling = "cabling", "A wrong neighbour.";
        Pcie = "pcie", "A slow slot.";
        Drops = "drops", "Lossless drops.";
        Loss = "loss", "Unexplained loss.";
        Ecn = "ecn", "Missing marks.";
        Cnp = "cnp", "Missing CNPs.";
        Config = "config", "Settings out of line.";
        Firmware = "firmware", "Mixed firmware.";
        Down = "down", "A device without links.";
        Telemetry = "telemetry", "A device out of sight.";
        Saturated = "saturated", "A counter at its maximum, or one that cannot be right.";
        LostProbes = "lost_probes", "Silent loss.";
        SlowProbes = "slow_probes", "High latency.";
    }
}

impl Family {
    pub fn of(kind: Kind, cause: Cause) -> Self {
        use Kind::*;
        match (kind, cause) {
            (_, Cause::Chronic) => Self::Chronic,
            (PauseStorm | CreditStall, _) => Self::Pause,
            (PfcDeadlock, _) => Self::Deadlock,
            (Congestion | EcmpImbalance, _) => Self::Queue,
            (LinkFlap | LinkDown | LinkErrors | OpticDegraded | LinkDegraded, _) => Self::Link,
            (Miscabled, _) => Self::Cabling,
            (PcieDegraded, _) => Self::Pcie,
            (LosslessDrops, _) => Self::Drops,
            (UnexplainedLoss, _) => Self::Loss,
            (EcnNotMarking, _) => Self::Ecn,
            (CnpNotWorking, _) => Self::Cnp,
            (ConfigMismatch, Cause::Firmware) => Self::Firmware,
            (ConfigMismatch, _) => Self::Config,
            (DeviceDown, _) => Self::Down,
            (TelemetryLost, Cause::Saturated | Cause::FalsePauseTime) => Self::Saturated,
            (TelemetryLost, _) => Self::Telemetry,
            (SilentLoss, _) => Self::LostProbes,
            (HighLatency, _) => Self::SlowProbes,
        }
    }
}

/// Findings that share a key are one fault. Keys go by name, so they outlast any change to the tables.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    pub family: Family,
    pub device: Name,
    pub port: Option<Name>,
}

impl Key {
    /// Adds the keys of a symptom.
    pub(super) fn collect(fabric: &Fabric, symptom: &Symptom, keys: &mut Vec<Self>) {
        let family = Family::of(symptom.kind, symptom.cause);
        let of_device = |device: DeviceId| Self { family, device: fabric[device].name.clone(), port: None };
        let of_port =
            |port: PortId| Self { port: Some(fabric[port].name.clone()), ..of_device(fabric[port].device) };
        match (&symptom.detail, family, symptom.port) {
            (Detail::UnseenPause { .. }, _, Some(port)) if fabric[port].peer.is_none() => {
                keys.push(of_port(port))
            }
            (Detail::SwitchPause { .. } | Detail::UnseenPause { .. }, ..) => {
                keys.push(of_device(symptom.device))
            }
            (Detail::Probes(_, located), ..) => {
                keys.extend(located.names(fabric).into_iter().map(|(device, port)| Self {
                    family,
                    device,
                    port,
                }))
            }
            (Detail::LostCnps { .. }, ..) => {
                let device = fabric[symptom.device].island.map(|first| fabric[first].name.clone());
                keys.push(Self { family, device: device.unwrap_or_default(), port: None });
            }
            (_, Family::Deadlock, _) => {
                keys.extend(symptom.ports().map(|port| of_device(fabric[port].device)))
            }
            (_, Family::Loss, _) => keys.extend(symptom.ports().map(of_port)),
            (_, Family::Drops | Family::Ecn | Family::Config, _) | (.., None) => {
                keys.push(of_device(symptom.device))
            }
            (_, Family::Link | Family::Chronic, Some(port)) => keys.extend(fabric.ends(port).map(of_port)),
            (.., Some(port)) => keys.push(of_port(port)),
        }
    }
}
