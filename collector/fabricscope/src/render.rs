//! Incidents and tables as text for a terminal.

use std::fmt::Write;
use std::time::Duration;

use fabricscope_model::{Incident, State, Time, printable};

/// The most victims named in an explanation; the JSON form has them all.
const VICTIMS_SHOWN: usize = 8;

/// A time to the second.
pub fn clock(time: Time) -> Time {
    time.floor(Duration::from_secs(1))
}

/// One line: when, how urgent, what and where.
pub fn headline(incident: &Incident) -> String {
    let (at, status) = match (incident.state, &incident.merged_into) {
        (State::Open, _) => (incident.detected_at, incident.severity.name()),
        (State::Resolved, merged) => (
            incident.ended_at.unwrap_or(incident.detected_at),
            if merged.is_some() { "merged" } else { "resolved" },
        ),
    };
    format!("{}  {:8}  {}  {}", clock(at), status.to_uppercase(), incident.kind, printable(&incident.title))
}

/// The whole incident, as an indented block that ends in a newline.
pub fn explanation(incident: &Incident) -> String {
    let Incident { id, severity, kind, cause, root, .. } = incident;
    let mut text =
        format!("{}  {kind} ({cause})  {}\n", severity.name().to_uppercase(), printable(&incident.title));
    let mut row = |name: &str, value: &str| {
        let _infallible = writeln!(text, "  {name:10}{}", printable(value));
    };
    let mut place =
        [Some(&root.device), root.port.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    place.extend(root.priority.map(|priority| format!(", priority {priority}")));
    place.extend(root.peer.as_ref().map(|peer| format!(", cabled to {peer}")));
    row("root", &place);
    let end = incident.ended_at.map_or("still open".to_owned(), |end| format!("ended {}", clock(end)));
    row(
        "time",
        &format!("started {}, detected {}, {end}", clock(incident.started_at), clock(incident.detected_at)),
    );
    for evidence in &incident.evidence {
        row("evidence", &evidence.text);
    }
    if !incident.affected.is_empty() {
        let shown = incident.affected.iter().take(VICTIMS_SHOWN);
        let mut victims =
            shown.map(|port| format!("{} {}", port.device, port.port)).collect::<Vec<_>>().join(", ");
        let more = incident.affected.len().saturating_sub(VICTIMS_SHOWN);
        victims.extend((more > 0).then(|| format!(" and {more} more")));
        row("affected", &victims);
    }
    for unobserved in &incident.unobserved {
        row("not seen", &unobserved.text);
    }
    row("action", &incident.action);
    for (name, other) in [("merged", &incident.merged_into), ("silenced", &incident.silenced_by)] {
        other.iter().for_each(|other| row(name, other));
    }
    row("id", id);
    text
}

/// Rows in aligned columns, each line after `indent`.
pub fn columns(indent: &str, rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{:width$}  ", printable(cell)));
        format!("{indent}{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// Items with commas between them, in lines of about 100 characters after `indent`.
pub fn wrapped(indent: &str, items: impl Iterator<Item = String>) -> String {
    let mut lines = Vec::<String>::new();
    for item in items.map(|item| printable(&item)) {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < 100 => line.extend([", ", &item]),
            _ => lines.push(format!("{indent}{item}")),
        }
    }
    lines.join(",\n")
}

/// A count with its noun, as `1 device` or `12 devices`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
