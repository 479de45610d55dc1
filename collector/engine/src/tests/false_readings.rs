use fabricscope_model::{FactKey, Incident, Kind, Severity, Signal};

use super::story::{Story, UPLINK};

const PORT: &str = "leaf1 Ethernet1";

/// A port with a past: pause, falls and errors from long ago.
fn with_old_counts() -> Story {
    let mut story = Story::cabled(&[(PORT, "gpu1 eth0")]);
    story.add(PORT, Signal::PfcRxPauseSeconds, 40.0).add(PORT, Signal::LinkDowns, 7.0);
    story.add(PORT, Signal::CrcErrors, 9000.0).add(PORT, Signal::PfcWatchdogTrips, 3.0).run(20);
    story
}

#[test]
fn zeros_for_a_sample_or_two_open_nothing() {
    for samples in [1, 2] {
        let mut story = with_old_counts();
        story.zeroed.push(PORT.into());
        story.run(samples).zeroed.clear();
        assert_eq!(story.run(60).changes, []);
    }
}

#[test]
fn a_fault_shows_after_a_real_clear() {
    let mut story = with_old_counts();
    story.clear(PORT).run(5).exactly(&[]);
    assert_eq!(story.send(PORT, 0.0, 1.0).run(5).only(Kind::PauseStorm, "gpu1 eth0").cause, "stuck_nic");
}

#[test]
fn cached_bytes_beside_fresh_pause_frames_are_no_stall() {
    let mut story = Story::one_leaf(2);
    story.omit(Signal::PfcRxPauseSeconds).refresh.insert(Signal::TxBytes, 3);
    for port in ["leaf Ethernet1", "leaf Ethernet2"] {
        story.set(port, Signal::TxBytes, 0.9 * 12.5e9).set(port, Signal::PfcRxFrames, 4000.0);
    }
    assert!(story.run(120).raised().iter().all(|incident| incident.cause != "stuck_nic"));
    story.set("leaf Ethernet1", Signal::TxBytes, 0.0).run(15);
    assert!(story.raised().iter().any(|incident| incident.cause == "stuck_nic"));
}

#[test]
fn a_jump_that_no_link_could_count_opens_nothing() {
    let mut story = with_old_counts();
    for _ in 0..5 {
        story.add(PORT, Signal::CrcErrors, 1e15).add(PORT, Signal::PfcRxPauseSeconds, 1e6).run(20);
    }
    story.exactly(&[]);
}

#[test]
fn a_module_reading_that_is_impossible_or_does_not_last_opens_nothing() {
    let readings = [
        (Signal::OpticTemperatureCelsius, 40.0, 255.0, 60),
        (Signal::OpticTemperatureCelsius, 40.0, 85.0, 2),
        (Signal::OpticRxPowerDbm, -1.0, -9.0, 2),
        (Signal::OpticRxPowerDbm, -1.0, -40.0, 60),
        (Signal::OpticRxPowerDbm, -1.0, 8.0, 2),
    ];
    for (signal, usual, false_one, seconds) in readings {
        let mut story = Story::leaf_spine().with_optics();
        story.set(UPLINK[0], signal, usual).run(10).set(UPLINK[0], signal, false_one).run(seconds);
        story.set(UPLINK[0], signal, usual).run(60).exactly(&[]);
    }
}

#[test]
fn a_module_that_stays_hot_is_a_ticket() {
    let mut story = Story::leaf_spine().with_optics();
    story.set(UPLINK[0], Signal::OpticTemperatureCelsius, 60.0).run(10);
    story.set(UPLINK[0], Signal::OpticTemperatureCelsius, 78.0).run(20).only(Kind::OpticDegraded, UPLINK[0]);
}

#[test]
fn a_module_that_is_fitted_but_not_in_use_opens_nothing() {
    let (mut story, spare) = (Story::leaf_spine(), "leaf1 Ethernet20");
    story.link_up(&[spare], false).fact(spare, FactKey::TxPowerLowWarning, "-5");
    story.set(spare, Signal::OpticTxPowerDbm, -9.0).set(spare, Signal::OpticRxPowerDbm, -18.0).run(600);
    assert_eq!(story.changes, []);
}

#[test]
fn a_switch_whose_counters_freeze_in_a_storm_is_not_accused() {
    let mut story = Story::leaf_spine();
    story.storm(true).run(20);
    let ports = ["leaf2 Ethernet1", "leaf2 Ethernet2", "leaf2 Ethernet9"];
    ports.iter().fold(&mut story, |story, port| story.send(port, 0.0, 0.0)).run(7);
    story.add("leaf2 Ethernet9", Signal::PfcRxPauseSeconds, 7.0).storm(true).run(20);
    story.only(Kind::PauseStorm, "gpu1 eth0");
}

const HELD: [&str; 4] = ["leaf1 Ethernet1", "spine Ethernet1", "leaf2 Ethernet9", "gpu3 eth0"];

fn distrusts_pause_time(story: &Story, device: &str) -> bool {
    let is_told = |incident: &&Incident| incident.cause == "false_pause_time";
    story.engine.incidents().filter(is_told).any(|incident| &*incident.root.device == device)
}

#[test]
fn a_storm_is_found_from_frames_where_milliseconds_were_taken_for_microseconds() {
    let mut story = Story::leaf_spine();
    for port in HELD {
        story.send(port, 0.0, 0.001).set(port, Signal::PfcRxFrames, 6000.0);
    }
    story.run(20).only(Kind::PauseStorm, "gpu1 eth0");
    assert!(distrusts_pause_time(&story, "leaf1"));
}

#[test]
fn pause_time_that_outruns_the_clock_or_its_frames_pages_nobody() {
    for (seconds, frames) in [(4.0, 4000.0), (0.9, 100.0)] {
        let mut story = Story::leaf_spine();
        story.send(HELD[0], 0.5, seconds).set(HELD[0], Signal::PfcRxFrames, frames);
        assert!(story.run(60).changes.iter().all(|change| change.severity < Severity::Critical), "{seconds}");
        assert!(distrusts_pause_time(&story, "leaf1"), "{seconds}");
    }
}

#[test]
fn true_pause_time_is_believed_however_light_or_heavy() {
    for (seconds, frames) in [(1.0, 6000.0), (0.004, 4000.0), (0.0001, 100.0), (0.0, 10.0)] {
        let mut story = Story::leaf_spine();
        story.send(HELD[0], 0.5 * (1.0 - seconds), seconds).set(HELD[0], Signal::PfcRxFrames, frames);
        assert!(!distrusts_pause_time(story.run(30), "leaf1"), "{seconds}");
    }
}
