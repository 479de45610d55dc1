//! Where probes suffer, and how much.

use fabricscope_model::Name;
use serde::{Deserialize, Serialize};

use crate::observe::{DeviceId, Fabric, PortId};

/// Something that probed paths can share. Where several fit the probes alike, the first of these is named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Site {
    /// A NIC, its cable and its switch port.
    Nic(PortId),
    /// Both directions between two switches, the lower one first.
    Between(DeviceId, DeviceId),
    /// One direction, from the first to the second.
    Towards(DeviceId, DeviceId),
    Switch(DeviceId),
    /// Whatever joins two leaves.
    Leaves(DeviceId, DeviceId),
    /// Some addresses that nothing names, and that may all be one switch.
    Addresses,
    /// Every path from one leaf to another.
    Spines,
    Everywhere,
}

impl Site {
    pub fn between(fabric: &Fabric, one: DeviceId, other: DeviceId) -> Self {
        let [lower, upper] = in_order(fabric, [one, other]);
        Self::Between(lower, upper)
    }

    pub fn leaves(fabric: &Fabric, one: DeviceId, other: DeviceId) -> Self {
        let [first, second] = in_order(fabric, [one, other]);
        Self::Leaves(first, second)
    }

    /// The place to fix, which the two directions of a link share.
    pub fn place(self, fabric: &Fabric) -> Self {
        match self {
            Self::Towards(from, to) => Self::between(fabric, from, to),
            other => other,
        }
    }

    /// Whether it is a place, and more than the statement that probes suffer.
    pub fn is_located(self) -> bool {
        !matches!(self, Self::Spines | Self::Everywhere)
    }

    /// Lower for the one to name where several fit alike.
    pub fn rank(self) -> u8 {
        match self {
            Self::Nic(_) => 0,
            Self::Between(..) => 1,
            Self::Towards(..) => 2,
            Self::Switch(_) => 3,
            Self::Leaves(..) => 4,
            Self::Addresses => 5,
            Self::Spines => 6,
            Self::Everywhere => 7,
        }
    }

    /// The switches that it names.
    pub fn switches(self) -> Vec<DeviceId> {
        match self {
            Self::Between(one, other) | Self::Towards(one, other) | Self::Leaves(one, other) => {
                vec![one, other]
            }
            Self::Switch(switch) => vec![switch],
            Self::Nic(_) | Self::Addresses | Self::Spines | Self::Everywhere => Vec::new(),
        }
    }
}

fn in_order(fabric: &Fabric, mut switches: [DeviceId; 2]) -> [DeviceId; 2] {
    switches.sort_by_key(|&id| (fabric[id].is_unnamed, fabric[id].tier, &fabric[id].name));
    switches
}

/// What the probes that cross a site suffer.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Ordeal {
    /// The share of probes that is lost, and the paths that lose all.
    Loss { ratio: f32, dead_paths: usize },
    /// The median round trip of the slow paths, and what it was or should be.
    Delay { rtt_seconds: f32, usual_seconds: f32 },
}

/// One verdict of the probes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Located {
    pub site: Site,
    pub ordeal: Ordeal,
    /// The paths that cross the site, and those of them that suffer.
    pub paths: usize,
    pub suffering: usize,
    /// The paths of the same NICs that avoid the site, and do not suffer.
    pub cleared: usize,
    /// The share of the likelihood that the site has, beside others that the same paths cross.
    pub confidence: f32,
    /// The likeliest of those, if they come near.
    pub rivals: Vec<Site>,
    /// What [`Site::Addresses`] stands for, the surest first.
    pub addresses: Vec<DeviceId>,
    /// Whether the switches between the leaves are unknown for most of the suffering paths.
    pub is_unrouted: bool,
    /// The ends of the suffering paths, the worst first.
    pub nics: Vec<PortId>,
    /// Those of them that must be probing for the trouble to show.
    pub watched: Vec<PortId>,
    /// The links that may hold the trouble. Empty if it is in a switch.
    pub links: Vec<PortId>,
}

impl Located {
    /// Whether the other's site is this one's, or one of this one's rivals.
    pub fn may_be_at(&self, fabric: &Fabric, other: &Self) -> bool {
        let place = other.site.place(fabric);
        self.site.place(fabric) == place || self.rivals.contains(&place)
    }

    /// The names by which it is the same fault as an earlier one.
    pub fn names(&self, fabric: &Fabric) -> Vec<(Name, Option<Name>)> {
        let name = |device: DeviceId| fabric[device].name.clone();
        match self.site.place(fabric) {
            Site::Nic(nic) => vec![(name(fabric[nic].device), Some(fabric[nic].name.clone()))],
            Site::Between(one, other) | Site::Towards(one, other) | Site::Leaves(one, other) => {
                vec![(name(one), Some(name(other)))]
            }
            Site::Switch(switch) => vec![(name(switch), None)],
            Site::Addresses => self.addresses.iter().map(|&address| (name(address), None)).collect(),
            Site::Spines | Site::Everywhere => vec![(Name::default(), None)],
        }
    }
}
