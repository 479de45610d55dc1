//! The fabric as a graph, in which devices and ports are found however they are spelled.

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{Member, Name, PortRef, Role, host_key, port_key};
use hashbrown::{HashMap, HashSet};

/// A device's place in one [`Wiring`].
pub type DeviceId = usize;
/// A link's place in one [`Wiring`], and in the views that it was made from.
pub type LinkId = usize;

#[derive(Debug)]
struct Device {
    name: Name,
    role: Role,
    links: Vec<LinkId>,
}

/// Devices and the links between them. A port whose peer is unknown is a link with one end.
#[derive(Debug, Default)]
pub struct Wiring {
    devices: Vec<Device>,
    links: Vec<[Option<(DeviceId, Name)>; 2]>,
    by_name: HashMap<Name, DeviceId>,
    /// `None` where two devices share a key, as `gpu1.east` and `gpu1.west` do.
    by_key: HashMap<String, Option<DeviceId>>,
    by_port: HashMap<(DeviceId, String), LinkId>,
    /// The first switch that each probing NIC meets.
    first_hops: HashMap<LinkId, Name>,
    /// Their host keys.
    first_hop_keys: HashSet<String>,
}

impl Wiring {
    /// The graph of these links.
    pub fn new(links: &[LinkView]) -> Self {
        let mut wiring = Self::default();
        for (link, LinkView { end, peer, .. }) in links.iter().enumerate() {
            let ends = [Some(end), peer.as_ref()].map(|end| end.map(|end| wiring.plug(link, end)));
            wiring.links.push(ends);
        }
        wiring
    }

    fn plug(&mut self, link: LinkId, end: &PortView) -> (DeviceId, Name) {
        let device = *self.by_name.entry(end.device.clone()).or_insert_with(|| {
            let id = self.devices.len();
            self.devices.push(Device { name: end.device.clone(), role: end.role, links: Vec::new() });
            self.by_key.entry(host_key(&end.device)).and_modify(|one| *one = None).or_insert(Some(id));
            id
        });
        self.devices[device].links.push(link);
        self.by_port.insert((device, port_key(&end.port)), link);
        if let Some(hop) = end.probes.as_ref().and_then(|paths| paths.first()?.leaf.as_ref()) {
            self.first_hop_keys.insert(host_key(hop));
            self.first_hops.insert(link, hop.clone());
        }
        (device, end.port.clone())
    }

    /// Whether no device is known.
    pub fn is_empty(&self) -> bool {
        self.devices.is_empty()
    }

    /// How many devices there are.
    pub fn len(&self) -> usize {
        self.devices.len()
    }

    /// How many of them are hosts.
    pub fn hosts(&self) -> usize {
        self.devices.iter().filter(|device| device.role == Role::Host).count()
    }

    /// The device of this name, or else the only one that has it in another case or with another domain.
    pub fn device(&self, name: &str) -> Option<DeviceId> {
        self.by_name.get(name).copied().or_else(|| *self.by_key.get(&host_key(name))?)
    }

    /// A device's name, as the fabric spells it.
    pub fn name(&self, device: DeviceId) -> &Name {
        &self.devices[device].name
    }

    /// Whether the device forwards traffic.
    pub fn is_switch(&self, device: DeviceId) -> bool {
        self.devices[device].role == Role::Switch
    }

    /// Whether a root is in a host, or on a host's link.
    pub fn is_at_a_host(&self, root: &Member) -> bool {
        root.ends().filter_map(|(name, _)| self.device(name)).any(|device| !self.is_switch(device))
    }

    /// The switch of a host's link: by the cabling, or else by its probes.
    pub(crate) fn leaf_of(&self, link: LinkId) -> Option<&Name> {
        let cabled = self.links[link].iter().flatten().find(|end| self.is_switch(end.0));
        cabled.map(|end| self.name(end.0)).or_else(|| self.first_hops.get(&link))
    }

    /// Whether this is the switch of some host's link.
    pub(crate) fn is_leaf(&self, name: &str) -> bool {
        let has_hosts = |switch| {
            let mut neighbors = self.links_of(switch).iter().filter_map(|&link| self.beyond(link, switch));
            neighbors.any(|neighbor| !self.is_switch(neighbor))
        };
        self.first_hop_keys.contains(&host_key(name)) || self.device(name).is_some_and(has_hosts)
    }

    /// The link on this port.
    pub fn link(&self, device: &str, port: &str) -> Option<LinkId> {
        self.by_port.get(&(self.device(device)?, port_key(port))).copied()
    }

    /// A device's links.
    pub fn links_of(&self, device: DeviceId) -> &[LinkId] {
        &self.devices[device].links
    }

    /// A link's known ends.
    pub fn ends(&self, link: LinkId) -> impl Iterator<Item = (DeviceId, PortRef)> {
        let ends = self.links[link].iter().flatten();
        ends.map(|(device, port)| (*device, PortRef::new(self.name(*device).clone(), port.clone())))
    }

    /// The device at the other end of a link.
    pub fn beyond(&self, link: LinkId, from: DeviceId) -> Option<DeviceId> {
        self.links[link].iter().flatten().map(|end| end.0).find(|&device| device != from)
    }

    /// The switches that a device is cabled to, each with the link that leads there.
    pub fn switches_at(&self, device: DeviceId) -> impl Iterator<Item = (LinkId, DeviceId)> {
        let neighbors = self.links_of(device).iter();
        let neighbors = neighbors.filter_map(move |&link| Some((link, self.beyond(link, device)?)));
        neighbors.filter(|&(_, neighbor)| self.is_switch(neighbor))
    }
}
