//! The detectors. Each turns the fabric's rates, and its own memory of them, into findings.

mod cause;
mod config;
mod crowd;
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
mod unseen;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use fabricscope_model::{Kind, Name, Severity, Time};
use serde::{Deserialize, Serialize};

use crate::fabric::{Fabric, PortId};
pub(crate) use finding::{Finding, Key, counted};

/// How long a cause that shows no sign still explains its symptoms, at most.
const RECALL_SECONDS: f32 = 30.0;
/// Longer than any detector keeps reporting a symptom after its last sign, by default.
const EXPLAINED_SECONDS: f32 = 3600.0;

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
    /// When a storm last had a source.
    stormed_at: Option<Time>,
    /// The latest findings, unfolded. A detector speaks only when its port has a new sample, and a cause must
    /// still take in the symptoms that other devices report in between.
    recent: Vec<Finding>,
    /// When each symptom was last folded into a cause. It does not surface when the cause ends, short of a new sign.
    explained: BTreeMap<Key, Time>,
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
        if findings.len() > first_storm {
            self.stormed_at = Some(fabric.now);
        }
        findings.extend(deadlock::broken_by_watchdogs(fabric, memories, self.stormed_at));
        findings.extend(unseen::detect(fabric, memories, self.stormed_at));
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
        self.recent.retain(|old| {
            old.port.is_none_or(|port| !removed.contains(&port)) && !fabric[old.device].name.is_empty()
        });
        recall(fabric, &mut self.recent, &mut findings);
        let queues = |findings: &[Finding]| -> BTreeSet<_> {
            let queueing = findings
                .iter()
                .filter(|finding| matches!(finding.kind, Kind::Congestion | Kind::EcmpImbalance));
            queueing.filter_map(|finding| finding.port).collect()
        };
        let congested = queues(&findings);
        self.explained.retain(|_, at| fabric.age(*at) < EXPLAINED_SECONDS);
        let is_leftover = |finding: &Finding| {
            let grace = crate::duration(2.0 + 2.0 * fabric[finding.device].pace);
            self.explained.get(&finding.keys[0]).is_some_and(|&at| finding.last <= at + grace)
        };
        let mut findings = fold::fold_without(fabric, memories, findings, is_leftover);
        for &port in congested.difference(&queues(&findings)) {
            memories[port].queue.excuse(fabric.settings(port).congestion.record_seconds);
        }
        findings.retain(|finding| !is_leftover(finding) || !finding.absorbed.is_empty());
        for key in findings.iter().flat_map(|finding| &finding.absorbed) {
            self.explained.insert(key.clone(), fabric.now);
        }
        let mut findings = crowd::gather_crowds(fabric, findings);
        findings.retain(|finding| !finding.recalled);
        findings.sort_by_key(|finding| std::cmp::Reverse::<Severity>(finding.severity));
        findings
    }
}

/// Adds the `recent` findings that nothing has replaced to `findings`, and keeps the lot for next time.
fn recall(fabric: &Fabric, recent: &mut Vec<Finding>, findings: &mut Vec<Finding>) {
    let replaced: BTreeSet<_> = findings.iter().map(|finding| (finding.kind, &finding.keys[0])).collect();
    recent.retain(|old| {
        let pace = old.port.map_or(1.0, |port| fabric.link_pace(port));
        fabric.age(old.last) <= old.linger.min(RECALL_SECONDS).max(2.0 * pace)
            && !replaced.contains(&(old.kind, &old.keys[0]))
    });
    let recalled = recent.clone();
    for finding in findings.iter_mut().filter(|finding| finding.linger > 0.0) {
        let affected = std::mem::take(&mut finding.affected);
        recent.push(Finding { recalled: true, fading: true, ..finding.clone() });
        finding.affected = affected;
    }
    findings.extend(recalled);
}

/// A rule that disables a kind at either end of a link covers the link.
fn is_disabled(fabric: &Fabric, finding: &Finding) -> bool {
    let lists = |disabled: &[Kind]| disabled.contains(&finding.kind);
    match finding.port {
        Some(port) => fabric.ends(port).any(|end| lists(&fabric.settings(end).disabled)),
        None => lists(&fabric.device_settings(finding.device).disabled),
    }
}
