//! Turns the names in the mesh's facts into ports and switches.

use std::cell::OnceCell;
use std::net::IpAddr;

use fabricscope_model::mesh::{PATHS, SILENT_HOP, parse_name};
use fabricscope_model::{Fact, FactKey, Name, host_key};
use hashbrown::HashMap;

use super::fabric::{DeviceId, Fabric, PortId};
use super::probing::Path;
use crate::tuning::probes::MOST_HOPS;

/// The devices that are monitored or cabled, by any spelling. It is made when a name needs it.
type Spellings = OnceCell<HashMap<String, DeviceId>>;

impl Fabric {
    /// Routes change often, so they do not cause a rewiring.
    pub(super) fn take_mesh_fact(&mut self, nic: PortId, fact: &Fact) {
        let probing = self[nic].probing.get_or_insert_default();
        if probing.facts.set(fact.key, fact.index, &fact.value).is_none() {
            return;
        }
        match fact.key {
            FactKey::MeshGateway | FactKey::MeshRoute => self.new_routes.push(nic),
            _ => self.must_rewire = true,
        }
    }

    /// Finds every path's peer and route afresh, once the links are known.
    pub(super) fn join_probers(&mut self) {
        let probers = self.ports().filter(|(_, port)| port.probing.is_some());
        self.probers = probers.map(|(id, _)| id).collect();
        let listed: HashMap<Name, PortId> = self
            .probers()
            .filter_map(|(id, probing)| Some((probing.facts.get(FactKey::MeshName)?.clone(), id)))
            .collect();
        for nic in self.probers.clone() {
            let Some(mut probing) = self[nic].probing.take() else { continue };
            probing.paths.resize_with(PATHS, Path::default);
            for (number, path) in (0..).zip(&mut probing.paths) {
                let find = |name: &Name| listed.get(name).copied().or_else(|| self.find(&parse_name(name)?));
                path.peer = probing.facts.at(FactKey::MeshPeer, Some(number)).and_then(find);
            }
            self[nic].probing = Some(probing);
        }
        self.device_slots.iter_mut().for_each(|device| device.on_a_route = false);
        self.new_routes.clone_from(&self.probers);
        self.follow_routes();
    }

    pub(super) fn follow_routes(&mut self) {
        let (mut nics, spellings) = (std::mem::take(&mut self.new_routes), Spellings::new());
        nics.dedup();
        for nic in nics {
            let Some(mut probing) = self[nic].probing.take() else { continue };
            let gateway = probing.facts.get(FactKey::MeshGateway);
            probing.leaf = self.cabled_switch(nic).or_else(|| self.hop(gateway?, &spellings));
            for (number, path) in (0..).zip(&mut probing.paths) {
                let route = probing.facts.at(FactKey::MeshRoute, Some(number)).map_or("", |route| route);
                let hops = route.split_whitespace().take(MOST_HOPS);
                path.hops = hops.map(|hop| self.hop(hop, &spellings)).collect();
            }
            self[nic].probing = Some(probing);
        }
    }

    /// A switch that nothing else names becomes a device with no ports, so that it can be a root.
    fn hop(&mut self, name: &str, spellings: &Spellings) -> Option<DeviceId> {
        if name == SILENT_HOP {
            return None;
        }
        let is_known = |id: &DeviceId| self[*id].is_monitored() || !self[*id].ports.is_empty();
        let is_address = name.parse::<IpAddr>().is_ok();
        let respelled = || {
            let known = || self.devices().filter(|(id, _)| is_known(id));
            let all = spellings.get_or_init(|| known().map(|(id, one)| (host_key(&one.name), id)).collect());
            all.get(&host_key(name)).copied()
        };
        let exact = self.find_device(name);
        let found = if is_address { exact } else { exact.filter(is_known).or_else(respelled).or(exact) };
        let id = found.unwrap_or_else(|| self.device_named(&name.into()));
        let device = &mut self[id];
        (device.on_a_route, device.is_unnamed) = (true, is_address && device.ports.is_empty());
        device.tier = device.tier.max(u8::from(device.ports.is_empty()));
        Some(id)
    }
}
