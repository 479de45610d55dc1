//! Incidents and tables as text for a terminal.

use std::fmt::Write;
use std::time::Duration;

use fabricscope_engine::OverrideUse;
use fabricscope_model::{Culprit, Incident, Member, Resolution, State, Time, printable};

/// The most victims, members or modules named in an explanation; the JSON form has them all.
const ITEMS_SHOWN: usize = 8;

/// A time to the second.
pub fn clock(time: Time) -> Time {
    time.floor(Duration::from_secs(1))
}

fn ending(incident: &Incident) -> &'static str {
    match incident.resolution {
        Some(Resolution::Removed) => "removed",
        Some(Resolution::Closed) => "closed",
        _ if incident.merged_into.is_some() => "merged",
        _ => "resolved",
    }
}

/// The first few of `lines`, and then how many more there are.
fn first_few(lines: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = lines.len().saturating_sub(ITEMS_SHOWN);
    lines.take(ITEMS_SHOWN).chain((more > 0).then(|| format!("and {more} more")))
}

fn member_line(member: &Member) -> String {
    let peer = member.peer.as_ref().map(|peer| format!(", cabled to {peer}")).unwrap_or_default();
    let end = member.ended_at.map_or("still open".to_owned(), |end| format!("ended {}", clock(end)));
    format!("{member}{peer}, started {}, {end}", clock(member.started_at))
}

/// One line: when, how urgent, what and where.
pub fn headline(incident: &Incident) -> String {
    let (at, status) = match incident.state {
        State::Open => (incident.detected_at, incident.severity.name()),
        State::Resolved => (incident.ended_at.unwrap_or(incident.detected_at), ending(incident)),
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
    if incident.at_fault != Culprit::Unknown {
        row("at fault", incident.at_fault.name());
    }
    first_few(incident.members_by_urgency().into_iter().map(member_line))
        .for_each(|line| row("member", &line));
    first_few(incident.modules.iter().map(ToString::to_string)).for_each(|line| row("module", &line));
    let was_seen_to_end = !matches!(incident.resolution, Some(Resolution::Removed | Resolution::Closed));
    let ended = if was_seen_to_end { "ended" } else { ending(incident) };
    let end = incident.ended_at.map_or("still open".to_owned(), |end| format!("{ended} {}", clock(end)));
    row(
        "time",
        &format!("started {}, detected {}, {end}", clock(incident.started_at), clock(incident.detected_at)),
    );
    for evidence in &incident.evidence {
        row("evidence", &evidence.text);
    }
    if !incident.affected.is_empty() {
        let shown = incident.affected.iter().take(ITEMS_SHOWN);
        let mut victims =
            shown.map(|port| format!("{} {}", port.device, port.port)).collect::<Vec<_>>().join(", ");
        let more = incident.affected.len().saturating_sub(ITEMS_SHOWN);
        victims.extend((more > 0).then(|| format!(" and {more} more")));
        row("affected", &victims);
    }
    first_few(incident.jobs.iter().map(ToString::to_string)).for_each(|line| row("job", &line));
    for unobserved in &incident.unobserved {
        row("not seen", &unobserved.text);
    }
    row("action", &incident.action);
    for (name, other) in [
        ("merged", &incident.merged_into),
        ("silenced", &incident.silenced_by),
        ("taken by", &incident.acknowledged_by),
    ] {
        other.iter().for_each(|other| row(name, other));
    }
    row("id", id);
    text
}

/// A longer cell, such as a list of thousands of hosts, runs over and pads no other row.
const WIDEST_COLUMN: usize = 250;

/// The warning for an override that applies to nothing in `place`.
pub fn unused_override(OverrideUse { line, devices, flaw, .. }: &OverrideUse, place: &str) -> Option<String> {
    let flaw = flaw.as_ref().map(|flaw| format!(": {}", printable(flaw))).unwrap_or_default();
    (*devices == 0).then(|| format!("the override at line {line} matches nothing in {place}{flaw}"))
}

/// Rows in aligned columns, each line after `indent`.
pub fn columns(indent: &str, rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(WIDEST_COLUMN)).collect();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_removed_group_is_told_with_its_lasting_members_first_and_its_modules() {
        let member = |number: u32| json!({ "device": format!("gpu{number}"), "port": "eth0", "started_at": "10", "ended_at": (number < 10).then_some("20") });
        let incident: Incident = serde_json::from_value(json!({
            "id": "flaps", "fabric": "lab", "kind": "link_flap", "cause": "unknown", "severity": "warning",
            "state": "resolved", "resolution": "removed", "at_fault": "link", "title": "", "action": "",
            "root": { "device": "gpu1", "port": "eth0" }, "started_at": "10", "detected_at": "11", "ended_at": "30",
            "affected": [], "evidence": [], "unobserved": [], "members": (1..=10).map(member).collect::<Vec<_>>(),
            "modules": [{ "device": "gpu1", "port": "eth0", "part": "QDD-400G", "serial": "SN7" }],
        }))
        .unwrap();
        assert!(headline(&incident).contains("REMOVED"));
        let text = explanation(&incident);
        for line in [
            "at fault  link\n  member    gpu10 eth0, started 1970-01-01T00:00:10Z, still open\n",
            "member    and 2 more\n  module    gpu1 eth0: QDD-400G, serial SN7\n",
            "removed 1970-01-01T00:00:30Z",
        ] {
            assert!(text.contains(line), "{text}");
        }
    }
}
