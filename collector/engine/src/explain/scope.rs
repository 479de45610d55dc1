//! Scopes: walks in the topology that lead from a cause to where its symptoms can be.

use std::cell::OnceCell;

use hashbrown::{HashMap, HashSet};

use super::upstream;
use crate::observe::{DeviceId, Fabric, Island, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::link::IN_USE;

fabricscope_model::words! {
    /// Where a symptom must be, beside its cause.
    pub(super) enum Scope as "scope" {
        Link = "link", "At either end of the cause's link.";
        Device = "device", "On the cause's device.";
        LinksOfDevice = "its links", "At either end of any link of the cause's device.";
        Beside = "beside", "On the device at either end of the cause's link.";
        NextHop = "next hop", "On a link to the cause's switch.";
        Detour = "detour", "On another link between switches, at a switch that the cause's link joins.";
        Upstream = "upstream", "Against the traffic, along links that were paused lately or that nobody reads.";
        Path = "path", "Joined to the cause by links that carry traffic.";
        Unmapped = "unmapped", "Both are on ports whose peers are unknown.";
        Island = "island", "Joined to the cause by any links.";
    }
}

/// What causes are indexed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Port(PortId),
    Device(DeviceId),
    Region(usize),
    Island(Island),
    /// Any port whose peer is unknown may be cabled to any other.
    Unmapped,
}

/// The topology at one judgement.
pub(super) struct Map<'a> {
    pub fabric: &'a Fabric,
    /// Each switch's region. Region 0 holds the unmapped ports.
    regions: OnceCell<HashMap<DeviceId, usize>>,
}

impl<'a> Map<'a> {
    pub fn new(fabric: &'a Fabric) -> Self {
        Self { fabric, regions: OnceCell::new() }
    }

    /// Switches that links in use join are one region. Hosts forward nothing, so a NIC is in its switch's.
    pub fn region(&self, port: PortId) -> usize {
        let regions = self.regions.get_or_init(|| regions(self.fabric));
        self.fabric.ends(port).find_map(|end| regions.get(&self.fabric[end].device)).copied().unwrap_or(0)
    }

    /// A symptom's ports, or all its device's if it has none.
    pub fn ports<'s>(&'s self, symptom: &'s Symptom) -> impl Iterator<Item = PortId> + 's {
        let whole_device = symptom.ports().next().is_none().then_some(symptom.device);
        let all = whole_device.into_iter().flat_map(|device| self.fabric.ports_of(device)).map(|(id, _)| id);
        symptom.ports().chain(all)
    }

    /// For probes that suffer at a switch with no known links, the links by which they may have reached it.
    fn approaches<'s>(&'s self, symptom: &'s Symptom) -> impl Iterator<Item = PortId> + 's {
        let fabric = self.fabric;
        let nics = match &symptom.detail {
            Detail::Probes(_, located) if fabric[symptom.device].ports.is_empty() => &located.watched[..],
            _ => &[],
        };
        let leaves = nics.iter().filter_map(|&nic| fabric.leaf(nic));
        leaves
            .flat_map(|leaf| fabric.ports_of(leaf))
            .map(|(id, _)| id)
            .filter(|&id| fabric.joins_switches(id))
    }

    /// Adds the places where `symptom` is.
    pub fn locate(&self, scope: Scope, symptom: &Symptom, places: &mut Vec<Place>) {
        let (fabric, ports) = (self.fabric, self.ports(symptom));
        let unmapped = |port: PortId| fabric[port].peer.is_none();
        let region = |port: PortId| Place::Region(self.region(port));
        match scope {
            Scope::Link | Scope::LinksOfDevice => places.extend(ports.map(Place::Port)),
            Scope::Device | Scope::Beside => places.push(Place::Device(symptom.device)),
            Scope::NextHop => {
                places.extend(ports.filter_map(|port| Some(Place::Device(fabric.peer_of(port)?.device))))
            }
            Scope::Upstream => ports.chain(self.approaches(symptom)).for_each(|port| {
                let is_stalled = matches!(symptom.detail, Detail::UnseenPause { .. } | Detail::Trips);
                places.extend(
                    [Place::Port(port)]
                        .into_iter()
                        .chain((is_stalled && unmapped(port)).then_some(Place::Unmapped)),
                );
            }),
            Scope::Unmapped => {
                places.extend(ports.filter(|&port| unmapped(port)).take(1).map(|_| Place::Unmapped))
            }
            Scope::Detour => {
                let links = ports.filter(|&port| fabric.joins_switches(port));
                places.extend(
                    links.flat_map(|port| fabric.ends(port)).map(|end| Place::Device(fabric[end].device)),
                );
            }
            Scope::Path => match &symptom.detail {
                Detail::Probes(_, located) => places.extend(located.watched.iter().copied().map(region)),
                _ => places.extend(ports.map(region)),
            },
            Scope::Island => places.push(Place::Island(fabric[symptom.device].island)),
        }
    }

    /// Adds the places that `cause` reaches. A walk upstream stops at the switches that a better cause has `visited`.
    pub fn reach(
        &self,
        scope: Scope,
        cause: &Symptom,
        visited: &mut HashSet<DeviceId>,
        places: &mut Vec<Place>,
    ) {
        let fabric = self.fabric;
        let ends = self.ports(cause).flat_map(|port| fabric.ends(port));
        match scope {
            Scope::Link | Scope::LinksOfDevice => places.extend(ends.map(Place::Port)),
            Scope::Beside => places.extend(ends.map(|end| Place::Device(fabric[end].device))),
            Scope::NextHop => {
                places.extend((!fabric[cause.device].is_host).then_some(Place::Device(cause.device)))
            }
            Scope::Upstream => {
                let mut cover = |port: PortId| match fabric[port].peer {
                    Some(peer) => places.extend([Place::Port(port), Place::Port(peer)]),
                    None => places.extend([Place::Port(port), Place::Unmapped]),
                };
                cause.ports().for_each(&mut cover);
                let blocked = cause.blocked_ports(fabric).into_iter().map(|port| fabric[port].device);
                let out_of_sight = matches!(cause.detail, Detail::UnseenPause { .. }).then_some(cause.device);
                upstream::spread(fabric, blocked.chain(out_of_sight).collect(), visited, cover);
            }
            Scope::Device | Scope::Detour | Scope::Path | Scope::Unmapped | Scope::Island => {
                self.locate(scope, cause, places)
            }
        }
    }
}

fn regions(fabric: &Fabric) -> HashMap<DeviceId, usize> {
    let in_use = |port: PortId| {
        let carried =
            fabric.ends(port).any(|end| fabric.is_within(fabric[end].recent.carried_at, IN_USE, end));
        carried
            || fabric[port].flow.held
            || (fabric[port].flow.utilisation.is_none() && fabric.link_up(port) != Some(false))
    };
    let links = |switch: DeviceId| {
        fabric.ports_of(switch).filter(move |&(id, _)| in_use(id)).map(|(_, port)| port.peer)
    };
    let switches = || fabric.devices().filter(|(_, device)| !device.is_host).map(|(id, _)| id);
    let unmapped: Vec<_> = switches().filter(|&switch| links(switch).any(|peer| peer.is_none())).collect();
    let mut regions = HashMap::new();
    for (region, mut unvisited) in
        [unmapped].into_iter().chain(switches().map(|switch| vec![switch])).enumerate()
    {
        while let Some(switch) = unvisited.pop() {
            if !fabric[switch].is_host && !regions.contains_key(&switch) {
                regions.insert(switch, region);
                unvisited.extend(links(switch).flatten().map(|peer| fabric[peer].device));
            }
        }
    }
    regions
}
