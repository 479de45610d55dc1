//! Which like faults are presented together. Grouping changes no fault.

use fabricscope_model::{FactKey, Kind, Name, Severity};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::explain::Finding;
use crate::observe::{Fabric, PortId};
use crate::symptom::Detail;
use crate::tuning::incidents::FEWEST_PASSING_QUEUES;
use crate::wording::counted;

/// What faults of one kind may have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Bond {
    /// NICs of one host.
    Host(Name),
    /// Lanes of one breakout module.
    Module(Name, Name),
    /// Ports with unknown peers that fell at one moment. Two may be the ends of one link.
    UnmappedFall,
    /// Links of one switch that fell at one moment.
    Fall(Name),
    /// Links of one island whose error rates were high from the start, or on which only FEC counts any loss.
    NoisyLinks(Option<Name>),
    /// Many devices of one island, or for silence of the whole fabric, with one complaint.
    Widespread(Option<Name>, Option<Cause>),
}

impl Bond {
    /// The closest first.
    pub fn of(fabric: &Fabric, finding: &Finding) -> Vec<Self> {
        use Kind::*;
        let (device, kind, cause) = (&fabric[finding.device], finding.kind(), finding.cause);
        let island = || device.island.map(|first| fabric[first].name.clone());
        let ends = || finding.port.into_iter().flat_map(|port| fabric.ends(port));
        let mut bonds = Vec::new();
        if cause == Cause::Chronic {
            return bonds;
        }
        if device.is_host
            && cause != Cause::Unknown
            && matches!(kind, PauseStorm | CreditStall | CnpNotWorking | PcieDegraded)
        {
            bonds.push(Self::Host(device.name.clone()));
        }
        if matches!(kind, LinkFlap | LinkDown | LinkErrors | OpticDegraded) {
            let module = |end: PortId| {
                Some(Self::Module(
                    fabric.device_of(end).name.clone(),
                    fabric[end].facts.get(FactKey::Module)?.clone(),
                ))
            };
            bonds.extend(ends().filter_map(module));
        }
        match (kind, cause, &finding.sign.detail) {
            (LinkFlap | LinkDown, ..) if ends().count() == 1 => bonds.push(Self::UnmappedFall),
            (LinkFlap | LinkDown, ..) => {
                let switches = ends().map(|end| fabric.device_of(end)).filter(|device| !device.is_host);
                bonds.extend(switches.map(|switch| Self::Fall(switch.name.clone())));
            }
            (.., Detail::BitErrors { has_risen: false, .. } | Detail::Errors([0.0, 0.0, _, 0.0])) => {
                bonds.push(Self::NoisyLinks(island()))
            }
            (TelemetryLost, Cause::Saturated | Cause::FalsePauseTime, _) => {
                bonds.push(Self::Widespread(None, Some(cause)))
            }
            (TelemetryLost, ..) => bonds.push(Self::Widespread(None, None)),
            (_, Cause::SlowReceiver, _) | (Congestion, ..) => bonds.push(Self::Widespread(island(), None)),
            (DeviceDown, ..) if device.tier != 1 => bonds.push(Self::Widespread(island(), None)),
            (CnpNotWorking | ConfigMismatch | EcnNotMarking, ..) => {
                bonds.push(Self::Widespread(island(), Some(cause)))
            }
            _ => {}
        }
        bonds
    }

    /// How many faults of this kind and severity make a group.
    pub fn fewest(&self, fabric: &Fabric, kind: Kind, severity: Severity) -> usize {
        let size = fabric.base_settings().crowd.size as usize;
        match self {
            _ if (kind, severity) == (Kind::Congestion, Severity::Info) => size.max(FEWEST_PASSING_QUEUES),
            Self::Fall(_) | Self::Widespread(..) => size,
            _ => 2,
        }
    }

    /// Whether only faults that began together are bound.
    pub fn needs_one_onset(&self) -> bool {
        matches!(self, Self::UnmappedFall | Self::Fall(_))
    }

    /// What a title says of the `others` in its group.
    pub fn aside(&self, others: usize, of_ports: bool) -> String {
        let others = match self {
            Self::Host(_) => format!("{} of that host", counted(others, "other NIC")),
            Self::Module(..) => format!("{} of its module", counted(others, "other link")),
            Self::UnmappedFall if others == 1 => "1 other port, which may be its other end".into(),
            Self::Fall(_) | Self::NoisyLinks(_) => counted(others, "other link"),
            _ => counted(others, if of_ports { "other port" } else { "other device" }),
        };
        format!(" (as with {others})")
    }
}
