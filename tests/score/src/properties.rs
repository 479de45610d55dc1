//! What must not change a diagnosis, and a seeded sample of the published scores.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_engine::Engine;
use fabricscope_model::{
    Batch, BatchWriter, Incident, Input, Kind, Name, Origin, Record, Series, Severity, Time, Value,
};
use fabricscope_sim::{Scenario, Settings};
use proptest::prelude::*;

use crate::case::Case;
use crate::chance::chance;
use crate::conditions::Degradation;
use crate::pods;
use crate::scores::{Plan, Scores, Way};
use crate::tally::Row;

const SECOND: Duration = Duration::from_secs(1);

type Inputs = Vec<(Time, Input)>;

/// A small, short run, so that a debug build can afford many.
fn small(seed: u64, seconds: u64) -> Settings {
    let (duration, fault_start) = (Some(Duration::from_secs(seconds)), Some(Duration::from_secs(8)));
    Settings { seed, duration, fault_start, hosts: Some(16), spines: Some(2), ..Settings::default() }
}

fn inputs(scenario: &str, seed: u64) -> Inputs {
    Case::simulate(scenario, &small(seed, 24), SECOND).unwrap().inputs.collect()
}

/// Every change, and then every incident; the engine is saved and restored before input `restart`.
fn diagnose(inputs: Inputs, restart: Option<usize>) -> Vec<Incident> {
    let origin =
        Arc::new(Origin { fabric: "default".into(), collector: "test".into(), epoch: Time::default() });
    let (mut engine, mut changes) = (Engine::new("default".into()), Vec::new());
    for (position, (at, input)) in inputs.into_iter().enumerate() {
        if restart == Some(position) {
            engine = Engine::restore(&engine.save()).unwrap();
        }
        changes.extend(engine.apply(&Record { origin: origin.clone(), sequence: 0, at, input }));
    }
    changes.extend(engine.incidents().cloned());
    changes
}

fn edit_batches(mut inputs: Inputs, mut edit: impl FnMut(Time, &mut Batch)) -> Inputs {
    for (at, input) in &mut inputs {
        if let Input::Batch(batch) = input {
            edit(*at, batch);
        }
    }
    inputs
}

fn edit_counters(inputs: Inputs, mut edit: impl FnMut(Time, &Name, Series<'_>, u64) -> u64) -> Inputs {
    edit_batches(inputs, |at, batch| {
        for sample in &mut batch.samples {
            let series = batch.layout.series(sample.series);
            if series.signal.is_cumulative() {
                sample.value = Value::counter(edit(at, &batch.device, series, sample.value.as_counter()));
            }
        }
    })
}

fn rename(mut inputs: Inputs, name: impl Fn(&str) -> Name) -> Inputs {
    inputs.iter_mut().for_each(|(_, input)| pods::rename(input, &name));
    inputs
}

fn alone(degradations: &[Degradation]) -> Plan {
    Plan { ways: degradations.iter().copied().map(Way::Alone).collect(), repeats: 1, interval: SECOND }
}

fn any_scenario() -> impl Strategy<Value = &'static str> {
    proptest::sample::select(Scenario::list().map(|(name, _)| name).collect::<Vec<_>>())
}

/// What is found only if each device clears its counters once, other than passing queues.
fn opened_by_resets(scenario: &str, seed: u64) -> Vec<(Kind, Severity)> {
    let inputs = inputs(scenario, seed);
    let (start, mut cleared) = (inputs[0].0, BTreeMap::new());
    let reset = |at: Time, device: &Name, series: Series<'_>, total: u64| {
        if at.since(start).as_secs_f64() < 2.0 + 15.0 * chance(seed, device, 0) {
            return total + 1_000_000;
        }
        total
            - *cleared
                .entry((device.clone(), series.port.clone(), series.signal, series.index))
                .or_insert(total)
    };
    let roots = |inputs| diagnose(inputs, None).into_iter().map(|i| (i.kind, i.severity)).collect::<Vec<_>>();
    let (mut with_resets, without) = (roots(edit_counters(inputs.clone(), reset)), roots(inputs));
    let is_passing = |found| matches!(found, (Kind::Congestion | Kind::EcmpImbalance, Severity::Info));
    with_resets.retain(|&found| !without.contains(&found) && !is_passing(found));
    with_resets
}

