//! Adds outcomes up by kind.

use std::collections::BTreeMap;

use fabricscope_model::{Incident, Kind};
use serde::Serialize;

use crate::diagnosis::Claim;
use crate::trial::{Extra, Outcome, Verdict};

#[derive(Debug, Default, Clone, Serialize)]
pub struct Row {
    /// Faults in sight, and of those the ones named with the right kind and root.
    pub faults: usize,
    pub right: usize,
    pub out_of_sight: usize,
    /// Faults in sight that had a ticket or a page of their kind, at whatever place.
    pub found: usize,
    /// Of the right ones with a labelled cause, those with another.
    pub wrong_cause: usize,
    pub extra: usize,
    pub extra_critical: usize,
    pub unplaced: usize,
    /// From onset to the right root, in seconds.
    pub delays: Vec<f64>,
    /// Of the right ones, those that reached their due severity.
    pub told: usize,
    /// Of the extras, those that name no fault.
    pub false_pages: usize,
    pub false_tickets: usize,
    /// Ports that storms and deadlocks held up, ports that their incidents list, and ports that are both.
    pub victims: usize,
    pub victims_listed: usize,
    pub victims_rightly_listed: usize,
}

impl Row {
    pub fn median_delay(&self) -> Option<f64> {
        let mut delays = self.delays.clone();
        delays.sort_by(f64::total_cmp);
        delays.get(delays.len() / 2).copied()
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub runs: usize,
    pub kinds: BTreeMap<Kind, Row>,
    /// One line for each fault that was not told, and each extra.
    pub failures: Vec<String>,
}

fn line(claim: &Claim) -> String {
    let Incident { severity, kind, cause, detected_at, title, members, .. } = &*claim.incident;
    let port = claim.root.port.as_deref().unwrap_or_default();
    let member =
        if members.is_empty() { String::new() } else { format!(" [member {} {port}]", claim.root.device) };
    format!("{severity} {kind} ({cause}) at {detected_at}: {title}{member}")
}

impl Tally {
    pub fn add(&mut self, case: &str, outcome: Outcome) {
        self.runs += 1;
        outcome.verdicts.iter().for_each(|verdict| self.add_verdict(case, verdict));
        for Extra { claim, is_false } in outcome.extras {
            let row = self.kinds.entry(claim.incident.kind).or_default();
            row.extra += 1;
            row.extra_critical += usize::from(claim.paged());
            row.false_pages += usize::from(is_false && claim.paged());
            row.false_tickets += usize::from(is_false && !claim.paged());
            let remark = match (is_false, claim.paged()) {
                (true, true) => "a false page",
                (true, false) => "a false ticket",
                (false, _) => "a repeat",
            };
            self.failures.push(format!("{case}: extra {} ({remark})", line(&claim)));
        }
        for claim in outcome.unplaced {
            self.kinds.entry(claim.incident.kind).or_default().unplaced += 1;
        }
        for (kind, victims) in outcome.victims {
            let row = self.kinds.entry(kind).or_default();
            row.victims += victims.held_up;
            row.victims_listed += victims.listed;
            row.victims_rightly_listed += victims.rightly_listed;
        }
    }

    fn add_verdict(&mut self, case: &str, Verdict { truth, in_sight, due, found, named }: &Verdict) {
        let row = self.kinds.entry(truth.kind).or_default();
        if !in_sight {
            row.out_of_sight += 1;
            return;
        }
        row.faults += 1;
        row.found += usize::from(*found);
        let Some((claim, delay)) = named else {
            let port = truth.root.port.as_deref().unwrap_or_default();
            self.failures.push(format!(
                "{case}: missed {} at {} {port} from {}",
                truth.kind, truth.root.device, truth.started_at
            ));
            return;
        };
        row.right += 1;
        row.delays.push(*delay);
        let incident = &claim.incident;
        if incident.kind == truth.kind && truth.cause.is_some_and(|cause| cause != incident.cause) {
            row.wrong_cause += 1;
            self.failures.push(format!("{case}: other cause: {}", line(claim)));
        }
        if claim.notified() && incident.severity >= *due {
            row.told += 1;
        } else {
            self.failures.push(format!("{case}: not told as {due}: {}", line(claim)));
        }
    }

    pub fn total(&self) -> Row {
        self.kinds.values().fold(Row::default(), |mut sum, row| {
            sum.faults += row.faults;
            sum.found += row.found;
            sum.right += row.right;
            sum.out_of_sight += row.out_of_sight;
            sum.wrong_cause += row.wrong_cause;
            sum.extra += row.extra;
            sum.extra_critical += row.extra_critical;
            sum.unplaced += row.unplaced;
            sum.told += row.told;
            sum.false_pages += row.false_pages;
            sum.false_tickets += row.false_tickets;
            sum.victims += row.victims;
            sum.victims_listed += row.victims_listed;
            sum.victims_rightly_listed += row.victims_rightly_listed;
            sum.delays.extend(&row.delays);
            sum
        })
    }
}
