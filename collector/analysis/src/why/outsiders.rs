//! The NICs that probe, beyond the hosts in question. A fault of theirs spoils the hosts' probes, but not their work.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_jobs::{DeviceId, Effect, Footprint, Way, is_unlocated};
use fabricscope_model::mesh::parse_name;
use fabricscope_model::{FactKey, Incident, Member, Name, PortRef, Time, port_key};
use fabricscope_pipeline::DeviceSnapshot;

use super::spells::Spell;

/// The most other hosts whose probes a collector reads for comparison.
const MOST_COMPARED: usize = 32;
/// Probes may show a fault this long before its incident starts, or after it ends.
const SLACK: Duration = Duration::from_secs(15);

/// An incident off the footprint, as it bears on one NIC or on a whole host.
struct Excuse {
    port_key: Option<String>,
    effect: Effect,
    from: Time,
    to: Time,
}

pub(super) struct Outsiders<'a> {
    footprint: &'a Footprint,
    own: HashSet<DeviceId>,
    /// Each NIC by its name in the mesh's list, which need not be the fabric's.
    listed: HashMap<Name, PortRef>,
    excuses: HashMap<DeviceId, Vec<Excuse>>,
}

impl<'a> Outsiders<'a> {
    pub fn new(footprint: &'a Footprint, devices: &[DeviceSnapshot]) -> Self {
        let names_of = |device: &DeviceSnapshot| -> Vec<_> {
            let names = device.facts().filter(|fact| fact.key == FactKey::MeshName);
            names
                .filter_map(|fact| Some((fact.value, PortRef::new(device.name.clone(), fact.port?))))
                .collect()
        };
        let own = footprint.hosts.iter().filter_map(|host| host.device).collect();
        Self { footprint, own, listed: devices.iter().flat_map(names_of).collect(), excuses: HashMap::new() }
    }

    /// Whether a device is none of the hosts.
    pub fn includes(&self, device: &str) -> bool {
        self.footprint.wiring.device(device).is_none_or(|device| !self.own.contains(&device))
    }

    /// Some other hosts that probe, from all over the fabric.
    pub fn sample(&self) -> Vec<Name> {
        let hosts: BTreeSet<_> =
            self.listed.values().map(|nic| &nic.device).filter(|host| self.includes(host)).collect();
        let stride = hosts.len().div_ceil(MOST_COMPARED).max(1);
        hosts.into_iter().step_by(stride).cloned().collect()
    }

    /// Notes the NICs that are named by the incidents which lie off the footprint in a window.
    pub fn excuse(&mut self, incidents: &[Arc<Incident>], (from, to): (Time, Time)) {
        for incident in incidents.iter().filter(|one| one.merged_into.is_none() && !is_unlocated(one)) {
            let touch = self.footprint.touch(incident, from - SLACK, to + SLACK);
            let effect =
                Effect::of(incident).filter(|_| touch.is_some_and(|touch| touch.way == Way::Elsewhere));
            let Some(effect) = effect else { continue };
            let (from, to) =
                (incident.started_at - SLACK, incident.ended_at.map_or(Time::LAST, |end| end + SLACK));
            let roots = incident.roots();
            // The victims of a bad NIC are only those who probe it.
            let is_at_a_nic = roots.iter().all(|root| self.footprint.wiring.is_at_a_host(root));
            let victims = incident.affected.iter().filter(|_| !(is_at_a_nic && effect <= Effect::Loss));
            let victims = victims.map(|victim| (&victim.device, Some(&victim.port)));
            for (device, port) in roots.iter().flat_map(Member::ends).chain(victims) {
                let Some(device) = self.footprint.wiring.device(device) else { continue };
                let port_key = port.map(|port| port_key(port));
                self.excuses.entry(device).or_default().push(Excuse { port_key, effect, from, to });
            }
        }
    }

    /// Whether a spell of this kind of pain was on a path to an outsider, and an incident there explains it.
    pub fn explain(&self, spell: &Spell, pain: Effect) -> bool {
        let peer =
            spell.peer.as_ref().and_then(|name| self.listed.get(name).cloned().or_else(|| parse_name(name)));
        let Some(peer) = peer.filter(|peer| self.includes(&peer.device)) else { return false };
        let excuses = self.footprint.wiring.device(&peer.device).and_then(|device| self.excuses.get(&device));
        excuses.into_iter().flatten().any(|excuse| {
            let is_its_port = excuse.port_key.as_ref().is_none_or(|key| *key == port_key(&peer.port));
            let is_meanwhile = excuse.from <= spell.from && spell.to <= excuse.to;
            is_its_port && is_meanwhile && excuse.effect >= pain
        })
    }
}
