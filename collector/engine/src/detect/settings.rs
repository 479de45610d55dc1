//! Stated settings that differ across a link or among like ports, and cables that differ from the plan.

use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Kind, Name, Time};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, Island, PortId};
use crate::symptom::{Detail, Oddity, Symptom};
use crate::tuning::settings::{FEWEST_LIKE_PORTS, MTU_SLACK_FACTOR, ROLLOUT, USUAL_SHARE};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    /// Found when facts or links last changed, each with the time at which it was first found.
    odd: Vec<(PortId, Cause, Oddity, Time)>,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
        if fabric.rewired {
            let first_found: BTreeMap<_, _> =
                self.odd.drain(..).map(|(id, cause, _, at)| ((id, cause), at)).collect();
            for cause in [Cause::PfcPriorities, Cause::Mtu, Cause::Ecn, Cause::Firmware] {
                let since = |id| first_found.get(&(id, cause)).copied().unwrap_or(fabric.now);
                self.odd.extend(compare(fabric, cause).map(|(id, oddity)| (id, cause, oddity, since(id))));
            }
        }
        for &(id, cause, oddity, since) in self.odd.iter().filter(|odd| fabric.link_up(odd.0) != Some(false))
        {
            let symptom = Symptom::at_port(fabric, Kind::ConfigMismatch, cause, id, Detail::Setting(oddity));
            symptoms.push(
                Symptom { since, ..symptom }.graded(!fabric.is_within(Some(since), ROLLOUT, id), false),
            );
        }
    }
}

/// The device's ports whose neighbour is not the plan's.
pub(super) fn miscabled(fabric: &Fabric, device: DeviceId) -> impl Iterator<Item = Symptom> {
    fabric.ports_of(device).filter_map(|(id, port)| {
        let detail = Detail::Miscabled { expected: port.expected_peer?, peer: port.peer? };
        let symptom = Symptom::at_port(fabric, Kind::Miscabled, Cause::WrongNeighbor, id, detail);
        (fabric.link_up(id) != Some(false)).then(|| symptom.graded(true, false))
    })
}

/// The setting of `port` that `cause` is about, in a form that can be compared and shown.
pub(crate) fn setting(fabric: &Fabric, port: PortId, cause: Cause) -> Option<Name> {
    let facts = &fabric[port].facts;
    match cause {
        Cause::PfcPriorities => facts.get(FactKey::PfcPriorities).cloned(),
        Cause::Mtu => facts.get(FactKey::Mtu).cloned(),
        Cause::Firmware => facts.get(FactKey::Firmware).cloned(),
        _ => {
            let queue = |queue: u8| {
                let [enabled, min, max] = [FactKey::EcnEnabled, FactKey::EcnMinBytes, FactKey::EcnMaxBytes]
                    .map(|key| facts.at(key, Some(queue)));
                let state = match (enabled.map(|enabled| &**enabled), min, max) {
                    (Some("false"), ..) => "off".into(),
                    (_, Some(min), Some(max)) => format!("from {min} to {max} bytes"),
                    (Some(_), ..) => "on".into(),
                    _ => return None,
                };
                Some(format!("{state} for queue {queue}"))
            };
            let queues: Vec<_> = (0..8).filter_map(queue).collect();
            (!queues.is_empty()).then(|| queues.join(", ").into())
        }
    }
}

/// What makes ports alike.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    island: Island,
    tiers: [u8; 2],
    speed_bps: u64,
    make: String,
    is_rdma: bool,
}

fn class(fabric: &Fabric, port: PortId, cause: Cause, value: &str) -> Option<Class> {
    let (device, facts) = (fabric.device_of(port), &fabric[port].facts);
    let text = |fact: Option<&Name>| fact.map(ToString::to_string).unwrap_or_default();
    if cause == Cause::Firmware {
        // The first part of a NIC's version names its generation.
        let make = text(facts.get(FactKey::Driver)) + value.split('.').next().unwrap_or_default();
        return Some(Class { island: device.island, make, ..Class::default() });
    }
    let is_rdma = facts.get(FactKey::RdmaDevice).is_some();
    let far_tier = fabric.far_device(port).map(|far| far.tier).or(is_rdma.then_some(1))?;
    let speed_bps = fabric[port].flow.speed_bps.filter(|_| cause == Cause::Ecn).unwrap_or(0.0) as u64;
    let make = text(device.facts.get(FactKey::Platform));
    Some(Class { island: device.island, tiers: [device.tier, far_tier], speed_bps, make, is_rdma })
}

/// The ports whose setting is out of line, in order of name.
fn compare(fabric: &Fabric, cause: Cause) -> impl Iterator<Item = (PortId, Oddity)> {
    let mut classes: BTreeMap<Class, BTreeMap<Name, Vec<PortId>>> = BTreeMap::new();
    let mut popularity: BTreeMap<(Island, Name), usize> = BTreeMap::new();
    for (id, _) in fabric.ports() {
        let Some(value) = setting(fabric, id, cause) else { continue };
        let Some(class) = class(fabric, id, cause, &value) else { continue };
        *popularity.entry((class.island, value.clone())).or_default() += 1;
        classes.entry(class).or_default().entry(value).or_default().push(id);
    }
    let mut odd = BTreeMap::new();
    for values in classes.values() {
        let needed =
            (USUAL_SHARE * values.values().map(Vec::len).sum::<usize>() as f32).max(FEWEST_LIKE_PORTS);
        let Some((usual, most)) = values.iter().find(|(_, ports)| ports.len() as f32 >= needed) else {
            continue;
        };
        let oddity = Oddity::FromLikePorts { like: most[0], count: most.len() };
        let others = values.iter().filter(|(value, _)| *value != usual).flat_map(|(_, ports)| ports);
        odd.extend(others.map(|&id| (fabric[id].rank, (id, oddity))));
    }
    for (id, port) in fabric.ports().filter(|_| matches!(cause, Cause::PfcPriorities | Cause::Mtu)) {
        let Some(peer) = port.peer else { continue };
        let (Some(own), Some(far)) = (setting(fabric, id, cause), setting(fabric, peer, cause)) else {
            continue;
        };
        let blamed = odd.contains_key(&port.rank) || odd.contains_key(&fabric[peer].rank);
        let credit = |value: &Name, end: PortId| {
            let device = fabric.device_of(end);
            (popularity.get(&(device.island, value.clone())).copied(), !device.is_host)
        };
        if !blamed && clash(fabric, id, cause, &own, &far) && credit(&own, id) <= credit(&far, peer) {
            odd.insert(port.rank, (id, Oddity::FromPeer));
        }
    }
    odd.into_values()
}

/// Whether the two ends of a link cannot work together. Platforms count headers into the MTU differently, a
/// switch may allow more than its host sends, and a switch may protect more priorities than its host uses.
fn clash(fabric: &Fabric, port: PortId, cause: Cause, own: &str, far: &str) -> bool {
    let hosts = (fabric.device_of(port).is_host, fabric.far_device(port).is_some_and(|far| far.is_host));
    let exceeds = |a: &str, b: &str| match cause {
        Cause::Mtu => {
            a.parse::<f32>().ok().zip(b.parse::<f32>().ok()).is_some_and(|(a, b)| a > MTU_SLACK_FACTOR * b)
        }
        _ => {
            a != b
                && (a == "none" || !a.split(',').all(|priority| b.split(',').any(|other| other == priority)))
        }
    };
    match hosts {
        (true, false) => exceeds(own, far),
        (false, true) => exceeds(far, own),
        _ => exceeds(own, far) || exceeds(far, own),
    }
}
