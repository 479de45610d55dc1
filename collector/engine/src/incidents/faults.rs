//! Matches each judgement's findings to the faults that are known, and ends those that are over.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fabricscope_model::{Kind, PortRef, Severity, Time};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::fault::{Ending, Fault, FaultId};
use super::key::{Family, Key};
use crate::explain::Finding;
use crate::observe::{Departure, Fabric};
use crate::tuning::repair::CLOSED_SECONDS;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Faults {
    pub all: BTreeMap<FaultId, Fault>,
    next: FaultId,
    /// The keys of the faults that people have closed, each with the time.
    closed: Vec<(Key, Time)>,
    /// The faults that have each key. Rebuilt whenever keys have changed.
    #[serde(skip)]
    index: Option<HashMap<Key, Vec<FaultId>>>,
}

impl Faults {
    pub fn add(&mut self, fault: Fault) -> FaultId {
        self.next += 1;
        self.all.insert(self.next, fault);
        self.index = None;
        self.next
    }

    pub fn remove(&mut self, id: FaultId) {
        self.all.remove(&id);
        self.index = None;
    }

    /// Takes one judgement's findings, the gravest first.
    pub fn update(&mut self, fabric: &Fabric, findings: &[Finding]) {
        self.all.values_mut().for_each(|fault| fault.finding = None);
        self.closed.retain(|&(_, at)| fabric.age(at) < CLOSED_SECONDS);
        let mut index = self.index.take().unwrap_or_else(|| self.new_index());
        let (mut keys, mut filed, mut keys_changed) = (Vec::new(), Vec::new(), false);
        for (position, finding) in findings.iter().enumerate() {
            keys.clear();
            finding
                .signs()
                .filter(|sign| sign.severity.is_some())
                .for_each(|sign| Key::collect(fabric, sign, &mut keys));
            if self.closed.iter().any(|(key, at)| finding.last() <= *at && keys.contains(key)) {
                continue;
            }
            let known = self.with_any(fabric, &index, &keys);
            let Some(id) = self.choose(fabric, finding, &known, &keys) else { continue };
            if let Some(fault) = self.all.get_mut(&id) {
                if fault.keys != keys {
                    keys.iter().for_each(|key| index.entry(key.clone()).or_default().push(id));
                    keys_changed = true;
                }
                fault.record(fabric, finding, position, &keys);
            }
            if !finding.effects.is_empty() || known.iter().any(|&other| other != id) {
                filed.push((id, finding, known));
            }
        }
        for (id, finding, same) in filed {
            keys.clear();
            // Sequence errors are hints, but they are a fault of their own until probes locate the loss.
            let takes_hints = finding.kind() == Kind::SilentLoss;
            finding
                .effects
                .iter()
                .filter(|effect| effect.severity.is_some() || takes_hints)
                .for_each(|effect| Key::collect(fabric, effect, &mut keys));
            for other in same.into_iter().chain(self.with_any(fabric, &index, &keys)) {
                self.merge(fabric, other, id);
            }
        }
        self.index = (!keys_changed).then_some(index);
        let missing = self.all.values_mut().filter(|fault| fault.is_open() && fault.found_at != fabric.now);
        missing.for_each(|fault| fault.end_if_over(fabric));
        self.hand_over_to_the_chronic();
    }

    /// A chronic link has not recovered when one of its pages ends.
    fn hand_over_to_the_chronic(&mut self) {
        let has_just_ended = |fault: &Fault| fault.stirred && fault.ending == Some(Ending::Recovered);
        let ended = self.all.iter().filter(|(_, fault)| has_just_ended(fault) && fault.is_of(Family::Link));
        let heirs: Vec<_> = ended
            .filter(|(_, fault)| fault.repair.is_none() && fault.kind != Kind::LinkDegraded)
            .filter_map(|(&id, fault)| {
                let port = PortRef::new(fault.root.device.clone(), fault.root.port.clone()?);
                let is_heir =
                    |other: &Fault| other.is_open() && other.is_of(Family::Chronic) && other.is_at(&port);
                Some((id, *self.all.iter().find(|(_, other)| is_heir(other))?.0))
            })
            .collect();
        for (id, heir) in heirs {
            self.all.entry(id).and_modify(|fault| fault.end(Ending::MergedInto(heir)));
        }
    }

