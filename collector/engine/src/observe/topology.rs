//! Which port is cabled to which: from what neighbours announce, then from the cabling plan.

use fabricscope_model::{FactKey, Name, PortRef, Role, host_key, port_key, short_host_name};
use hashbrown::HashMap;

use super::claims::Claim;
use super::fabric::{DeviceId, Fabric, PortId};
use super::facts::Neighbor;

/// The names by which monitored devices and ports may be known, in lower case.
#[derive(Default)]
struct Directory {
    devices: HashMap<String, DeviceId>,
    /// By MAC address or GUID; `None` where several ports share one, as a switch's often do.
    addresses: HashMap<String, Option<PortId>>,
}

impl Fabric {
    pub(super) fn note_neighbors(&mut self) {
        for id in std::mem::take(&mut self.new_neighbors) {
            let (now, port) = (self.now, &mut self.port_slots[id.position()]);
            let fact = |key| port.facts.get(key).cloned();
            let (chassis, description) =
                (fact(FactKey::NeighborChassisId), fact(FactKey::NeighborPortDescription));
            let device = fact(FactKey::NeighborName).or(chassis.clone());
            let (Some(device), Some(name)) = (device, fact(FactKey::NeighborPort).or(description.clone()))
            else {
                continue;
            };
            let new = Neighbor { device, chassis, port: name, description, at: now, overruled: false };
            let names =
                |n: &Neighbor| (n.device.clone(), n.chassis.clone(), n.port.clone(), n.description.clone());
            if port.neighbor.as_ref().is_none_or(|old| old.overruled || names(old) != names(&new)) {
                (port.neighbor, self.must_rewire) = (Some(new), true);
            }
        }
    }

    /// Works out every link, role and setting afresh. Returns the ports that ceased to exist.
    pub(super) fn rewire(&mut self) -> Vec<PortId> {
        self.drop_gone_series();
        for port in &mut self.port_slots {
            (port.peer, port.cable, port.expected_peer, port.twin) = (None, None, None, None);
            port.far_device = port.device;
        }
        let mut directory = self.directory();

        let plan = std::mem::take(&mut self.plan);
        let mut roles: HashMap<DeviceId, Role> = HashMap::new();
        let (mut cables, mut planned) = (Vec::new(), HashMap::new());
        for cable in &plan {
            let [end, peer] =
                [(&cable.end, cable.role), (&cable.peer, cable.peer_role)].map(|(end, role)| {
                    let device = self.resolve_device(&mut directory, &end.device);
                    roles.extend(role.map(|role| (device, role)));
                    let port = self
                        .known_port(device, &end.port, false)
                        .unwrap_or_else(|| self.port_named(device, &end.port));
                    self[port].twin.unwrap_or(port)
                });
            cables.push((end, peer));
            planned.extend([(end, peer), (peer, end)]);
        }
        self.plan = plan;

        let claims = self.claims();
        // A claim that names a monitored port goes before one that has to make a port up.
        for sure in [true, false] {
            for claim @ Claim { claimant, neighbor, .. } in &claims {
                let id = self[*claimant].twin.unwrap_or(*claimant);
                let peer = self.announced_port(&directory, neighbor).or_else(|| {
                    (!sure && self[id].peer.is_none())
                        .then(|| self.guess_port(&mut directory, claim, planned.get(&id).copied()))
                });
                let Some(peer) = peer else { continue };
                self.join(id, peer);
                let overruled = self[id].peer != Some(peer);
                if let Some(neighbor) = &mut self[*claimant].neighbor {
                    neighbor.overruled = overruled;
                }
            }
        }
        for (row, (end, peer)) in (0..).zip(cables) {
            self.join(end, peer);
            for (port, expected) in [(end, peer), (peer, end)] {
                self[port].cable = Some((row, port == peer));
                if self[port].peer.is_some_and(|actual| actual != expected) {
                    self[port].expected_peer = Some(expected);
                }
            }
        }

        self.note_planned_devices();
        let removed = self.drop_unused();
        self.order = self.devices().flat_map(|(id, _)| self.ports_of(id)).map(|(id, _)| id).collect();
        for rank in 0..self.order.len() {
            self.port_slots[self.order[rank].position()].rank = rank as u32;
        }
        self.assign_roles(&roles);
        self.join_probers();
        self.assign_islands();
        self.relabel();
        self.assign_settings();
        removed
    }

    fn join(&mut self, a: PortId, b: PortId) {
        if a != b && self[a].peer.is_none() && self[b].peer.is_none() {
            (self[a].peer, self[b].peer) = (Some(b), Some(a));
            (self[a].far_device, self[b].far_device) = (self[b].device, self[a].device);
        }
    }

