//! The scorer's own arithmetic, on incidents and inputs that are made for it.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Input, Member, Severity, Signal, Time};
use fabricscope_sim::{Place, Settings, Truth};
use serde_json::json;

use crate::case::{Case, Labels};
use crate::conditions::{Conditions, Profile};
use crate::degrade::Degrader;
use crate::diagnosis::claims;
use crate::harm::{Harm, HarmMeter};
use crate::sight::Sight;
use crate::tally::{Row, Tally};
use crate::trial::mark;

/// 40 s on 16 hosts, with the fault from second 5.
fn simulate(scenario: &str) -> Case {
    let (duration, fault_start) = (Some(Duration::from_secs(40)), Some(Duration::from_secs(5)));
    let settings = Settings { duration, fault_start, hosts: Some(16), ..Settings::default() };
    Case::simulate(scenario, &settings, Duration::from_secs(1)).unwrap()
}

fn measure(scenario: &str) -> (Labels, Vec<Harm>) {
    let Case { labels, inputs } = simulate(scenario);
    let mut meter = HarmMeter::new(&labels);
    inputs.for_each(|(at, input)| meter.take(at, &input));
    let harms = meter.finish(&labels);
    (labels, harms)
}

fn storm(severity: Severity, cause: &str, roots: &[&Place]) -> Incident {
    let at = Time::default();
    let member = |place: &&Place| Member {
        device: place.device.clone(),
        port: place.port.clone(),
        priority: None,
        peer: None,
        started_at: at,
        ended_at: None,
    };
    let incident = json!({
        "id": "1", "fabric": "default", "kind": "pause_storm", "cause": cause, "severity": severity, "state": "open",
        "title": "", "root": roots[0], "started_at": at, "detected_at": at, "affected": [], "evidence": [],
        "unobserved": [], "action": "", "members": roots.iter().map(member).collect::<Vec<_>>(),
    });
    serde_json::from_value(incident).unwrap()
}

fn score(states: Vec<Incident>, (labels, harms): &(Labels, Vec<Harm>), conditions: Conditions) -> Row {
    let changes: Vec<_> = states.into_iter().map(|state| (labels.start, Arc::new(state))).collect();
    let mut tally = Tally::default();
    tally.add("test", mark(claims(&changes), labels, harms, &Sight::new(&conditions, 0, labels)));
    tally.total()
}

#[test]
fn each_member_of_a_group_is_judged_even_if_it_was_let_go() {
    let run = measure("two_storms");
    let (first, second) = (&run.0.truths[0].root, &run.0.truths[1].root);
    let innocent = Place { device: "spine01".into(), port: Some("Ethernet1".into()) };
    let page = |roots: &[&Place]| storm(Severity::Critical, "stuck_nic", roots);
    let row =
        score(vec![page(&[&innocent, first, second]), page(&[first, second])], &run, Conditions::default());
    assert_eq!((row.told, row.extra, row.false_pages, row.false_tickets), (2, 1, 1, 0));
}

#[test]
fn a_ticket_tells_of_a_slow_receiver_but_not_of_a_stuck_nic() {
    for (scenario, told) in [("slow_receiver", 1), ("stuck_nic", 0)] {
        let run = measure(scenario);
        let ticket = storm(Severity::Warning, scenario, &[&run.0.truths[0].root]);
        let row = score(vec![ticket], &run, Conditions::default());
        assert_eq!((row.right, row.told), (1, told), "{scenario}");
    }
}

#[test]
fn unknown_at_a_switch_tells_of_its_fault_only_while_the_switch_is_dark() {
    let run = measure("switch_storm");
    let switch = Place { device: run.0.truths[0].root.device.clone(), port: None };
    for (conditions, told) in [(Profile::DarkRoot.into(), 1), (Conditions::default(), 0)] {
        let row = score(vec![storm(Severity::Critical, "unknown", &[&switch])], &run, conditions);
        assert_eq!((row.faults, row.told, row.false_pages), (1, told, 1 - told));
    }
}

#[test]
fn a_storms_victims_start_at_its_leaf_and_leave_out_another_faults() {
    let (labels, harms) = measure("storm_and_incast");
    let [storm, incast] = [&labels.truths[0].root, &labels.truths[1].root];
    let victims = harms[0].victims.as_ref().unwrap();
    assert!(victims.len() > 4 && victims[0].1.device == storm.device);
    assert!(victims.iter().all(|(port, _)| port.device != incast.device));
}

/// What arrives of a signal at a fault's root.
fn readings(scenario: &str, fault: usize, signal: Signal, conditions: Conditions) -> Vec<(Time, f64)> {
    let Case { labels, inputs } = simulate(scenario);
    let (mut degrader, mut readings) = (Degrader::new(conditions, 1, &labels), Vec::new());
    let Truth { root, .. } = &labels.truths[fault];
    for (at, input) in inputs.flat_map(|(at, input)| degrader.take(at, input)) {
        let Input::Batch(batch) = input else { continue };
        let at_root = batch
            .named()
            .filter(|(series, _)| batch.device == root.device && Some(series.port) == root.port.as_ref());
        let samples = at_root.filter(|(series, _)| series.signal == signal);
        readings.extend(samples.map(|(_, sample)| (at, sample.value.to_f64(signal.kind()))));
    }
    readings
}

#[test]
fn bursts_thin_traffic_and_leave_a_shut_link_shut() {
    let share_left = |fault, signal| {
        let [bursty, steady] = [true, false].map(|bursty| {
            let readings =
                readings("storm_and_incast", fault, signal, Conditions { bursty, ..Conditions::default() });
            readings[35].1 - readings[10].1
        });
        bursty / steady
    };
    assert!((share_left(0, Signal::PfcTxPauseSeconds) - 1.0).abs() < 1e-6);
    assert!((share_left(1, Signal::TxBytes) - 0.3).abs() < 1e-6);
}

#[test]
fn a_usual_switch_refreshes_its_queues_less_often_than_its_ports() {
    let changes = |signal| {
        let readings = readings("incast_pfc_only", 0, signal, Profile::UsualSwitch.into());
        readings.windows(2).filter(|pair| pair[0].1 != pair[1].1).count()
    };
    assert!((17..=20).contains(&changes(Signal::TxBytes)));
    assert!((3..=4).contains(&changes(Signal::EcnMarkedPackets)));
    assert_eq!(changes(Signal::QueueDepthBytes), 0);
}

#[test]
fn an_outage_is_one_long_gap() {
    let readings = readings("stuck_nic", 0, Signal::TxBytes, Profile::Outage.into());
    let gaps = readings.windows(2).map(|pair| pair[1].0.since(pair[0].0).as_secs());
    assert_eq!(gaps.filter(|&gap| gap >= 9).count(), 1);
}
