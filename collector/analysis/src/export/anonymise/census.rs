//! The devices and ports that an input names.

use std::collections::BTreeSet;

use fabricscope_model::{FactKey, Input, Job, Name, Record, port_key};
use hashbrown::HashSet;

#[derive(Default)]
pub(in crate::export) struct Census {
    pub(super) devices: BTreeSet<Name>,
    /// The names of ports, in one spelling.
    pub(super) ports: HashSet<String>,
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
                self.ports.extend(new.map(|id| port_key(batch.layout.series(id).port)));
                for fact in &batch.facts {
                    self.ports.extend(fact.port.as_deref().map(port_key));
                    match fact.key {
                        FactKey::NeighborName => _ = self.devices.insert(fact.value.clone()),
                        FactKey::Alias | FactKey::RdmaDevice => _ = self.ports.insert(port_key(&fact.value)),
                        _ => {}
                    }
                }
            }
            Input::Reach(reach) => _ = self.devices.insert(reach.device.clone()),
            Input::Cabling(cables) => {
                for end in cables.iter().flat_map(|cable| [&cable.end, &cable.peer]) {
                    self.devices.insert(end.device.clone());
                    self.ports.insert(port_key(&end.port));
                }
            }
            Input::Tick | Input::Rules(_) | Input::Silences(_) | Input::Note(_) => {}
        }
    }

    pub(in crate::export) fn count_jobs(&mut self, jobs: &[Job]) {
        self.devices
            .extend(jobs.iter().flat_map(|job| job.hosts.names()).map(|host| Name::from(host.as_str())));
    }
}
