//! Gives each device and port the settings of the overrides that choose it.

use fabricscope_model::FactKey;

use super::fabric::{DeviceId, Fabric, PortId};
use crate::rules::{Link, Selector};

/// What one `[[override]]` of the rules applies to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OverrideUse {
    /// The line on which it starts.
    pub line: usize,
    /// The devices that it applies to, as a whole or on some port.
    pub devices: usize,
    /// The ports that it applies to.
    pub ports: usize,
    /// Whether it chooses by descriptions, which only the devices can tell.
    pub needs_descriptions: bool,
    /// Why its devices or ports could not be read as a list.
    pub flaw: Option<String>,
}

impl Fabric {
    /// Rebuilds what is not saved.
    pub fn load_settings(&mut self) {
        self.settings = self.override_sets.iter().map(|set| self.rules.with(set)).collect();
    }

    pub(super) fn assign_settings(&mut self) {
        let mut sets = vec![Vec::new()];
        let mut position_of = |set: Vec<usize>| {
            sets.iter().position(|known| *known == set).unwrap_or_else(|| {
                sets.push(set);
                sets.len() - 1
            })
        };
        for id in self.by_name.values().copied().collect::<Vec<_>>() {
            let selectors = self.rules.selectors().map(|(_, selector)| selector).enumerate();
            let allowed: Vec<_> = selectors.filter(|(_, one)| one.allows_device(&self[id].name)).collect();
            let mut set_of = |chooses: &dyn Fn(&Selector) -> bool| {
                position_of(allowed.iter().filter(|(_, one)| chooses(one)).map(|&(at, _)| at).collect())
            };
            let whole = set_of(&|selector| selector.chooses_whole_device(&self[id].labels));
            let of_port =
                |&port: &PortId| (port, set_of(&|selector| selector.chooses_port(&self.link(port))));
            let ports: Vec<_> = self[id].ports.iter().map(of_port).collect();
            self[id].settings = whole;
            ports.into_iter().for_each(|(port, set)| self[port].settings = set);
        }
        self.override_sets = sets;
        self.load_settings();
    }

    fn link(&self, id: PortId) -> Link<'_> {
        let far = self.far_device(id);
        let ends = [Some(&self[id]), self.peer_of(id)];
        Link {
            port: &self[id].name,
            labels: &self.device_of(id).labels,
            peer_labels: far.map(|device| &device.labels),
            leads_to_a_host: far.is_some_and(|device| device.is_host),
            descriptions: ends.map(|end| end?.facts.get(FactKey::Description).map(|text| &**text)),
        }
    }

    /// As of the last judgement.
    pub fn override_uses(&self) -> Vec<OverrideUse> {
        let used = |(position, (line, selector)): (usize, (usize, &Selector))| {
            let is_in = |set: usize| self.override_sets.get(set).is_some_and(|set| set.contains(&position));
            let ports_of = |id: DeviceId| self.ports_of(id).filter(|(_, port)| is_in(port.settings)).count();
            let chosen = self.devices().filter(|&(id, device)| is_in(device.settings) || ports_of(id) > 0);
            let (devices, ports) =
                chosen.fold((0, 0), |(devices, ports), (id, _)| (devices + 1, ports + ports_of(id)));
            let of_devices = selector.device.as_ref().and_then(|pattern| pattern.flaw());
            let flaw =
                of_devices.or(selector.port.as_ref().and_then(|pattern| pattern.flaw())).map(Into::into);
            OverrideUse { line, devices, ports, needs_descriptions: !selector.descriptions.is_empty(), flaw }
        };
        self.rules.selectors().enumerate().map(used).collect()
    }
}
