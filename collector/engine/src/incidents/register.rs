//! The incidents of one fabric: puts each fault in one, and publishes what has changed.

use std::collections::BTreeMap;

use fabricscope_model::{
    Incident, Kind, MEMBERS_LISTED, Name, Note, NoteKind, PortRef, Root, Severity, Silence, State, Time,
};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::case::{Case, covers};
use super::fault::{CaseId, Ending, Fault, FaultId, Repair};
use super::faults::Faults;
use super::group::Bond;
use crate::explain::Finding;
use crate::observe::{Departure, Fabric};
use crate::time::apart;
use crate::tuning::explain::TOGETHER;
use crate::tuning::incidents::{LIKE_ONSET, RESOLVED_RECALLED};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Register {
    pub fabric: Name,
    pub silences: Vec<Silence>,
    faults: Faults,
    /// In order of opening.
    cases: BTreeMap<CaseId, Case>,
    next: CaseId,
}

/// The open faults of each kind that share each bond, and the incident that the last of them joined.
type Bound = HashMap<(Kind, Bond), (Vec<FaultId>, Option<CaseId>)>;

impl Register {
    pub fn new(fabric: Name) -> Self {
        Self { fabric, silences: Vec::new(), faults: Faults::default(), cases: BTreeMap::new(), next: 0 }
    }

    /// Each incident, oldest first, with the faults that are open or may return.
    pub fn entries(&self) -> impl Iterator<Item = (&Incident, impl Iterator<Item = &Fault>)> {
        self.cases.values().map(|case| {
            let faults = case.faults.iter().map(|id| &self.faults.all[id]);
            (&case.incident, faults.filter(|fault| matches!(fault.ending, None | Some(Ending::Recovered))))
        })
    }

    /// Takes an incident from saved state.
    pub fn recall(&mut self, incident: Incident, faults: Vec<Fault>) {
        let id = self.open(Case::published(incident));
        for mut fault in faults {
            fault.unplaced = false;
            let fault = self.faults.add(fault);
            self.assign(fault, id);
        }
    }

    /// Ends the faults of a device that is no longer expected to report, and returns their ports.
    pub fn release(&mut self, departure: &Departure) -> Vec<PortRef> {
        self.faults.release(departure)
    }

    /// Whether a maintenance window covers a root.
    pub fn is_silenced(&self, fabric: &Fabric, root: &Root) -> bool {
        self.silences.iter().any(|silence| covers(fabric, silence, root))
    }

    /// When the first of a link's open tickets and pages began.
    pub fn troubled_since(&self, port: &PortRef) -> Option<Time> {
        self.faults
            .all
            .values()
            .filter(|fault| fault.awaits_repair_at(port))
            .map(|fault| fault.started_at)
            .min()
    }

    /// Puts the tickets and pages of a repaired link on proof.
    pub fn repair(&mut self, repair: &Repair) {
        let mended = self.faults.all.values_mut().filter(|fault| fault.awaits_repair_at(&repair.port));
        mended.for_each(|fault| fault.repair = Some(repair.clone()));
    }

    /// Takes a note that acknowledges or closes an open incident. Returns the ends of a chronic link that it closed.
    pub fn take_note(&mut self, note: &Note) -> Vec<PortRef> {
        let is_meant = |case: &&mut Case| {
            case.incident.state == State::Open && Some(&case.incident.id) == note.incident.as_ref()
        };
        let Some(case) = self.cases.values_mut().find(is_meant) else { return Vec::new() };
        match note.kind {
            NoteKind::Acknowledged => {
                (case.incident.acknowledged_by, case.changed) = (Some(note.by.clone()), true)
            }
            NoteKind::Closed => case.faults.iter().for_each(|&fault| self.faults.close(fault, note.at)),
            NoteKind::Comment | NoteKind::Repaired => {}
        }
        let was_chronic = note.kind == NoteKind::Closed && !case.incident.episodes.is_empty();
        if was_chronic { note.ports.clone() } else { Vec::new() }
    }

    /// Takes one judgement's findings, the gravest first, and returns the incidents that changed materially.
    pub fn update(&mut self, fabric: &Fabric, findings: &[Finding]) -> Vec<Incident> {
        self.faults.update(fabric, findings);
        let successors = self.place(fabric);
        let ids = self.merge_targets(successors);
        let mut changes = Vec::new();
        for (id, case) in self
            .cases
            .iter_mut()
            .filter(|(_, case)| !case.faults.is_empty() || case.incident.state == State::Open)
        {
            let faults: Vec<_> = case.faults.iter().map(|id| &self.faults.all[id]).collect();
            if faults.iter().any(|fault| fault.is_open()) {
                case.follow(fabric, &faults, findings, &self.silences);
            } else if case.incident.state == State::Open {
                case.resolve(fabric, &faults, ids.get(id).cloned());
            }
            changes.extend(case.take_change());
        }
        self.faults.all.values_mut().for_each(|fault| fault.stirred = false);
        self.drop_the_old(fabric, !changes.is_empty());
        changes
    }

    fn open(&mut self, case: Case) -> CaseId {
        self.next += 1;
        self.cases.insert(self.next, case);
        self.next
    }

    fn assign(&mut self, fault: FaultId, case: CaseId) {
        self.cases.entry(case).and_modify(|case| case.faults.push(fault));
        self.faults.all.entry(fault).and_modify(|fault| (fault.case, fault.stirred) = (Some(case), true));
    }

