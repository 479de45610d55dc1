//! Runs the engine over one degraded input, and marks its incidents against the truth.

use std::collections::BTreeSet;
use std::time::Duration;

use fabricscope_model::{Input, Kind, PortRef, Severity, Time};
use fabricscope_sim::Truth;

use crate::case::Labels;
use crate::conditions::Conditions;
use crate::degrade::Degrader;
use crate::diagnosis::{Claim, Diagnosis};
use crate::harm::Harm;
use crate::pods::is_in_second_pod;
use crate::sight::Sight;

/// With a lost sample on either side, a gap this long is a silence of 30 s, which is rightly reported.
const REPORTABLE_GAP: Duration = Duration::from_secs(28);

/// How one injected fault was diagnosed.
pub struct Verdict {
    pub truth: Truth,
    /// Whether the monitored devices could show where the fault is.
    pub in_sight: bool,
    pub due: Severity,
    /// Whether a ticket or a page had its kind, at whatever place.
    pub found: bool,
    /// The root that names it, and the seconds from onset until its incident did.
    pub named: Option<(Claim, f64)>,
}

/// A root above `info` that is no fault's best answer and was not silenced, even if it was merged since.
pub struct Extra {
    pub claim: Claim,
    /// Whether it names no fault, as opposed to naming one again.
    pub is_false: bool,
}

/// Counts of ports.
#[derive(Default)]
pub struct Victims {
    pub held_up: usize,
    pub listed: usize,
    pub rightly_listed: usize,
}

pub struct Outcome {
    /// The severity, kind and place of every root that was ever given a ticket or a page.
    pub raised: BTreeSet<String>,
    pub verdicts: Vec<Verdict>,
    pub extras: Vec<Extra>,
    /// Roots that tell of a fault out of sight, and say that they cannot place it.
    pub unplaced: Vec<Claim>,
    /// By kind of fault. Storms that overlap share their victims.
    pub victims: Vec<(Kind, Victims)>,
}

pub struct Trial {
    degrader: Degrader,
    diagnosis: Diagnosis,
    /// A second engine, which gets the same input less the probe results.
    without_mesh: Option<Diagnosis>,
}

impl Trial {
    pub fn new(conditions: Conditions, seed: u64, labels: &Labels, compare_mesh: bool) -> Self {
        Self {
            degrader: Degrader::new(conditions, seed, labels),
            diagnosis: Diagnosis::new(),
            without_mesh: compare_mesh.then(Diagnosis::new),
        }
    }

    pub fn take(&mut self, at: Time, input: Input) {
        for (at, input) in self.degrader.take(at, input) {
            if let Some(diagnosis) = &mut self.without_mesh {
                diagnosis.take(at, withhold_probes(input.clone()));
            }
            self.diagnosis.take(at, input);
        }
    }

    /// The outcome, and that of the second engine.
    pub fn mark(mut self, labels: &Labels, harms: &[Harm]) -> (Outcome, Option<Outcome>) {
        let (claims, without_mesh) =
            (self.diagnosis.finish(), self.without_mesh.as_mut().map(Diagnosis::finish));
        (self.outcome(claims, labels, harms), without_mesh.map(|claims| self.outcome(claims, labels, harms)))
    }

    fn outcome(&self, mut claims: Vec<Claim>, labels: &Labels, harms: &[Harm]) -> Outcome {
        if let Some(outage) = self.degrader.outage {
            claims.retain(|claim| {
                let gap = outage.gap(&claim.root.device);
                let names_a_fault = labels.truths.iter().any(|truth| claim.names(truth));
                claim.incident.kind != Kind::TelemetryLost
                    || names_a_fault
                    || gap.end.since(gap.start) < REPORTABLE_GAP
            });
        }
        mark(claims, labels, harms, &self.degrader.sight)
    }
}

fn withhold_probes(mut input: Input) -> Input {
    if let Input::Batch(batch) = &mut input {
        batch.samples.retain(|sample| !batch.layout.series(sample.series).signal.is_of_mesh());
        batch.facts.retain(|fact| !fact.key.is_of_mesh());
    }
    input
}

