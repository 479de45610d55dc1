//! Which devices and links are monitored, and so which faults can be placed.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::{Cable, Kind, Member, Name, PortRef, Role, Signal};
use fabricscope_sim::{Place, Truth};

use crate::case::Labels;
use crate::chance::chance;
use crate::conditions::Conditions;
use crate::pods::is_in_second_pod;

pub struct Sight {
    roles: BTreeMap<Name, Role>,
    unmonitored: Option<Role>,
    /// Devices that are unmonitored while their like are read.
    dark: BTreeSet<Name>,
    unmapped: BTreeSet<PortRef>,
    /// The ports that are one of several cables between the same two devices.
    parallel: BTreeSet<PortRef>,
    counts_marks: bool,
}

impl Sight {
    pub fn new(conditions: &Conditions, seed: u64, labels: &Labels) -> Self {
        let ends =
            labels.cables.iter().flat_map(|cable| [(&cable.end, cable.role), (&cable.peer, cable.peer_role)]);
        let missing = |cable: &&Cable| chance(seed, &cable.end.to_string(), 0) < conditions.unmapped_share;
        let unmapped =
            labels.cables.iter().filter(missing).flat_map(|cable| [cable.end.clone(), cable.peer.clone()]);
        let roots = labels.truths.iter().map(|truth| truth.root.device.clone());
        let mut bundles: BTreeMap<_, Vec<PortRef>> = BTreeMap::new();
        for (end, peer) in labels.directions() {
            bundles.entry((&end.device, &peer.device)).or_default().push(end.clone());
        }
        Self {
            parallel: bundles.into_values().filter(|ends| ends.len() > 1).flatten().collect(),
            roles: ends.filter_map(|(end, role)| Some((end.device.clone(), role?))).collect(),
            unmonitored: conditions.unmonitored,
            dark: roots.filter(|device| conditions.dark_root && !is_in_second_pod(device)).collect(),
            unmapped: unmapped.collect(),
            counts_marks: !conditions.missing.contains(&Signal::EcnMarkedPackets),
        }
    }

    pub fn is_host(&self, device: &str) -> bool {
        self.roles.get(device) == Some(&Role::Host)
    }

    pub fn is_hidden(&self, device: &str) -> bool {
        self.dark.contains(device)
            || self.unmonitored.is_some_and(|role| self.roles.get(device) == Some(&role))
    }

    pub fn is_unmapped(&self, port: &PortRef) -> bool {
        self.unmapped.contains(port)
    }

    /// Whether the names of two switches leave open that this port is the one between them.
    pub fn is_ambiguous(&self, place: &Place) -> bool {
        let port = place.port.clone().map(|port| PortRef::new(place.device.clone(), port));
        port.is_some_and(|port| self.parallel.contains(&port) || self.is_unmapped(&port))
    }

    /// Whether the fault is in a dark switch, and `root` is that switch or one of its links.
    pub fn is_at_dark_switch(&self, truth: &Truth, root: &Member) -> bool {
        let switch = &truth.root.device;
        let touches = root.device == *switch || root.peer.as_ref().is_some_and(|peer| peer.device == *switch);
        touches && self.is_dark_switch(switch)
    }

    fn is_dark_switch(&self, device: &str) -> bool {
        self.dark.contains(device) && !self.is_host(device)
    }

    /// The fault as the monitored devices can show it, and whether they can at all.
    pub fn as_seen(&self, truth: &Truth, labels: &Labels) -> (Truth, bool) {
        let mut truth = truth.clone();
        let Place { device, port } = &truth.root;
        let at_root =
            |end: &PortRef| end.device == *device && port.as_ref().is_none_or(|port| end.port == *port);
        let links: Vec<_> = labels.directions().filter(|(end, _)| at_root(end)).collect();
        let own = !self.is_hidden(device);
        let by_peer = links.iter().any(|(end, peer)| !self.is_hidden(&peer.device) && !self.is_unmapped(end));
        let mapped = links.iter().all(|(end, _)| !self.is_unmapped(end));
        let hosts_seen = self.roles.keys().any(|device| self.is_host(device) && !self.is_hidden(device));
        let in_sight = match truth.kind {
            Kind::PauseStorm | Kind::CreditStall if self.is_host(device) => {
                by_peer || (own && truth.kind == Kind::PauseStorm)
            }
            Kind::PauseStorm | Kind::CreditStall | Kind::PfcDeadlock if self.is_dark_switch(device) => {
                by_peer
            }
            Kind::CreditStall => own && by_peer,
            Kind::PcieDegraded if !own => {
                truth.other_kinds.extend([Kind::PauseStorm, Kind::CreditStall]);
                false
            }
            Kind::LinkFlap if truth.cause == Some("optic") && truth.other_roots.is_empty() => own,
            Kind::LinkFlap | Kind::LinkDown | Kind::DeviceDown | Kind::LinkDegraded | Kind::Congestion => {
                own || by_peer
            }
            Kind::Miscabled => mapped && (own || by_peer),
            // Only the ports below a switch count the frames that it damages.
            Kind::LinkErrors if port.is_none() => {
                if labels.is_leaf(device) {
                    hosts_seen
                } else {
                    by_peer
                }
            }
            Kind::UnexplainedLoss | Kind::SilentLoss | Kind::HighLatency => hosts_seen,
            Kind::EcnNotMarking => own && self.counts_marks,
            _ => own,
        };
        (truth, in_sight)
    }
}
