use std::time::Duration;

use fabricscope_model::{Input, Kind, Labels, Resolution, Severity, Signal, Silence, State};

use super::story::Story;
use crate::Engine;

#[test]
fn a_steady_fault_is_announced_only_when_something_changes() {
    let mut story = Story::leaf_spine();
    story.storm(true).run(100).storm(false).run(30);
    let told: Vec<_> = story.changes.iter().map(|change| (change.severity, change.state)).collect();
    assert_eq!(
        told[told.len() - 2..],
        [(Severity::Critical, State::Open), (Severity::Critical, State::Resolved)]
    );
    assert!(told.len() <= 3, "{told:?}");
    let storm = story.only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!(storm.ended_at.unwrap().since(storm.started_at).as_secs(), 100);
}

#[test]
fn a_fault_that_returns_keeps_its_id_and_then_stays_open_through_like_gaps() {
    let mut story = Story::leaf_spine();
    for _ in 0..3 {
        story.storm(true).run(5).storm(false).run(60);
    }
    assert_eq!(story.only(Kind::PauseStorm, "gpu1 eth0").state, State::Open);
    assert_eq!(story.changes.iter().filter(|change| change.state == State::Resolved).count(), 1);
}

#[test]
fn a_fault_that_returns_gently_keeps_its_id_too() {
    let mut story = Story::leaf_spine();
    for _ in 0..2 {
        story.send("leaf1 Ethernet1", 0.6, 0.3).run(30).send("leaf1 Ethernet1", 0.5, 0.0).run(120);
    }
    story.only(Kind::PauseStorm, "gpu1 eth0");
}

#[test]
fn a_restart_after_an_hour_continues_the_storm_and_loses_no_telemetry() {
    let mut story = Story::leaf_spine();
    story.storm(true).run(10);
    story.engine = Engine::restore(&story.engine.save()).unwrap();
    story.now = story.now + Duration::from_secs(3600);
    story.apply(Input::Tick).run(60).only(Kind::PauseStorm, "gpu1 eth0");
    assert!(
        story.changes.iter().all(|change| change.state == State::Open && change.kind == Kind::PauseStorm)
    );
}

#[test]
fn going_blind_is_not_a_recovery() {
    let mut story = Story::leaf_spine();
    story.storm(true).run(10);
    story.silent = story.writers.keys().cloned().collect();
    let raised = story.run(120).raised();
    let found: Vec<_> = raised.iter().map(|incident| (incident.kind, incident.state)).collect();
    assert_eq!(found, [(Kind::PauseStorm, State::Open), (Kind::TelemetryLost, State::Open)]);
}

#[test]
fn many_targets_that_never_answer_are_one_page() {
    let mut story = Story::new();
    for number in 10..40 {
        story.reach(&format!("leaf{number}"), Some("connection refused"), false);
    }
    let lost = story.run(40).only(Kind::TelemetryLost, "leaf10");
    assert_eq!(lost.title, "leaf10 cannot be read: connection refused (as with 29 other devices)");
    assert_eq!(lost.severity, Severity::Critical);
}

#[test]
fn a_target_that_leaves_the_inventory_is_resolved_and_freed() {
    let mut story = Story::new();
    story
        .reach("leaf", None, false)
        .set("leaf Ethernet1", Signal::RxBytes, 1.0)
        .run(5)
        .silent
        .push("leaf".into());
    story.run(40).reach("leaf", None, true).run(305);
    assert_eq!(story.only(Kind::TelemetryLost, "leaf").state, State::Resolved);
    assert_eq!(*story.engine.links(), []);
}

#[test]
fn a_window_on_the_peer_silences_until_the_fault_shows_after_it() {
    let mut story = Story::leaf_spine();
    let (starts_at, ends_at) = (story.now, story.now + Duration::from_secs(20));
    let labels = Labels::from([("rack".into(), "a1".into())]);
    let window = Silence {
        id: "w".into(),
        device: None,
        port: None,
        labels,
        starts_at,
        ends_at,
        comment: String::new(),
    };
    story
        .reach("leaf1", None, false)
        .apply(Input::Silences([window].into()))
        .storm(true)
        .run(10)
        .storm(false)
        .run(15);
    assert!(story.changes.iter().all(|change| change.silenced_by.as_deref() == Some("w")));
    assert_eq!(story.storm(true).run(5).only(Kind::PauseStorm, "gpu1 eth0").silenced_by, None);
}

#[test]
fn an_inventory_that_is_briefly_empty_resolves_nothing() {
    let mut story = Story::leaf_spine();
    let devices: Vec<_> = story.writers.keys().cloned().collect();
    devices.iter().fold(&mut story, |story, device| story.reach(device, None, false)).storm(true).run(10);
    story.silent.clone_from(&devices);
    devices.iter().fold(&mut story, |story, device| story.reach(device, None, true)).run(20).silent.clear();
    devices.iter().fold(&mut story, |story, device| story.reach(device, None, false)).run(60);
    story.only(Kind::PauseStorm, "gpu1 eth0");
    assert!(
        story.changes.iter().all(|change| change.state == State::Open || change.kind != Kind::PauseStorm)
    );
}

#[test]
fn a_device_ends_its_incidents_as_removed_once_it_has_left_both_inventory_and_cabling() {
    let mut story = Story::one_leaf(2);
    story.reach("leaf", None, false).reach("gpu1", None, false).run(10);
    story
        .flap(&["leaf Ethernet1", "gpu1 eth0"], 3)
        .run(60)
        .link_up(&["leaf Ethernet1"], false)
        .silent
        .push("gpu1".into());
    story.reach("gpu1", None, true).run(60);
    assert_eq!(story.only(Kind::LinkFlap, "leaf Ethernet1").state, State::Open);

    let flap = story.plan(&[("leaf Ethernet2", "gpu2 eth0")]).run(60).only(Kind::LinkFlap, "leaf Ethernet1");
    assert_eq!((flap.state, flap.resolution), (State::Resolved, Some(Resolution::Removed)));
}

/// A switch that is in no inventory and is read at these seconds, beside one that is read all the time.
fn read_at(seconds: &[u32], until: u32) -> Story {
    let mut story = Story::new();
    story.send("steady Ethernet1", 0.5, 0.0).send("rare Ethernet1", 0.5, 0.0);
    for second in 0..until {
        story.silent = if seconds.contains(&second) { Vec::new() } else { vec!["rare".into()] };
        story.run(1);
    }
    story
}

#[test]
fn one_short_first_gap_is_not_taken_for_the_interval() {
    for seconds in [[0, 3, 63, 123], [0, 3, 303, 603]] {
        assert_eq!(read_at(&seconds, seconds[3] + 30).changes, []);
    }
}

#[test]
fn silence_is_found_soon_after_a_second_gap_and_at_last_after_only_one() {
    read_at(&[0, 3, 6], 60).only(Kind::TelemetryLost, "rare");
    read_at(&[0, 3], 620).only(Kind::TelemetryLost, "rare");
}
