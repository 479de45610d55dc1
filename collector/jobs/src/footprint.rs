//! The part of the fabric that some hosts use: their own links, and the paths between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use fabricscope_model::{HostList, Name, PortRef, host_key};
use hashbrown::HashMap;

use crate::paths::{Leaves, Paths};
use crate::wiring::{DeviceId, LinkId, Wiring};

/// A host that takes part, with one NIC or with all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seat {
    /// The host, however it is spelled.
    pub host: String,
    /// `None` for all its ports.
    pub port: Option<Name>,
}

impl Seat {
    /// Each of these hosts, with all its ports.
    pub fn all(hosts: &HostList) -> Vec<Self> {
        hosts.names().iter().map(|host| Self { host: host.clone(), port: None }).collect()
    }
}

/// A host of a footprint.
#[derive(Debug)]
pub struct Host {
    /// How it was asked for.
    pub seat: Seat,
    /// `None` if the fabric does not know it.
    pub device: Option<DeviceId>,
    /// The links that it uses.
    pub links: Vec<LinkId>,
    /// Whether there are other hosts, and no known path leads to them.
    pub cut_off: bool,
}

/// One of a host's links.
pub struct Nic {
    /// The host's place in [`Footprint::hosts`].
    pub host: usize,
    /// The host's end.
    pub port: PortRef,
    /// The other end.
    pub peer: Option<PortRef>,
}

/// Some hosts, their links, and the paths between them.
#[derive(Debug)]
pub struct Footprint {
    /// The fabric.
    pub wiring: Arc<Wiring>,
    /// The hosts, as they were asked for.
    pub hosts: Vec<Host>,
    /// The links between switches.
    pub path_links: BTreeSet<LinkId>,
    /// The switches that the hosts are cabled to, and those between them.
    pub switches: BTreeSet<DeviceId>,
    pub(crate) host_by_link: HashMap<LinkId, usize>,
    pub(crate) host_by_key: HashMap<String, usize>,
}

impl Footprint {
    /// The footprint of `seats`.
    pub fn new(wiring: Arc<Wiring>, seats: Vec<Seat>) -> Self {
        let mut hosts: Vec<_> = seats.into_iter().map(|seat| Host::new(&wiring, seat)).collect();
        let leaves: Vec<_> = hosts.iter().map(|host| host.leaves(&wiring)).collect();
        let groups: BTreeSet<_> = leaves.iter().filter(|leaves| !leaves.is_empty()).cloned().collect();
        let paths = Paths::between(&wiring, &Vec::from_iter(groups));

        let devices: BTreeSet<_> = hosts.iter().filter_map(|host| host.device).collect();
        for (host, leaves) in hosts.iter_mut().zip(&leaves) {
            let is_back_to_back = host.neighbors(&wiring).any(|neighbor| devices.contains(&neighbor));
            let has_path = !leaves.is_empty() && !paths.cut_off.contains(leaves);
            host.cut_off = devices.len() > 1 && !has_path && !is_back_to_back;
        }

        let between = paths.links.iter().flat_map(|&link| wiring.ends(link)).map(|(switch, _)| switch);
        let switches = leaves.into_iter().flatten().chain(between).collect();
        let numbered = || hosts.iter().enumerate();
        let host_by_link =
            numbered().flat_map(|(n, host)| host.links.iter().map(move |&link| (link, n))).collect();
        let host_by_key = numbered().map(|(n, host)| (host_key(&host.seat.host), n)).collect();
        Self { wiring, hosts, path_links: paths.links, switches, host_by_link, host_by_key }
    }

    /// Each of the hosts' links.
    pub fn nics(&self) -> impl Iterator<Item = Nic> {
        let links =
            self.hosts.iter().enumerate().flat_map(|(n, host)| host.links.iter().map(move |&link| (n, link)));
        links.filter_map(|(host, link)| {
            let (mut own, mut far): (Vec<_>, Vec<_>) =
                self.wiring.ends(link).partition(|end| Some(end.0) == self.hosts[host].device);
            Some(Nic { host, port: own.pop()?.1, peer: far.pop().map(|end| end.1) })
        })
    }

    /// Whether a link is one of the hosts' own, or on a path between them.
    pub fn has_link(&self, link: LinkId) -> bool {
        self.host_by_link.contains_key(&link) || self.path_links.contains(&link)
    }

    /// The hosts and switches, as the fabric spells them.
    pub fn devices(&self) -> Vec<Name> {
        let hosts = self.hosts.iter().filter_map(|host| host.device);
        hosts.chain(self.switches.iter().copied()).map(|device| self.wiring.name(device).clone()).collect()
    }
}

impl Host {
    fn new(wiring: &Wiring, seat: Seat) -> Self {
        let device = wiring.device(&seat.host);
        let links = match seat.port.as_ref().and_then(|port| wiring.link(&seat.host, port)) {
            Some(link) => vec![link],
            None => device.map(|device| wiring.links_of(device).to_vec()).unwrap_or_default(),
        };
        Self { seat, device, links, cut_off: false }
    }

    /// The devices that its links lead to.
    pub fn neighbors(&self, wiring: &Wiring) -> impl Iterator<Item = DeviceId> {
        self.links.iter().filter_map(move |&link| wiring.beyond(link, self.device?))
    }

    fn leaves(&self, wiring: &Wiring) -> Leaves {
        self.neighbors(wiring).filter(|&neighbor| wiring.is_switch(neighbor)).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::{footprint, rails, three_tiers};

    fn switches(footprint: &super::Footprint) -> String {
        let names = footprint.switches.iter().map(|&switch| &**footprint.wiring.name(switch));
        fabricscope_model::folded(names)
    }

    #[test]
    fn paths_climb_only_as_far_as_the_hosts_are_apart() {
        let used = |hosts| footprint(three_tiers(), hosts);
        assert_eq!(switches(&used("gpu[1-2]")), "leaf1");
        assert_eq!(switches(&used("gpu[1,3]")), "leaf[1-2],spine[1-2]");
        assert_eq!(switches(&used("GPU1.example.net,gpu5")), "core1,leaf[1,3],spine[1-4]");
        assert_eq!(used("gpu[1,3]").path_links.len(), 4);
    }

    #[test]
    fn hosts_that_share_their_rails_use_no_spine() {
        assert_eq!(switches(&footprint(rails(), "gpu[1-2]")), "leaf[1-2]");
        assert_eq!(switches(&footprint(rails(), "gpu[1,3]")), "leaf[1-4],spine1");
    }

    #[test]
    fn a_host_with_no_known_path_to_the_others_is_cut_off() {
        let cut_off = |hosts| -> Vec<_> {
            footprint(three_tiers(), hosts).hosts.iter().map(|host| host.cut_off).collect()
        };
        assert_eq!(cut_off("gpu1,gpu5,island1"), [false, false, true]);
        assert_eq!(cut_off("island1"), [false]);
    }
}