#[test]
fn a_switch_whose_counters_are_cleared_is_not_taken_to_mark_nothing() {
    for seed in [59, 66, 1141, 8_058_138_127_998_132_333, 12_703_747_813_548_183_795] {
        assert_eq!(opened_by_resets("healthy_pfc_only", seed), [], "{seed}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(4),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    /// Names only choose between roots that are equally right, so faults that have one right root are used.
    #[test]
    fn device_names_do_not_matter(
        scenario in proptest::sample::select(vec![
            "stuck_nic", "two_storms", "slow_receiver", "switch_storm", "incast", "credit_stall", "storm_and_flap",
            "dying_laser", "corrupt_link", "headroom_drops", "switch_down", "cnp_ignored", "healthy_pfc_only",
        ]),
        seed: u64,
    ) {
        let scrambled = |name: &str| Name::from(format!("x{:.0}-{name}", chance(seed, name, 0) * 1e6));
        let verdicts = |inputs, name: &dyn Fn(&str) -> Name| {
            let raised = diagnose(inputs, None).into_iter().filter(|incident| incident.severity > Severity::Info);
            let verdict = |i: Incident| (i.detected_at, name(&i.root.device), i.root.port, i.kind, i.cause, i.severity, i.affected.len());
            raised.map(verdict).collect::<std::collections::BTreeSet<_>>()
        };
        let inputs = inputs(scenario, seed);
        prop_assert_eq!(verdicts(rename(inputs.clone(), scrambled), &|name| name.into()), verdicts(inputs, &scrambled));
    }

    #[test]
    fn the_order_of_devices_within_an_interval_does_not_matter(scenario in any_scenario(), seed: u64) {
        let inputs = inputs(scenario, seed);
        let mut shuffled = inputs.clone();
        for interval in shuffled.split_mut(|(_, input)| matches!(input, Input::Tick)) {
            let step = interval.first().map_or(0, |(at, _)| at.nanos());
            interval.sort_by_key(|(_, input)| match input {
                Input::Batch(batch) => (chance(seed, &batch.device, step) * 1e9) as u64 + 1,
                _ => 0,
            });
        }
        prop_assert_eq!(diagnose(shuffled, None), diagnose(inputs, None));
    }

    #[test]
    fn counter_offsets_do_not_matter(scenario in any_scenario(), seed: u64) {
        let inputs = inputs(scenario, seed);
        let offset = |_, device: &Name, series: Series<'_>, total| {
            total + (chance(seed, device, series.signal as i64) * 2f64.powi(62)) as u64
        };
        prop_assert_eq!(diagnose(edit_counters(inputs.clone(), offset), None), diagnose(inputs, None));
    }

    #[test]
    fn a_counter_reset_alone_opens_nothing(
        scenario in proptest::sample::select(vec!["healthy", "healthy_pfc_only", "healthy_infiniband"]),
        seed: u64,
    ) {
        prop_assert_eq!(opened_by_resets(scenario, seed), []);
    }

    #[test]
    fn a_restored_engine_continues_exactly(scenario in any_scenario(), seed: u64, restart: proptest::sample::Index) {
        let inputs = inputs(scenario, seed);
        prop_assert_eq!(diagnose(inputs.clone(), Some(restart.index(inputs.len()))), diagnose(inputs, None));
    }

    #[test]
    fn the_numbering_of_series_and_their_split_into_batches_do_not_matter(scenario in any_scenario(), seed: u64) {
        let inputs = inputs(scenario, seed);
        let (mut split, mut writers) = (Vec::new(), BTreeMap::new());
        for (at, input) in inputs.clone() {
            let Input::Batch(batch) = input else {
                split.push((at, input));
                continue;
            };
            let writer = writers.entry(batch.device.clone()).or_insert_with(|| BatchWriter::new(batch.device.clone(), batch.protocol));
            batch.facts.iter().rev().for_each(|fact| writer.relay_fact(fact.clone()));
            let samples: Vec<_> = batch.named().collect();
            for part in samples.rchunks(1 + samples.len() / 3) {
                part.iter().rev().for_each(|(series, sample)| writer.sample(series.port, series.signal, series.index, sample.value));
                split.push((at, Input::Batch(writer.take(batch.device_time))));
            }
        }
        prop_assert_eq!(diagnose(split, None), diagnose(inputs, None));
    }
}

#[test]
fn a_seeded_sample_of_every_scenario_is_diagnosed_rightly() {
    let mut scores = Scores::default();
    for (seed, (scenario, _)) in (0..).zip(Scenario::list()) {
        scores.add_simulation(scenario, &small(seed, 45), &alone(&[Degradation::None])).unwrap();
    }
    let tally = &scores.degradations[&Degradation::None];
    // These runs are half as long as the published ones, which is short for the slowest kinds.
    let Row { faults, right, extra, extra_critical, .. } = tally.total();
    assert!(faults > 50 && faults - right <= 1 && extra <= 2 && extra_critical == 0, "{:#?}", tally.failures);
}

#[test]
fn storms_are_rooted_under_every_degradation() {
    let mut scores = Scores::default();
    scores.add_simulation("stuck_nic", &small(1, 100), &alone(Degradation::ALL)).unwrap();
    for (way, tally) in &scores.degradations {
        assert!(tally.total().right == 1 && tally.total().extra == 0, "{way}: {:#?}", tally.failures);
    }
}

fn assert_one_right_incident(scenario: &str, seed: u64, way: Degradation) {
    let mut scores = Scores::default();
    scores.add_simulation(scenario, &Settings { seed, ..Settings::default() }, &alone(&[way])).unwrap();
    let tally = &scores.degradations[&way];
    assert_eq!((tally.total().right, tally.total().extra), (1, 0), "{:#?}", tally.failures);
}

#[test]
fn drops_behind_a_wrong_setting_are_no_incident_of_their_own_while_it_lasts_or_after() {
    assert_one_right_incident("pfc_mismatch", 1_000_040, Degradation::None);
}

#[test]
fn a_stuck_nic_on_an_unknown_link_is_no_deadlock() {
    assert_one_right_incident("stuck_nic", 2_000_460, Degradation::MissingLinks);
}
