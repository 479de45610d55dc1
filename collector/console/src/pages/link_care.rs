//! The part of a link's page that is about its repair: what is due, what was done and said, and its modules.

use askama::Template;
use fabricscope_history::repairs::{Probation, ProbationState, Repair};
use fabricscope_history::{Health, Stay};
use fabricscope_model::{Note, PortRef, Work};

use crate::draw::text;
use crate::scene::Scene;

#[derive(Template)]
#[template(path = "link_care.html")]
pub(super) struct Care<'a> {
    scene: &'a Scene<'a>,
    /// The end to service first, or else the one that the page was opened on.
    ends: Vec<PortRef>,
    due: Option<&'a Repair>,
    probation: Option<&'a Probation>,
    /// The latest first.
    notes: Vec<Note>,
    /// Empty while each end has only had one module, which has been nowhere else.
    stays: Vec<Stay>,
}

impl<'a> Care<'a> {
    pub fn new(scene: &'a Scene<'a>, health: &'a Health, mut ends: Vec<PortRef>) -> Self {
        let due = health.list.repairs.iter().find(|repair| ends.iter().any(|end| repair.is_at(end)));
        ends.sort_by_key(|end| due.is_some_and(|due| (&due.device, &due.port) != (&end.device, &end.port)));
        let probation = health.list.probations.iter().find(|one| ends.contains(&one.attempt.port));
        let notes = scene.console.fabric.notes();
        let notes = notes
            .iter()
            .rev()
            .filter(|note| note.ports.iter().any(|port| ends.contains(port)))
            .cloned()
            .collect();
        let mut stays = health.modules_of(&ends);
        let is_plain = ends.iter().all(|end| stays.iter().filter(|stay| stay.port == *end).count() <= 1);
        if is_plain
            && stays.iter().all(|stay| stay.span.from == stays[0].span.from || ends.contains(&stay.port))
        {
            stays.clear();
        }
        Self { scene, ends, due, probation, notes, stays }
    }

    /// Each kind of work, with whether it is the one that is due.
    fn works(&self) -> impl Iterator<Item = (Work, bool)> {
        Work::ALL.iter().map(|&work| (work, self.due.is_some_and(|due| due.step.work() == work)))
    }
}

/// The style of a probation's badge.
pub(super) fn probation_class(probation: &Probation) -> &'static str {
    match probation.state {
        ProbationState::OnProbation => "info",
        ProbationState::Verified => "verified",
        ProbationState::Failed => "warning",
    }
}
