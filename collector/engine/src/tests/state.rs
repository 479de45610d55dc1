use fabricscope_model::{Kind, Severity, Signal, State, Time};

use super::story::{Story, UPLINK};
use crate::state::{LAYOUT, VERSION};
use crate::{Engine, RestoreError};

const FLAPPING: [&str; 2] = ["leaf2 Ethernet2", "gpu4 eth0"];

fn saved(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/src/tests/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A storm is open, one link has fallen twice, and the uplink's modules have baselines.
fn eventful() -> Story {
    let mut story = Story::leaf_spine().with_optics();
    story.run(60).flap(&FLAPPING, 2).storm(true).run(10);
    story
}

/// Continues `eventful` from a saved engine, after a minute in which the uplink's light fell.
#[track_caller]
fn assert_resumes(saved: &[u8]) {
    let (mut story, engine) = (eventful(), Engine::restore(saved).unwrap());
    let storm = engine.incidents().find(|incident| incident.kind == Kind::PauseStorm).unwrap().id.clone();
    (story.engine, story.changes) = (engine, Vec::new());
    story.now = story.now + std::time::Duration::from_secs(60);
    story.set(UPLINK[0], Signal::OpticRxPowerDbm, -4.0).run(30).flap(&FLAPPING, 1).run(5);

    let mut raised = story.raised();
    raised.sort_by_key(|incident| incident.kind.name());
    let found: Vec<_> = raised.iter().map(|incident| (incident.kind, incident.severity)).collect();
    let expected = [
        (Kind::LinkFlap, Severity::Critical),
        (Kind::OpticDegraded, Severity::Warning),
        (Kind::PauseStorm, Severity::Critical),
    ];
    assert_eq!(found, expected, "{raised:#?}");
    assert_eq!(raised[2].id, storm);
    assert!(story.changes.iter().all(|change| change.state == State::Open), "{:#?}", story.changes);

    let storm = story.storm(false).run(60).engine.incidents().find(|incident| incident.id == storm).unwrap();
    assert_eq!(storm.state, State::Resolved);
}

#[test]
fn version_1_restores_with_its_open_incident() {
    let engine = Engine::restore(&saved("state-1.bin")).unwrap();
    let open: Vec<_> =
        engine.incidents().map(|incident| (incident.kind, incident.state, incident.affected.len())).collect();
    assert_eq!(open, [(Kind::PauseStorm, State::Open, 4)]);
    assert!(engine.incidents().all(|incident| incident.started_at > Time::default()));
    assert!(!engine.resumed_exactly());
}

#[test]
fn version_1_resumes_with_its_incidents_flap_history_and_baselines() {
    assert_resumes(&saved("state-1-history.bin"));
}

#[test]
fn every_layout_of_version_2_resumes_with_the_same() {
    (1..=LAYOUT).for_each(|layout| assert_resumes(&saved(&format!("state-2-layout-{layout}.bin"))));
}

#[test]
fn a_release_with_another_layout_resumes_with_the_same() {
    let mut saved = eventful().engine.save();
    saved[4] = 200;
    let end = saved.len() - 4;
    let sum = crc32fast::hash(&saved[4..end]);
    saved[end..].copy_from_slice(&sum.to_le_bytes());
    assert!(!Engine::restore(&saved).unwrap().resumed_exactly());
    assert_resumes(&saved);
}

/// If this fails, the working memory has changed shape: raise `LAYOUT`, and run it with `NEW_STATE=1` for a new file.
#[test]
fn state_of_this_layout_restores_exactly() {
    let name = format!("state-{VERSION}-layout-{LAYOUT}.bin");
    if std::env::var_os("NEW_STATE").is_some() {
        let path = format!("{}/src/tests/{name}", env!("CARGO_MANIFEST_DIR"));
        let mut file = std::fs::File::create_new(path).unwrap();
        std::io::Write::write_all(&mut file, &eventful().engine.save()).unwrap();
    }
    let engine = Engine::restore(&saved(&name)).unwrap();
    assert!(engine.resumed_exactly() && engine.save() == saved(&name));
}

#[test]
fn damaged_state_and_later_versions_are_refused() {
    let mut saved = Story::leaf_spine().engine.save();
    saved[40] ^= 1;
    assert!(matches!(Engine::restore(&saved), Err(RestoreError::Damaged)));
    assert!(matches!(Engine::restore(&saved[..2]), Err(RestoreError::Damaged)));
    saved[0] = 200;
    assert!(matches!(Engine::restore(&saved), Err(RestoreError::Version(200))));
}