pub fn mark(mut claims: Vec<Claim>, labels: &Labels, harms: &[Harm], sight: &Sight) -> Outcome {
    let describe =
        |Claim { incident, root, .. }: &Claim| format!("{} {} at {root}", incident.severity, incident.kind);
    let raised = claims.iter().filter(|claim| claim.notified()).map(describe).collect();
    let verdict = |(truth, harm): (&Truth, &Harm)| {
        let (truth, in_sight) = sight.as_seen(truth, labels);
        let found = claims
            .iter()
            .any(|claim| claim.notified() && truth.has_kind(claim.incident.kind) && claim.reaches(&truth));
        let right =
            (0..claims.len()).rev().filter(|&n| !claims[n].withdrawn && answers(&claims[n], &truth, sight));
        let named = right.max_by_key(|&n| claims[n].incident.severity).map(|best| {
            let best = claims.remove(best);
            let earlier =
                claims.iter().filter(|claim| claim.incident.id == best.incident.id && claim.names(&truth));
            let first = earlier.map(|claim| claim.made_at).fold(best.made_at, Time::min);
            (best, first.since(truth.started_at).as_secs_f64())
        });
        Verdict { truth, in_sight, due: harm.due, found, named }
    };
    let verdicts: Vec<_> = labels.truths.iter().zip(harms).map(verdict).collect();

    // One incident may list several ports of one fault, such as the NICs of a slow host.
    let is_part_of_an_answer = |claim: &Claim| {
        verdicts.iter().any(|verdict| {
            let same_incident =
                verdict.named.as_ref().is_some_and(|(named, _)| named.incident.id == claim.incident.id);
            same_incident && answers(claim, &verdict.truth, sight)
        })
    };
    claims.retain(|claim| claim.notified() && !is_part_of_an_answer(claim));
    let unseen: Vec<_> =
        verdicts.iter().filter(|verdict| !verdict.in_sight && verdict.named.is_none()).collect();
    let (unplaced, extras): (Vec<_>, Vec<_>) = claims
        .into_iter()
        .partition(|claim| unseen.iter().any(|verdict| hints_at(claim, &verdict.truth, sight)));
    let extra = |claim| Extra {
        is_false: !verdicts.iter().any(|verdict| answers(&claim, &verdict.truth, sight)),
        claim,
    };
    Outcome {
        raised,
        extras: extras.into_iter().map(extra).collect(),
        unplaced,
        victims: victims(&verdicts, harms, sight),
        verdicts,
    }
}

/// Where a dark switch hides the source, `unknown` at that switch is the best answer that there is.
fn answers(claim: &Claim, truth: &Truth, sight: &Sight) -> bool {
    if is_uncounted(truth) {
        return places_uncounted(claim, truth, sight);
    }
    let stops_at_dark_switch =
        claim.incident.cause == "unknown" && sight.is_at_dark_switch(truth, &claim.root);
    let about_pause = matches!(
        claim.incident.kind,
        Kind::PauseStorm | Kind::CreditStall | Kind::PfcDeadlock | Kind::Congestion
    );
    claim.names(truth) || (stops_at_dark_switch && about_pause && claim.reaches(truth))
}

fn is_uncounted(truth: &Truth) -> bool {
    matches!(truth.kind, Kind::SilentLoss | Kind::HighLatency)
}

/// The cause says whether a link or a whole switch is meant, so it is part of the place. Where a route cannot tell
/// which of a switch's ports a link starts at, the switch alone is the best answer that there is.
fn places_uncounted(claim: &Claim, truth: &Truth, sight: &Sight) -> bool {
    let same_cause = truth.cause.is_none_or(|cause| cause == claim.incident.cause);
    let mut ends = truth.other_roots.iter().chain([&truth.root]);
    let at_its_switch = claim.root.port.is_none() && ends.any(|end| end.device == claim.root.device);
    let as_near_as_can_be =
        at_its_switch && sight.is_ambiguous(&truth.root) && truth.has_kind(claim.incident.kind);
    same_cause && (claim.names(truth) || (as_near_as_can_be && claim.reaches(truth)))
}

/// Whether it is a fair report of a fault that is out of sight.
fn hints_at(claim: &Claim, truth: &Truth, sight: &Sight) -> bool {
    let admits = matches!(&*claim.incident.cause, "unknown" | "low_light" | "upstream")
        || claim.incident.kind == Kind::UnexplainedLoss;
    let same_pod = is_in_second_pod(&claim.root.device) == is_in_second_pod(&truth.root.device);
    (admits && same_pod) || (!claim.paged() && sight.is_at_dark_switch(truth, &claim.root))
}

fn victims(verdicts: &[Verdict], harms: &[Harm], sight: &Sight) -> Vec<(Kind, Victims)> {
    let faults = verdicts.iter().zip(harms).filter(|(verdict, _)| verdict.in_sight);
    let faults: Vec<_> =
        faults.filter_map(|(verdict, harm)| Some((verdict, harm.victims.as_ref()?))).collect();
    let count = |kind: Kind| {
        let (mut held_up, mut listed) = (BTreeSet::new(), BTreeSet::new());
        for (verdict, victims) in faults.iter().filter(|(verdict, _)| verdict.truth.kind == kind) {
            let seen = victims
                .iter()
                .filter(|(port, peer)| !sight.is_hidden(&port.device) || !sight.is_hidden(&peer.device));
            held_up.extend(seen.map(|(port, _)| port.clone()));
            let affected = verdict.named.iter().flat_map(|(claim, _)| &claim.incident.affected);
            listed.extend(affected.map(|victim| PortRef::new(victim.device.clone(), victim.port.clone())));
        }
        let rightly_listed = listed.intersection(&held_up).count();
        (kind, Victims { held_up: held_up.len(), listed: listed.len(), rightly_listed })
    };
    let kinds: BTreeSet<_> = faults.iter().map(|(verdict, _)| verdict.truth.kind).collect();
    kinds.into_iter().map(count).collect()
}