    /// Ends a fault at a person's word. Only a new sign raises it again.
    pub fn close(&mut self, id: FaultId, at: Time) {
        if let Some(fault) = self.all.get_mut(&id).filter(|fault| fault.is_open()) {
            self.closed.extend(fault.keys.iter().map(|key| (key.clone(), at)));
            fault.end(Ending::Closed);
        }
    }

    fn new_index(&self) -> HashMap<Key, Vec<FaultId>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (&id, fault) in &self.all {
            fault.keys.iter().for_each(|key| index.entry(key.clone()).or_default().push(id));
        }
        index
    }

    fn with_any(&self, fabric: &Fabric, index: &HashMap<Key, Vec<FaultId>>, keys: &[Key]) -> Vec<FaultId> {
        let mut ids: Vec<_> = keys.iter().filter_map(|key| index.get(key)).flatten().copied().collect();
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| self.all[id].is_current(fabric));
        ids
    }

    /// The fault that a finding continues or begins, unless a graver finding has spoken for its place.
    fn choose(
        &mut self,
        fabric: &Fabric,
        finding: &Finding,
        known: &[FaultId],
        keys: &[Key],
    ) -> Option<FaultId> {
        let faults = known.iter().map(|id| (*id, &self.all[id]));
        if faults.clone().any(|(_, fault)| fault.finding.is_some() && fault.keys.contains(&keys[0])) {
            return None;
        }
        // A fault may return through `info`. It then goes back to the one that has notified.
        let candidates = faults.filter(|(_, fault)| fault.finding.is_none() && fault.takes(finding));
        let best = candidates
            .min_by_key(|&(id, fault)| (!fault.has_notified(), !fault.is_open(), Reverse(id)))
            .map(|(id, _)| id);
        Some(best.unwrap_or_else(|| {
            self.add(Fault::new(
                finding.kind(),
                finding.root(fabric),
                Severity::Info,
                finding.since(),
                finding.last(),
            ))
        }))
    }

    /// A symptom that has notified stays open until its cause is as sure, or it would be resolved unseen.
    fn merge(&mut self, fabric: &Fabric, symptom: FaultId, cause: FaultId) {
        let sure = self.all.get(&cause).filter(|cause| cause.is_open()).map(|cause| cause.severity);
        let Some(other) = self
            .all
            .get_mut(&symptom)
            .filter(|other| symptom != cause && other.is_open() && other.finding.is_none())
        else {
            return;
        };
        let severity = other.severity;
        if sure < Some(severity.min(Severity::Warning)) {
            other.found_at = fabric.now;
            return;
        }
        other.end(Ending::MergedInto(cause));
        // A standing ticket stays a ticket.
        if let Some(cause) = self.all.get_mut(&cause).filter(|cause| !cause.is_of(Family::Chronic)) {
            cause.raise(severity);
        }
    }

    /// Ends the faults of a device that is no longer expected to report, and returns their ports.
    pub fn release(&mut self, departure: &Departure) -> Vec<PortRef> {
        let mut ports = Vec::new();
        for fault in self.all.values_mut().filter(|fault| fault.is_open()) {
            let root = &fault.root;
            let involved = root.device == departure.device
                || root.peer.as_ref().is_some_and(|peer| peer.device == departure.device);
            let of_telemetry =
                fault.keys.iter().any(|key| matches!(key.family, Family::Telemetry | Family::Saturated));
            if involved && (departure.removed || of_telemetry) {
                ports.extend(root.port.clone().map(|port| PortRef::new(root.device.clone(), port)));
                ports.extend(root.peer.clone());
                fault.end(Ending::Removed);
            }
        }
        ports
    }
}
