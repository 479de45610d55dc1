//! Writes `docs/platforms.md` from the built-in profiles, so that the page cannot drift from them.

use std::collections::BTreeSet;

use fabricscope_model::{FactKey, Signal};

use super::Profiles;
use crate::profile::{Basis, Output, Summary};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/platforms.md");

const INTRODUCTION: &str = "# Platforms

<!-- Made from the profiles by `UPDATE_DOCS=1 cargo test --workspace`. Edit those, not this page. -->

A mark means that the profile maps the signal or fact. Whether one model and release fills it in is another matter:
`fabricscope probe` shows what a device really gives. **No profile has run against live hardware.** Each rests on one of:

";

/// A few facts that stand for their groups.
const FACTS: [FactKey; 6] = [
    FactKey::NeighborPort,
    FactKey::Description,
    FactKey::ModuleSerial,
    FactKey::RxPowerLowAlarm,
    FactKey::PfcPriorities,
    FactKey::EcnMinBytes,
];

fn row(name: &str, cells: impl Iterator<Item = String>) -> String {
    format!("| {name} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn table(profiles: &[Summary<'_>]) -> String {
    let mut text = row("", profiles.iter().map(|profile| format!("`{}`", profile.name)));
    text += &row("---", profiles.iter().map(|_| ":-:".into()));
    text +=
        &row("Rests on", profiles.iter().map(|profile| profile.about.basis.expect("a basis").to_string()));
    for output in Signal::ALL.iter().copied().map(Output::Signal).chain(FACTS.map(Output::Fact)) {
        let offered = || profiles.iter().map(|profile| profile.outputs.contains(&output));
        if offered().any(|offered| offered) {
            text +=
                &row(&format!("`{output}`"), offered().map(|offered| if offered { "✓" } else { "" }.into()));
        }
    }
    text
}

const COST: &str = "
## What reading costs a switch

These are the most that a profile asks for. Values are the series that it can fill for one port at each interval, with
eight priorities and eight queues. A device also sends the other leaves of each gNMI path: `fabricscope probe` prints
the calls, paths and values a second that one device really gives.
";
/// Priorities, or queues.
const INDEXES: usize = 8;

/// The series that one port can have.
fn series(outputs: impl IntoIterator<Item = Output>) -> usize {
    let count = |output| match output {
        Output::Signal(signal) => signal.dimension().map_or(1, |_| INDEXES),
        Output::Fact(_) => 0,
    };
    BTreeSet::from_iter(outputs).into_iter().map(count).sum()
}

fn costs(profiles: &Profiles) -> String {
    let mut text = COST.to_owned();
    text += "\n| gNMI | Calls | Paths | Values a second for each port, at 1 s | Counters come by |\n|---|--:|--:|--:|---|\n";
    for profile in profiles.gnmi.iter() {
        let (calls, paths, outputs) = profile.dialect.demand();
        let mode = if profile.dialect.polled { "POLL" } else { "STREAM" };
        text += &format!("| `{}` | {calls} | {paths} | {} | {mode} |\n", profile.name, series(outputs));
    }
    text += "\nOne of SONiC's paths is asked for once for each priority group. SNMP sends one request at a time for \
        counters, and\nanother for slow tables.\n";
    text += "\n| SNMP | Tables | Columns | Values for each port and poll | Polled at most every |\n|---|--:|--:|--:|--:|\n";
    for profile in profiles.snmp.iter() {
        let (tables, columns, outputs) = profile.dialect.demand();
        let pace =
            profile.dialect.refresh_seconds.map_or("interval".into(), |seconds| format!("{seconds} s"));
        text += &format!("| `{}` | {tables} | {columns} | {} | {pace} |\n", profile.name, series(outputs));
    }
    text
}

fn notes(Summary { name, about, .. }: &Summary<'_>) -> String {
    let mut text = format!("\n### `{name}`: {}\n\n{}\n", about.title, about.remarks.trim());
    if !about.setup.trim().is_empty() {
        text += &format!("\n```\n{}\n```\n", about.setup.trim());
    }
    if !about.enable.is_empty() {
        text += "\n| If this is missing | Then |\n|---|---|\n";
    }
    for (output, advice) in &about.enable {
        text +=
            &row(&format!("`{output}`"), [advice.trim().replace('\n', "; ").replace('|', "\\|")].into_iter());
    }
    text
}

#[test]
fn the_platforms_page_is_current() {
    let profiles = Profiles::load(None).unwrap();
    let mut page = INTRODUCTION.to_owned();
    page.extend(Basis::ALL.iter().map(|basis| format!("- **{basis}**: {}\n", basis.help())));
    page += &costs(&profiles);
    for (title, summaries) in [
        ("Switches over gNMI", profiles.gnmi.summaries()),
        ("Switches over SNMP", profiles.snmp.summaries()),
        ("NICs", profiles.nic.summaries()),
        ("Exporters", profiles.exporter.summaries()),
    ] {
        page += &format!("\n## {title}\n\n{}", table(&summaries));
        page.extend(summaries.iter().map(notes));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "docs/platforms.md is stale; set UPDATE_DOCS=1");
}
