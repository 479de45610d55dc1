use fabricscope_model::{Incident, Kind, Signal, State};

use super::story::{SPEED_BPS, Story, UPLINK};

#[track_caller]
fn value(incident: &Incident, measure: &str) -> f64 {
    let line = incident.evidence.iter().find(|line| line.measure == measure);
    line.unwrap_or_else(|| panic!("no {measure} in {incident:#?}")).value
}

#[test]
fn a_storm_that_weakens_is_current_while_open_and_ends_with_its_worst_pause_and_all_its_trips() {
    let (mut story, port) = (Story::leaf_spine(), "leaf1 Ethernet1");
    story.set(port, Signal::PfcWatchdogTrips, 0.0).run(3).storm(true).run(10);
    story.send(port, 0.25, 0.5).run(2).add(port, Signal::PfcWatchdogTrips, 2.0).run(2);
    let told = |story: &Story| {
        let storm = story.only(Kind::PauseStorm, "gpu1 eth0");
        (
            storm.state,
            ["paused_ratio", "rx_utilisation", "watchdog_trips"].map(|measure| value(storm, measure)),
        )
    };
    assert_eq!(told(&story), (State::Open, [0.5, 0.25, 2.0]));
    assert_eq!(told(story.storm(false).run(120)), (State::Resolved, [1.0, 0.0, 2.0]));
}

#[test]
fn an_end_that_is_read_as_the_storm_lets_go_is_quoted_at_its_worst() {
    let mut story = Story::leaf_spine();
    story.set("gpu1 eth0", Signal::PfcTxPauseSeconds, 0.0).run(3);
    story.set("gpu1 eth0", Signal::PfcTxPauseSeconds, 1.0).storm(true).run(10);
    story.set("gpu1 eth0", Signal::PfcTxPauseSeconds, 0.25).run(1);
    story.set("gpu1 eth0", Signal::PfcTxPauseSeconds, 0.0).storm(false).run(15);
    let waiting = story.only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!((waiting.state, value(waiting, "pausing_ratio")), (State::Open, 1.0));
    let storm = story.run(75).only(Kind::PauseStorm, "gpu1 eth0");
    assert_eq!((storm.state, value(storm, "pausing_ratio")), (State::Resolved, 1.0));
}

#[test]
fn a_slow_link_has_its_present_speed_while_open_and_its_lowest_once_ended() {
    let mut story = Story::leaf_spine();
    let mut run_at = |share: f64| {
        UPLINK.iter().fold(&mut story, |story, port| {
            story.set(port, Signal::SpeedBps, share * SPEED_BPS).send(port, 0.1, 0.0)
        });
        let incident = story.run(90).only(Kind::LinkDegraded, UPLINK[0]);
        (incident.state, (value(incident, "speed_bps") / 1e9).round())
    };
    assert_eq!(
        [0.25, 0.5, 1.0].map(&mut run_at),
        [(State::Open, 25.0), (State::Open, 50.0), (State::Resolved, 25.0)]
    );
}

#[test]
fn a_deadlock_that_lets_go_in_mid_second_ends_with_its_full_pause() {
    let ring = [
        ("s1 Ethernet1", "s2 Ethernet2"),
        ("s2 Ethernet1", "s3 Ethernet2"),
        ("s3 Ethernet1", "s1 Ethernet2"),
    ];
    let mut story = Story::cabled(&ring);
    for (utilisation, paused, seconds) in [(0.5, 0.0, 10), (0.0, 1.0, 20), (0.0, 0.875, 1), (0.5, 0.0, 120)] {
        ring.iter().fold(&mut story, |story, (port, _)| story.send(port, utilisation, paused)).run(seconds);
    }
    let [deadlock] = story.raised()[..] else { panic!("{:#?}", story.raised()) };
    assert_eq!((deadlock.kind, deadlock.state), (Kind::PfcDeadlock, State::Resolved));
    assert_eq!(value(deadlock, "paused_ratio"), 1.0);
}
