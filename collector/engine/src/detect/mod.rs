//! The detectors. Each turns the fabric's rates, and its own memory of them, into findings.

mod cause;
mod config;
mod dcqcn;
mod deadlock;
mod device;
mod errors;
mod finding;
mod flap;
mod fold;
mod loss;
mod optic;
mod pressure;
mod queue;
mod speed;
mod spell;
mod storm;
mod tree;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use fabricscope_model::{Kind, Name, Severity, Time};
use serde::{Deserialize, Serialize};

use crate::fabric::{Fabric, PortId};
pub(crate) use finding::{Finding, Key, counted};

/// What the detectors remember of one port.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Memory {
    pressure: pressure::Pressure,
    pausing: storm::Pausing,
    queue: queue::Queue,
    speed: speed::Speed,
    history: flap::History,
    light: Option<Box<optic::Light>>,
    errors: errors::Errors,
    loss: loss::Loss,
    dcqcn: dcqcn::Loop,
    conduct: config::Conduct,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Memories(Vec<Memory>);

impl Index<PortId> for Memories {
    type Output = Memory;

    fn index(&self, port: PortId) -> &Memory {
        &self.0[port.position()]
    }
}

impl IndexMut<PortId> for Memories {
    fn index_mut(&mut self, port: PortId) -> &mut Memory {
        &mut self.0[port.position()]
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Detectors {
    memories: Memories,
    oddities: Vec<config::Oddity>,
    outages: BTreeMap<Name, device::Outage>,
    lost_cnps: spell::Spell,
    /// When any port last showed a reason for NICs to miss packets.
    loss_admitted_at: Option<Time>,
}

impl Detectors {
    /// Everything that is wrong now, one finding a cause. `removed` are the ports that have ceased to exist.
    pub fn judge(&mut self, fabric: &Fabric, removed: &[PortId]) -> Vec<Finding> {
        let memories = &mut self.memories;
        memories.0.resize_with(fabric.port_positions(), Memory::default);
        removed.iter().for_each(|&port| memories[port] = Memory::default());
        if fabric.rewired {
            self.oddities = config::compare(fabric, &self.oddities);
        }
        pressure::update(fabric, memories);
        flap::update(fabric, memories);

        let mut findings = Vec::new();
        device::outages(fabric, memories, &mut self.outages, &mut findings);
        device::telemetry(fabric, &mut findings);
        queue::detect(fabric, memories, &mut findings);
        let first_storm = findings.len();
        storm::detect(fabric, memories, &mut findings);
        deadlock::detect(fabric, memories, &mut findings);
        findings.extend(storm::beyond_sight(fabric, memories, &findings));
        for &port in findings[first_storm..].iter().flat_map(|storm| &storm.reach) {
            memories[port].loss.stormed_at = Some(fabric.now);
        }
        loss::lossless_drops(fabric, memories, &mut findings);
        if loss::is_admitted(fabric, memories) {
            self.loss_admitted_at = Some(fabric.now);
        }
        findings.extend(loss::unexplained(fabric, memories, self.loss_admitted_at));
        optic::detect(fabric, memories, &mut findings);
        flap::detect(fabric, memories, &mut findings);
        errors::detect(fabric, memories, &mut findings);
        speed::detect(fabric, memories, &mut findings);
        dcqcn::detect(fabric, memories, &mut self.lost_cnps, &mut findings);
        config::detect(fabric, memories, &self.oddities, &mut findings);
        config::miscabled(fabric, &mut findings);

        findings.retain(|finding| !is_disabled(fabric, finding));
        let mut findings = fold::fold(fabric, memories, findings);
        findings.sort_by_key(|finding| std::cmp::Reverse::<Severity>(finding.severity));
        findings
    }
}

/// A rule that disables a kind at either end of a link covers the link.
fn is_disabled(fabric: &Fabric, finding: &Finding) -> bool {
    let lists = |disabled: &[Kind]| disabled.contains(&finding.kind);
    match finding.port {
        Some(port) => fabric.ends(port).any(|end| lists(&fabric.settings(end).disabled)),
        None => lists(&fabric.device_settings(finding.device).disabled),
    }
}