    /// Finds an incident for each fault that is new or has begun to notify. Returns where faults went that left one.
    fn place(&mut self, fabric: &Fabric) -> BTreeMap<CaseId, CaseId> {
        let unplaced: Vec<_> =
            self.faults.all.iter().filter(|(_, fault)| fault.unplaced).map(|(&id, _)| id).collect();
        let (mut successors, mut bound) = (BTreeMap::new(), Bound::new());
        if unplaced.is_empty() {
            return successors;
        }
        for (&id, fault) in self.faults.all.iter().filter(|(_, fault)| fault.is_open()) {
            for bond in fault.bonds.iter().flatten() {
                bound.entry((fault.kind, bond.clone())).or_default().0.push(id);
            }
        }
        // A group whose faults all notify now does so as it is, unless one like it has already.
        let rising = |case: &Case| case.faults.iter().map(|id| &self.faults.all[id]).all(Fault::has_notified);
        let whole: BTreeMap<_, _> = self
            .cases
            .iter()
            .filter(|(_, case)| case.faults.len() > 1)
            .map(|(&id, case)| (id, rising(case)))
            .collect();
        for id in unplaced {
            let current = self.faults.all[&id].case;
            let stays = current.and_then(|case| whole.get(&case).copied());
            let group = self.group_for(fabric, id, &mut bound);
            let case = match (group, current.filter(|_| stays != Some(false))) {
                (Some(case), _) | (None, Some(case)) => case,
                (None, None) => self.open(Case::new(&self.fabric, fabric.now, &self.faults.all[&id])),
            };
            if current != Some(case) {
                successors.extend(current.map(|left| (left, case)));
                self.assign(id, case);
            }
            self.faults.all.entry(id).and_modify(|fault| fault.unplaced = false);
        }
        for &left in successors.keys() {
            self.cases
                .entry(left)
                .and_modify(|case| case.faults.retain(|id| self.faults.all[id].case == Some(left)));
        }
        successors
    }

    /// The incident of like faults that a fault joins, if there are enough of them. An incident that has notified
    /// never gives up its fault to a group, since that would resolve it while its root is still at fault.
    fn group_for(&mut self, fabric: &Fabric, id: FaultId, bound: &mut Bound) -> Option<CaseId> {
        let fault = &self.faults.all[&id];
        let pace = fabric.find_device(&fault.root.device).map_or(1.0, |device| fabric[device].pace.max(1.0));
        let (case, bond) = fault.bonds.iter().flatten().find_map(|bond| {
            let (ids, last_joined) = bound.get_mut(&(fault.kind, bond.clone()))?;
            let is_like = |other: &&Fault| {
                let onset = if bond.needs_one_onset() { TOGETHER } else { LIKE_ONSET };
                let both_notify = !bond.needs_one_onset() && fault.has_notified() && other.has_notified();
                both_notify || apart(fault.started_at, other.started_at) <= onset.at(pace)
            };
            let others =
                ids.iter().filter(|&&other| other != id).map(|other| &self.faults.all[other]).filter(is_like);
            others.clone().nth(bond.fewest(fabric, fault.kind, fault.severity) - 2)?;
            let takes_it = |other: &Fault| {
                let case =
                    other.case.filter(|_| !other.unplaced && other.has_notified() == fault.has_notified())?;
                (self.cases[&case].faults.len() < MEMBERS_LISTED).then_some(case)
            };
            let latest = last_joined
                .and_then(|case| Some(&self.faults.all[self.cases[&case].faults.last()?]))
                .filter(is_like);
            *last_joined = latest.into_iter().chain(others).find_map(takes_it);
            Some(((*last_joined)?, bond.clone()))
        })?;
        self.cases.entry(case).and_modify(|case| case.bond = case.bond.take().or(Some(bond)));
        Some(case)
    }

    /// For each incident that has lost a fault to another, the other's id.
    fn merge_targets(&self, mut successors: BTreeMap<CaseId, CaseId>) -> BTreeMap<CaseId, String> {
        for fault in self.faults.all.values().filter(|fault| fault.stirred) {
            if let (Some(Ending::MergedInto(cause)), Some(case)) = (fault.ending, fault.case) {
                successors.extend(self.faults.all.get(&cause).and_then(|cause| Some((case, cause.case?))));
            }
        }
        successors.into_iter().map(|(case, into)| (case, self.cases[&into].incident.id.clone())).collect()
    }

    fn drop_the_old(&mut self, fabric: &Fabric, any_changed: bool) {
        let resolved = self.cases.values_mut().filter(|case| case.incident.state == State::Resolved);
        for case in resolved.filter(|case| !case.faults.is_empty()) {
            if !case.faults.iter().any(|id| self.faults.all[id].is_current(fabric)) {
                case.faults.drain(..).for_each(|id| self.faults.remove(id));
            }
        }
        if !any_changed {
            return;
        }
        let class = |case: &Case| {
            (case.incident.state == State::Resolved)
                .then_some(usize::from(case.incident.severity > Severity::Info))
        };
        let mut counts = [0; 2];
        self.cases.values().filter_map(class).for_each(|class| counts[class] += 1);
        self.cases.retain(|_, case| {
            let Some(class) = class(case).filter(|&class| counts[class] > RESOLVED_RECALLED[class]) else {
                return true;
            };
            counts[class] -= 1;
            case.faults.iter().for_each(|&id| self.faults.remove(id));
            false
        });
    }
}
