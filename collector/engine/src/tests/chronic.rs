//! Links whose trouble returns, and what people and repairs do to their incidents.

use fabricscope_model::{
    FactKey, Incident, Input, Kind, Note, NoteKind, PortRef, Resolution, Severity, Signal, State, Work,
};

use super::story::{Story, UPLINK};
use crate::Engine;

const HOUR: u32 = 3600;

fn uplink() -> Story {
    let mut story = Story::cabled(&[(UPLINK[0], UPLINK[1]), ("leaf1 Ethernet1", "gpu1 eth0")]);
    story.run(10);
    story
}

fn falling_every_two_hours(times: u32) -> Story {
    let mut story = uplink();
    (0..times).fold(&mut story, |story, _| story.flap(&UPLINK, 1).run(2 * HOUR));
    story
}

fn note(story: &mut Story, kind: NoteKind, work: Option<Work>) {
    let incident = story.raised().last().map(|incident| incident.id.clone());
    let ports = vec![PortRef::new("leaf1", "Ethernet9"), PortRef::new("spine", "Ethernet1")];
    let note = Note { at: story.now, kind, by: "ada".into(), text: String::new(), incident, ports, work };
    story.apply(Input::Note(note.into())).run(3);
}

fn states(story: &Story) -> Vec<(Severity, Option<Resolution>)> {
    story.raised().iter().map(|incident| (incident.severity, incident.resolution)).collect()
}

fn last(story: &Story) -> &Incident {
    story.raised().pop().unwrap()
}

#[test]
fn a_link_that_falls_every_two_hours_has_one_ticket_which_outlives_a_restart() {
    let mut story = falling_every_two_hours(6);
    story.engine = Engine::restore(&story.engine.save()).unwrap();
    (0..3).fold(&mut story, |story, _| story.flap(&UPLINK, 1).run(2 * HOUR));
    assert_eq!(states(&story), [(Severity::Warning, None)], "{:#?}", story.raised());
    assert_eq!(
        (last(&story).kind, &*last(&story).cause, last(&story).episodes.len()),
        (Kind::LinkFlap, "chronic", 9)
    );
    assert_eq!(states(story.run(25 * HOUR)), [(Severity::Warning, Some(Resolution::Recovered))]);
}

#[test]
fn a_chronic_link_s_burst_still_pages_and_does_not_end_as_a_recovery() {
    let mut story = falling_every_two_hours(6);
    story.flap(&UPLINK, 20).run(HOUR);
    assert_eq!(states(&story), [(Severity::Warning, None), (Severity::Critical, Some(Resolution::Merged))]);
}

#[test]
fn a_new_module_is_not_blamed_and_ends_the_incident_by_staying_clean() {
    let mut story = uplink();
    story.fact(UPLINK[0], FactKey::ModuleSerial, "OLD1").run(60).flap(&UPLINK, 40);
    story.link_up(&UPLINK, false).flap(&UPLINK, 1).run(15).fact(UPLINK[0], FactKey::ModuleSerial, "NEW2");
    assert_eq!(last(story.run(20)).repaired_at, None);
    story.link_up(&UPLINK, true).run(30);
    let incident = last(&story);
    assert!(
        incident.state == State::Open && incident.title.contains("module replaced, clean since"),
        "{incident:#?}"
    );
    assert_eq!(states(story.run(HOUR / 4)), [(Severity::Critical, Some(Resolution::Recovered))]);
}

#[test]
fn a_repair_that_did_not_help_is_not_called_clean() {
    let mut story = uplink();
    note(story.flap(&UPLINK, 40), NoteKind::Repaired, Some(Work::Clean));
    assert!(last(story.run(30)).repaired_at.is_some());
    let incident = last(story.flap(&UPLINK, 10));
    assert_eq!((incident.state, incident.repaired_at), (State::Open, None));
    assert!(
        !incident.title.contains("clean since") && !incident.action.contains("Nothing for now"),
        "{incident:#?}"
    );
}

#[test]
fn a_link_that_is_still_down_after_its_repair_stays_open() {
    let mut story = uplink();
    note(story.link_up(&UPLINK, false).run(120), NoteKind::Repaired, Some(Work::Reseat));
    let incident = last(story.run(HOUR));
    assert_eq!((incident.state, incident.repaired_at), (State::Open, None));
}

#[test]
fn a_closed_incident_stays_closed_until_a_new_sign() {
    let mut story = uplink();
    note(story.flap(&UPLINK, 40), NoteKind::Acknowledged, None);
    assert_eq!(story.changes.last().unwrap().acknowledged_by.as_deref(), Some("ada"));
    note(&mut story, NoteKind::Closed, None);
    let closed = (Severity::Critical, Some(Resolution::Closed));
    assert_eq!(states(story.run(60)), [closed]);
    assert_eq!(states(story.flap(&UPLINK, 10)), [closed, (Severity::Critical, None)]);
}

#[test]
fn closing_does_not_hide_a_fault_that_goes_on() {
    let mut story = uplink();
    note(story.set(UPLINK[0], Signal::CrcErrors, 5000.0).run(60), NoteKind::Closed, None);
    assert_eq!(last(story.run(30)).state, State::Open);
}

#[test]
fn codewords_that_infiniband_resends_now_and_then_raise_nothing() {
    let mut story = uplink();
    UPLINK.iter().fold(&mut story, |story, end| story.fact(end, FactKey::LinkLayer, "infiniband"));
    story.set(UPLINK[0], Signal::SymbolErrors, 0.0);
    story.set(UPLINK[0], Signal::FecUncorrectedCodewords, 0.2).run(600).exactly(&[]);
    story.set(UPLINK[0], Signal::FecUncorrectedCodewords, 5000.0).run(120).only(Kind::LinkErrors, UPLINK[0]);
}
