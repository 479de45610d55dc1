//! The devices and ports that an input names.

use std::collections::BTreeSet;

use fabricscope_model::mesh::{SILENT_HOP, parse_name};
use fabricscope_model::{Fact, FactKey, Input, Job, Name, Record, port_key};
use hashbrown::HashSet;

#[derive(Default)]
pub(in crate::export) struct Census {
    pub(super) devices: BTreeSet<Name>,
    /// The names of ports, in one spelling.
    pub(super) ports: HashSet<String>,
    /// The same as they are written.
    pub(super) port_names: BTreeSet<Name>,
    /// What neighbours say of their ports. The engine may name a port after it.
    pub(super) announced_ports: BTreeSet<Name>,
    /// The engine may name a device after one.
    pub(super) chassis_ids: BTreeSet<Name>,
    pub(super) descriptions: BTreeSet<Name>,
    /// The switches that probes met, by name or by address.
    pub(super) hops: HashSet<Name>,
    /// How many series each layout had when it was last looked at.
    layouts: hashbrown::HashMap<u64, usize>,
}

impl Census {
    pub(in crate::export) fn count(&mut self, record: &Record) {
        match &record.input {
            Input::Batch(batch) => {
                self.devices.insert(batch.device.clone());
                let seen = self.layouts.insert(batch.layout.lineage(), batch.layout.ids().len());
                let new = batch.layout.ids().skip(seen.unwrap_or_default());
                new.for_each(|id| self.count_port(batch.layout.series(id).port));
                batch.facts.iter().for_each(|fact| self.count_fact(fact));
            }
            Input::Reach(reach) => _ = self.devices.insert(reach.device.clone()),
            Input::Cabling(cables) => {
                for end in cables.iter().flat_map(|cable| [&cable.end, &cable.peer]) {
                    self.devices.insert(end.device.clone());
                    self.count_port(&end.port);
                }
            }
            Input::Tick | Input::Rules(_) | Input::Silences(_) | Input::Note(_) => {}
        }
    }

    fn count_port(&mut self, name: &Name) {
        if self.port_names.insert(name.clone()) {
            self.ports.insert(port_key(name));
        }
    }

    fn count_hop(&mut self, name: &str) {
        if name != SILENT_HOP && !self.hops.contains(name) {
            self.hops.insert(name.into());
            self.devices.insert(name.into());
        }
    }

    fn count_listed_nic(&mut self, text: &str) {
        if let Some(nic) = parse_name(text) {
            self.count_port(&nic.port);
            self.devices.insert(nic.device);
        }
    }

    fn count_fact(&mut self, Fact { port, key, value, .. }: &Fact) {
        port.iter().for_each(|port| self.count_port(port));
        let names = match key {
            _ if value.is_empty() => return,
            FactKey::Alias | FactKey::RdmaDevice => return self.ports.extend([port_key(value)]),
            FactKey::MeshName | FactKey::MeshPeer => return self.count_listed_nic(value),
            FactKey::MeshRoute => {
                return value.split_whitespace().for_each(|hop| self.count_hop(hop));
            }
            FactKey::MeshGateway => return self.count_hop(value),
            FactKey::NeighborName => &mut self.devices,
            FactKey::NeighborChassisId => &mut self.chassis_ids,
            FactKey::NeighborPort | FactKey::NeighborPortDescription => &mut self.announced_ports,
            FactKey::Description => &mut self.descriptions,
            _ => return,
        };
        names.insert(value.clone());
    }

    pub(in crate::export) fn count_jobs(&mut self, jobs: &[Job]) {
        self.devices
            .extend(jobs.iter().flat_map(|job| job.hosts.names()).map(|host| Name::from(host.as_str())));
    }
}
