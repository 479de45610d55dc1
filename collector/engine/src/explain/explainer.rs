//! The steps from one judgement's symptoms to its findings.

use std::collections::BTreeSet;

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use super::combine::combine;
use super::conclude::conclude;
use super::finding::Finding;
use super::forest::Forest;
use super::probed::ProbedTroubles;
use super::scope::Map;
use super::sign::Sign;
use super::table::{CAUSES, SAME_FAULTS};
use crate::observe::{Fabric, PortId};
use crate::symptom::Symptom;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Explainer {
    /// The symptoms that had a sure cause at the last judgement.
    explained: BTreeSet<(Sign, PortId)>,
    probed: ProbedTroubles,
}

/// The signs whose severity adds up over time, and so would carry over from a cause that has ended.
const CUMULATIVE: [Sign; 8] = [
    Sign::Queue,
    Sign::Drops,
    Sign::Gaps,
    Sign::Trips,
    Sign::Errors,
    Sign::PassedOn,
    Sign::Unmarked,
    Sign::Storm,
];

impl Explainer {
    /// Returns the findings, and the symptoms that have just outlived their causes. Those are left out, and their
    /// detectors should start afresh.
    pub fn explain(
        &mut self,
        fabric: &Fabric,
        symptoms: Vec<Symptom>,
    ) -> (Vec<Finding>, Vec<(Kind, PortId)>) {
        let mut forest = Forest::new(Map::new(fabric), symptoms);
        CAUSES.iter().for_each(|row| forest.apply(row));
        let outlived = self.set_aside_the_outlived(&mut forest);
        if combine(&mut forest) {
            CAUSES.iter().for_each(|row| forest.apply(row));
        }
        self.probed.hold_back(&mut forest);
        self.remember(&forest);
        SAME_FAULTS.iter().for_each(|row| forest.apply(row));
        let mut findings = forest.into_findings();
        findings.iter_mut().for_each(|finding| conclude(fabric, finding));
        (findings, outlived)
    }

    fn set_aside_the_outlived(&self, forest: &mut Forest<'_>) -> Vec<(Kind, PortId)> {
        let was_explained = |position: usize| {
            name(&forest.symptoms[position]).is_some_and(|name| self.explained.contains(&name))
        };
        let mut outlived = if self.explained.is_empty() { Vec::new() } else { forest.of(&CUMULATIVE) };
        outlived.retain(|&position| forest.lineage(position).all(was_explained));
        forest.withdraw(&outlived);
        let symptoms = outlived.into_iter().map(|position| &forest.symptoms[position]);
        symptoms.filter_map(|symptom| Some((symptom.kind, symptom.port?))).collect()
    }

    fn remember(&mut self, forest: &Forest<'_>) {
        let is_sure = |cause: &Symptom| cause.notifies() || cause.kind == Kind::DeviceDown;
        let has_sure_cause = |&position: &usize| {
            let cause = forest.parents[position]
                .map(|(parent, _)| parent)
                .filter(|&parent| !forest.is_combined(parent));
            cause.is_some_and(|cause| is_sure(&forest.symptoms[cause]))
        };
        let explained = forest.of(&CUMULATIVE).into_iter().filter(has_sure_cause);
        self.explained = explained.filter_map(|position| name(&forest.symptoms[position])).collect();
    }
}

fn name(symptom: &Symptom) -> Option<(Sign, PortId)> {
    Some((Sign::of(symptom), symptom.port?))
}
