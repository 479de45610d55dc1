//! An ended incident describes its fault at the worst, whatever its kind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_engine::Engine;
use fabricscope_model::{Evidence, FactKey, Incident, Input, Kind, Origin, Record, State, Time};
use fabricscope_sim::{Scenario, Settings};

use crate::case::Case;

/// An ended incident may fall short of the worst by this share, as like moments count as equally bad.
const TOLERANCE: f64 = 0.1;
/// The same for light, whose loss the engine compares in whole decibels.
const LIGHT_STEP_DB: f64 = 1.0;
/// One scenario for each kind that only probes show.
const PROBED: [&str; 2] = ["black_hole", "standing_queue"];
/// Where switches report their ECN settings, this is a `config_mismatch`, so it runs without them.
const ECN_UNREPORTED: &str = "ecn_off";
const ECN_SETTINGS: [FactKey; 3] = [FactKey::EcnEnabled, FactKey::EcnMinBytes, FactKey::EcnMaxBytes];

/// A measure of the fault itself, signed so that more is worse.
fn badness(kind: Kind, line: &Evidence) -> Option<f64> {
    match &*line.measure {
        "paused_ratio"
        | "pausing_ratio"
        | "waiting_ratio"
        | "watchdog_trips"
        | "link_downs"
        | "down_seconds"
        | "links_down"
        | "silent_seconds"
        | "drops"
        | "crc_errors"
        | "symbol_errors"
        | "fec_uncorrected_codewords"
        | "pre_fec_ber"
        | "temperature_celsius"
        | "cnps_ignored"
        | "cnps_dropped"
        | "probe_loss_ratio"
        | "probe_rtt_seconds"
        | "marks_unanswered" => Some(line.value),
        "tx_utilisation" if kind != Kind::LinkDegraded => Some(line.value),
        "speed_bps" | "pcie_speed_bps" => Some(-line.value),
        "rx_power_dbm" | "tx_power_dbm" if kind == Kind::OpticDegraded => Some(-line.value),
        _ => None,
    }
}

/// Each incident's last state, with every line that it had while it was open.
fn lives(scenario: &str, seed: u64) -> Vec<(Incident, Vec<Evidence>)> {
    let settings = Settings {
        seed,
        mesh: PROBED.contains(&scenario),
        duration: Some(Duration::from_secs(130)),
        // A fault that ends between two readings leaves one that is half recovered.
        fault_start: Some(Duration::from_millis(8_300)),
        fault_length: Some(Duration::from_secs(40)),
        hosts: Some(16),
        spines: Some(2),
        ..Settings::default()
    };
    let origin =
        Arc::new(Origin { fabric: "default".into(), collector: "test".into(), epoch: Time::default() });
    let (mut engine, mut said) = (Engine::new("default".into()), BTreeMap::<_, Vec<_>>::new());
    let rules = "link.quiet_seconds = 30\nerrors.quiet_seconds = 30\ndrops.quiet_seconds = 20";
    let inputs = Case::simulate(scenario, &settings, Duration::from_secs(1)).unwrap().inputs;
    for (at, mut input) in std::iter::once((Time::default(), Input::Rules(rules.into()))).chain(inputs) {
        if let (ECN_UNREPORTED, Input::Batch(batch)) = (scenario, &mut input) {
            batch.facts.retain(|fact| !ECN_SETTINGS.contains(&fact.key));
        }
        let is_tick = matches!(input, Input::Tick);
        engine.apply(&Record { origin: origin.clone(), sequence: 0, at, input });
        for incident in engine.incidents().filter(|incident| is_tick && incident.state == State::Open) {
            let lines = incident.evidence.iter().map(|line| (incident.kind, line.clone()));
            said.entry(incident.id.clone()).or_default().extend(lines);
        }
    }
    let life = |incident: &Incident| {
        let lines = said.remove(&incident.id).unwrap_or_default().into_iter();
        (incident.clone(), lines.filter(|(kind, _)| *kind == incident.kind).map(|(_, line)| line).collect())
    };
    engine.incidents().map(life).collect()
}

#[test]
fn no_ended_incident_reads_better_than_it_did_while_open() {
    let (mut ended, mut failures) = (BTreeSet::new(), Vec::new());
    for (seed, scenario) in (0..).zip(Scenario::list().map(|(name, _)| name).chain(PROBED)) {
        for (incident, said) in lives(scenario, seed) {
            if incident.state == State::Open || incident.members.len() > 1 {
                continue;
            }
            ended.insert(incident.kind);
            for line in &incident.evidence {
                let Some(last) = badness(incident.kind, line) else { continue };
                let is_alike = |other: &&Evidence| {
                    (&other.measure, &other.device, &other.port) == (&line.measure, &line.device, &line.port)
                };
                let slack =
                    if line.measure.ends_with("_dbm") { LIGHT_STEP_DB } else { TOLERANCE * last.abs() };
                let is_worse = |other: &&Evidence| badness(incident.kind, other) > Some(last + slack);
                let worse = said.iter().filter(is_alike).find(is_worse);
                failures.extend(
                    worse.map(|worse| format!("{scenario}: {:?}, but once {:?}", line.text, worse.text)),
                );
            }
        }
    }
    assert_eq!(failures, Vec::<String>::new());
    let unseen: Vec<_> = Kind::ALL.iter().filter(|kind| !ended.contains(kind)).collect();
    // The simulator never mends its cabling.
    assert_eq!(unseen, [&Kind::Miscabled]);
}
