//! Writes `docs/platforms.md` from the built-in profiles, so that the page cannot drift from them.

use fabricscope_model::{FactKey, Protocol, Signal};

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
    for (title, protocol) in [
        ("Switches over gNMI", Protocol::Gnmi),
        ("Switches over SNMP", Protocol::Snmp),
        ("NICs", Protocol::Host),
    ] {
        let summaries = profiles.summaries(protocol);
        page += &format!("\n## {title}\n\n{}", table(&summaries));
        page.extend(summaries.iter().map(notes));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "docs/platforms.md is stale; set UPDATE_DOCS=1");
}
