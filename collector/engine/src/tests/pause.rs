use fabricscope_model::{Culprit, FactKey, Input, Kind, Severity, Signal, State};

use super::story::{SPEED_BPS, Story};

#[test]
fn a_storm_is_one_incident_with_the_path_to_each_victim() {
    let mut story = Story::leaf_spine();
    let storm = story.storm(true).run(5).only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!(
        (&*storm.cause, storm.severity, storm.root.priority),
        ("stuck_nic", Severity::Critical, Some(3))
    );
    assert_eq!(
        storm.title,
        "gpu1 eth0 is pausing leaf1 Ethernet1 on priority 3; 4 ports and 1 host are held up"
    );
    let path: Vec<_> = storm.affected.iter().map(|victim| (&*victim.device, victim.hops)).collect();
    assert_eq!(path, [("leaf1", 1), ("spine", 2), ("leaf2", 3), ("gpu3", 4)]);
}

#[test]
fn a_nic_that_falls_behind_for_a_moment_opens_nothing() {
    let mut story = Story::leaf_spine();
    story.send("leaf1 Ethernet1", 0.2, 0.75).run(2).send("leaf1 Ethernet1", 0.5, 0.0).run(30);
    assert_eq!(story.changes, []);
}

#[test]
fn a_watchdog_trip_and_its_drops_are_the_same_storm() {
    let mut story = Story::leaf_spine();
    let leaf = "leaf1 Ethernet1";
    story
        .set(leaf, Signal::PfcWatchdogTrips, 0.0)
        .set(leaf, Signal::QueueDrops, 0.0)
        .set(leaf, Signal::PfcRxFrames, 0.0)
        .run(2);
    story.storm(true).set(leaf, Signal::PfcRxFrames, 6000.0).run(3);
    story.storm(false).send(leaf, 0.0, 0.0).add(leaf, Signal::PfcWatchdogTrips, 1.0).set(
        leaf,
        Signal::QueueDrops,
        1e5,
    );
    let storm = story.run(90).only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!((storm.state, storm.affected.len()), (State::Open, 4));
    assert!(storm.evidence.iter().any(|line| line.measure == "drops_per_second"), "{storm:#?}");
}

#[test]
fn a_switch_is_accused_only_when_none_of_its_egress_ports_is_paused() {
    let mut story = Story::leaf_spine();
    story.storm(true).send("leaf1 Ethernet1", 0.5, 0.0);
    assert_eq!(story.run(8).only(Kind::PauseStorm, "leaf1 Ethernet9").cause, "switch");
}

#[test]
fn pause_from_a_silent_switch_is_placed_at_or_beyond_it() {
    let mut story = Story::leaf_spine();
    story.silent.extend(["leaf1".into(), "gpu1".into()]);
    let storm = story.apply(Input::Rules("disable = ['telemetry_lost']".into())).run(30).storm(true).run(10);
    let storm = storm.only(Kind::PauseStorm, "leaf1 Ethernet9");
    assert_eq!((&*storm.cause, &*storm.unobserved[0].device), ("unknown", "leaf1"));
}

#[test]
fn link_wide_pause_time_shows_a_storm_too() {
    let mut story = Story::leaf_spine();
    story.set("leaf1 Ethernet1", Signal::PauseRxSeconds, 0.0).run(2);
    story.send("leaf1 Ethernet1", 0.0, 0.0).set("leaf1 Ethernet1", Signal::PauseRxSeconds, 1.0);
    assert_eq!(story.run(5).only(Kind::PauseStorm, "gpu1 eth0").root.priority, None);
}

#[test]
fn a_rule_for_one_port_leaves_the_others_alone() {
    let mut story = Story::leaf_spine();
    story.apply(Input::Rules(
        "[[override]]\ndevice = 'gpu1'\nport = 'eth*'\npause.noticed_ratio = 0.5".into(),
    ));
    story.send("leaf1 Ethernet1", 0.6, 0.3).send("leaf2 Ethernet1", 0.6, 0.3).run(20);
    assert_eq!(story.only(Kind::PauseStorm, "gpu3 eth0").cause, "slow_receiver");
}

#[test]
fn a_port_that_counts_no_pause_is_blamed_only_while_its_device_answers() {
    for (silent, causes) in [(None, vec!["pfc_ignored"]), (Some("spine"), vec![])] {
        let mut story = Story::leaf_spine();
        story.set("spine Ethernet1", Signal::PfcRxFrames, 0.0);
        story.set("leaf1 Ethernet9", Signal::PfcTxFrames, 0.0).run(3);
        story.silent.extend(silent.map(Into::into));
        story.set("leaf1 Ethernet9", Signal::PfcTxFrames, 50.0).run(60);
        let mismatches = story.engine.incidents().filter(|incident| incident.kind == Kind::ConfigMismatch);
        assert_eq!(mismatches.map(|incident| &*incident.cause).collect::<Vec<_>>(), causes);
    }
}

#[test]
fn an_incident_says_whether_a_host_or_a_switch_is_at_fault() {
    let mut story = Story::leaf_spine();
    assert_eq!(story.storm(true).run(8).raised()[0].at_fault, Culprit::Host);
    let mut story = Story::leaf_spine();
    assert_eq!(
        story.storm(true).send("leaf1 Ethernet1", 0.5, 0.0).run(8).raised()[0].at_fault,
        Culprit::Switch
    );
}

#[test]
fn advice_on_infiniband_speaks_of_no_pfc_watchdog() {
    let mut story = Story::one_leaf(2);
    story.omit(Signal::PfcRxPauseSeconds).fact("leaf Ethernet1", FactKey::XmitWaitTickBytes, "8");
    story.set("leaf Ethernet1", Signal::IbXmitWaitTicks, 0.0).run(10);
    story.set("leaf Ethernet1", Signal::TxBytes, 0.0).set(
        "leaf Ethernet1",
        Signal::IbXmitWaitTicks,
        SPEED_BPS / 64.0,
    );
    let stall = story.run(10).only(Kind::CreditStall, "gpu1 eth0");
    assert!(!stall.action.contains("watchdog") && !stall.action.contains("PFC"), "{}", stall.action);
}

#[test]
fn switches_that_return_one_by_one_in_a_storm_are_not_accused() {
    let mut story = Story::leaf_spine();
    story.storm(true).run(10).silent = story.writers.keys().cloned().collect();
    story.apply(Input::Rules("disable = ['telemetry_lost']".into())).run(60);
    for device in ["gpu3", "leaf2", "gpu4", "spine", "gpu2", "leaf1", "gpu1"] {
        story.run(5).silent.retain(|silent| silent != device);
    }
    story.run(30).only(Kind::PauseStorm, "gpu1 eth0");
    assert!(story.changes.iter().all(|change| change.state == State::Open));
}
