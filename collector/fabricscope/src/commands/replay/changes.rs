//! What other rules would have changed.

use std::fmt::Write;

use fabricscope_model::Incident;

use crate::render::{clock, columns, plain};

/// Ids depend on when a fault was first seen, which rules can move, so incidents pair by kind, root and time.
fn same_fault(a: &Incident, b: &Incident) -> bool {
    let ends_before = |a: &Incident, b: &Incident| a.ended_at.is_some_and(|end| end < b.started_at);
    (&a.fabric, a.kind, &a.root.device, &a.root.port) == (&b.fabric, b.kind, &b.root.device, &b.root.port)
        && !ends_before(a, b)
        && !ends_before(b, a)
}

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
pub(super) fn describe(baseline: &str, before: &[Incident], after: &[Incident]) -> String {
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
    let summary = |incident: &Incident| format!("{}: {}", incident.severity, plain(&incident.title));
    let (mut unpaired, mut rows, mut same) = (before.iter().collect::<Vec<_>>(), Vec::new(), 0);
    for incident in after {
        let paired =
            unpaired.iter().position(|earlier| same_fault(earlier, incident)).map(|at| unpaired.remove(at));
        match paired.map(|earlier| differences(earlier, incident)) {
            None => rows.push(row("new", incident, summary(incident))),
            Some(detail) if detail.is_empty() => same += 1,
            Some(detail) => rows.push(row("changed", incident, detail)),
        }
    }
    rows.extend(unpaired.into_iter().map(|incident| row("gone", incident, summary(incident))));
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