    /// Also pairs each HCA port that is read in-band with the same port as its host's agent reads it.
    fn directory(&mut self) -> Directory {
        let mut directory = Directory::default();
        let mut known: Vec<_> = self.devices().filter(|(_, d)| d.is_monitored()).collect();
        known.sort_by_key(|(_, device)| device.in_band);
        let mut twins = Vec::new();
        for (id, device) in known {
            let chassis = device.facts.get(FactKey::ChassisId).map(|chassis| host_key(chassis));
            for key in chassis.into_iter().chain([host_key(&device.name)]) {
                directory.devices.entry(key).or_insert(id);
            }
            for (&port, key) in
                device.ports.iter().flat_map(|port| [(port, FactKey::Guid), (port, FactKey::Mac)])
            {
                let Some(address) = self[port].facts.get(key) else { continue };
                let owner = directory.addresses.entry(address.to_lowercase()).or_insert(Some(port));
                match *owner {
                    Some(first) if first == port => {}
                    Some(first) if device.in_band && !self.device_of(first).in_band => {
                        twins.push((port, first))
                    }
                    _ => *owner = None,
                }
            }
        }
        for (port, first) in twins {
            self[port].twin = Some(first);
        }
        directory
    }

    fn monitored_device(&self, directory: &Directory, name: &str) -> Option<DeviceId> {
        let exact = self.find_device(name).filter(|&id| self[id].heard_at.is_some());
        exact.or_else(|| directory.devices.get(&host_key(name)).copied())
    }

    fn resolve_device(&mut self, directory: &mut Directory, name: &str) -> DeviceId {
        self.monitored_device(directory, name).unwrap_or_else(|| {
            let id = self.device_named(&short_host_name(name).into());
            directory.devices.insert(host_key(name), id);
            id
        })
    }

    /// The port of `device` that goes by `name`, in any spelling; with `reported`, only one that it reports.
    fn known_port(&self, device: DeviceId, name: &str, reported: bool) -> Option<PortId> {
        let exact = self.find_port(device, name);
        if exact.is_some_and(|id| self[id].reported) {
            return exact;
        }
        let key = port_key(name);
        let ports = || self[device].ports.iter().copied();
        let spelled = |id: &PortId| port_key(&self[*id].name) == key;
        let aliased = |id: &PortId| {
            let aliases = [FactKey::Alias, FactKey::UnitIfIndex, FactKey::RdmaDevice]
                .map(|alias| self[*id].facts.get(alias));
            aliases.into_iter().flatten().any(|alias| port_key(alias) == key)
        };
        let own = ports().filter(|&id| self[id].reported).find(spelled).or_else(|| ports().find(aliased));
        own.or_else(|| if reported { None } else { exact.or_else(|| ports().find(spelled)) })
    }

    /// The monitored port that an announcement names.
    fn announced_port(&self, directory: &Directory, neighbor: &Neighbor) -> Option<PortId> {
        let by_address = |address: &Name| *directory.addresses.get(&address.to_lowercase())?;
        let by_name = || {
            let names = neighbor.chassis.iter().chain([&neighbor.device]);
            let device = names.filter_map(|name| self.monitored_device(directory, name)).next();
            let device = device.or_else(|| Some(self[by_address(neighbor.chassis.as_ref()?)?].device))?;
            let mut names = std::iter::once(&neighbor.port).chain(&neighbor.description);
            let known = |name: &str| self.known_port(device, name, true);
            // Junos may announce a port's first unit.
            names.find_map(|name| known(name).or_else(|| known(name.strip_suffix(".0")?)))
        };
        let port = by_address(&neighbor.port).or_else(by_name)?;
        Some(self[port].twin.unwrap_or(port))
    }

    /// The port for an announcement that names no monitored one. The plan stands unless it is plainly
    /// contradicted, since an address or an alias may be just another name for the planned port.
    fn guess_port(
        &mut self,
        directory: &mut Directory,
        Claim { neighbor, is_anonymous, .. }: &Claim,
        planned: Option<PortId>,
    ) -> PortId {
        let name = neighbor.port_name();
        if let Some(planned) = planned {
            let PortRef { device, port } = self.name(planned);
            let family = |name: &str| port_key(name).replace(|c: char| c.is_ascii_digit(), "");
            let other_port = family(&port) == family(name) && port_key(&port) != port_key(name);
            if *is_anonymous || (host_key(&device) == host_key(&neighbor.device) && !other_port) {
                return planned;
            }
        }
        let by_chassis =
            neighbor.chassis.as_ref().and_then(|chassis| self.monitored_device(directory, chassis));
        let device = by_chassis.unwrap_or_else(|| self.resolve_device(directory, &neighbor.device));
        self.known_port(device, name, false).unwrap_or_else(|| self.port_named(device, name))
    }
}
