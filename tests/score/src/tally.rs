//! Adds outcomes up by kind, and prints them as Markdown tables.

use std::collections::BTreeMap;

use fabricscope_model::{Incident, Kind, Severity};
use serde::Serialize;

use crate::trial::Outcome;

#[derive(Debug, Default, Clone, Serialize)]
pub struct Row {
    /// Faults in sight, and of those the ones named with the right kind and root.
    pub faults: usize,
    pub right: usize,
    pub out_of_sight: usize,
    /// Of the right ones with a labelled cause, those with another.
    pub wrong_cause: usize,
    pub extra: usize,
    pub extra_critical: usize,
    pub unplaced: usize,
    /// From onset to the right root, in seconds.
    pub delays: Vec<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub runs: usize,
    pub kinds: BTreeMap<Kind, Row>,
    /// One line for each miss and each extra.
    pub failures: Vec<String>,
}

fn line(incident: &Incident) -> String {
    let Incident { severity, kind, cause, detected_at, title, .. } = incident;
    format!("{severity} {kind} ({cause}) at {detected_at}: {title}")
}

impl Tally {
    pub fn add(&mut self, case: &str, outcome: Outcome) {
        self.runs += 1;
        for verdict in outcome.verdicts {
            let (truth, row) = (&verdict.truth, self.kinds.entry(verdict.truth.kind).or_default());
            if !verdict.in_sight {
                row.out_of_sight += 1;
                continue;
            }
            row.faults += 1;
            let Some((incident, delay)) = verdict.named else {
                let port = truth.root.port.as_deref().unwrap_or_default();
                self.failures.push(format!(
                    "{case}: missed {} at {} {port} from {}",
                    truth.kind, truth.root.device, truth.started_at
                ));
                continue;
            };
            row.right += 1;
            row.delays.push(delay);
            if incident.kind == truth.kind && truth.cause.is_some_and(|cause| cause != incident.cause) {
                row.wrong_cause += 1;
                self.failures.push(format!("{case}: other cause: {}", line(&incident)));
            }
        }
        for incident in outcome.extras {
            let row = self.kinds.entry(incident.kind).or_default();
            row.extra += 1;
            row.extra_critical += usize::from(incident.severity == Severity::Critical);
            self.failures.push(format!("{case}: extra {}", line(&incident)));
        }
        for incident in outcome.unplaced {
            self.kinds.entry(incident.kind).or_default().unplaced += 1;
        }
    }

    pub fn total(&self) -> Row {
        self.kinds.values().fold(Row::default(), |mut sum, row| {
            sum.faults += row.faults;
            sum.right += row.right;
            sum.out_of_sight += row.out_of_sight;
            sum.wrong_cause += row.wrong_cause;
            sum.extra += row.extra;
            sum.extra_critical += row.extra_critical;
            sum.unplaced += row.unplaced;
            sum.delays.extend(&row.delays);
            sum
        })
    }
}

pub fn print_table(heading: &str, rows: impl IntoIterator<Item = (String, Row)>) {
    println!(
        "| {heading} | Right root | Missed | Other cause | Extra (critical) | Out of sight | Unplaced | Delay, median | Delay, longest |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (name, mut row) in rows {
        row.delays.sort_by(f64::total_cmp);
        let Row { faults, right, out_of_sight, wrong_cause, extra, extra_critical, unplaced, delays } = row;
        let share = if faults > 0 {
            format!(" ({:.1}%)", 100.0 * right as f64 / faults as f64)
        } else {
            String::new()
        };
        let [median, longest] = [delays.get(delays.len() / 2), delays.last()]
            .map(|delay| delay.map_or("-".into(), |delay| format!("{delay:.0} s")));
        let missed = faults - right;
        println!(
            "| {name} | {right} of {faults}{share} | {missed} | {wrong_cause} | {extra} ({extra_critical}) | {out_of_sight} | {unplaced} | {median} | {longest} |"
        );
    }
    println!();
}
