//! What other rules would have changed, for a person.

use std::fmt::Write;

use fabricscope_analysis::replay::{Baseline, Change, changes};
use fabricscope_model::{Incident, printable};

use crate::render::{clock, columns};

fn differences(before: &Incident, after: &Incident) -> String {
    let mut parts = Vec::new();
    if before.severity != after.severity {
        parts.push(format!("{} instead of {}", after.severity, before.severity));
    }
    if before.cause != after.cause {
        parts.push(format!("cause {} instead of {}", after.cause, before.cause));
    }
    match (after.detected_at.nanos() - before.detected_at.nanos()) / 1_000_000_000 {
        0 => {}
        seconds => parts.push(format!(
            "detected {} s {}",
            seconds.abs(),
            if seconds < 0 { "earlier" } else { "later" }
        )),
    }
    parts.join(", ")
}

/// The differences between two sets of incidents, under a heading that names the `baseline`.
pub(super) fn describe(baseline: &Baseline, after: &[Incident]) -> String {
    let (baseline, before) = match baseline {
        Baseline::Raised(before) => ("what was raised", before),
        Baseline::RulesInForce(before) => ("the rules in force", before),
    };
    let row = |change: &str, incident: &Incident, detail: String| {
        let root = format!("{} {}", incident.root.device, incident.root.port.as_deref().unwrap_or_default());
        vec![
            change.to_owned(),
            clock(incident.detected_at).to_string(),
            incident.kind.to_string(),
            root,
            detail,
        ]
    };
    let summary = |incident: &Incident| format!("{}: {}", incident.severity, printable(&incident.title));
    let (mut rows, mut same) = (Vec::new(), 0);
    for change in changes(before, after) {
        match change {
            Change::New(incident) => rows.push(row("new", incident, summary(incident))),
            Change::Gone(incident) => rows.push(row("gone", incident, summary(incident))),
            Change::Both { before, after } => match differences(before, after) {
                detail if detail.is_empty() => same += 1,
                detail => rows.push(row("changed", after, detail)),
            },
        }
    }
    if rows.is_empty() {
        return format!("Against {baseline}, these rules give the same incidents.\n");
    }
    rows.sort_by(|a, b| a[1].cmp(&b[1]));
    let mut text = format!("Against {baseline}:\n{}", columns("  ", &rows));
    if same > 0 {
        let _infallible = writeln!(text, "  and {same} unchanged");
    }
    text
}
