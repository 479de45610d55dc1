//! Sets two measured windows against each other.

use std::collections::BTreeSet;

use fabricscope_model::{FactKey, Name, PortRef, Severity, Signal};

use super::measure::{Growth, Histogram, Port, Rate};
use super::probing;
use super::result::{FactChange, Findings, Judgement, Overview, Pair, PortChange};
use super::side::{Facts, Side};

const RATES: [(Rate, &str); 8] = [
    (Rate::Errors, "errors_per_second"),
    (Rate::FecCorrections, "fec_corrected_codewords_per_second"),
    (Rate::LinkDowns, "link_downs_per_second"),
    (Rate::Drops, "drops_per_second"),
    (Rate::Retransmits, "retransmits_per_second"),
    (Rate::Marks, "ecn_marks_per_second"),
    (Rate::PauseFrames, "pause_frames_per_second"),
    (Rate::Paused, "paused_ratio"),
];
/// Healthy ports discard a stray packet now and then.
const STRAY_DROPS: f64 = 10.0;
/// Healthy bursts move a port's paused time by less than this.
const PAUSED_STEP: f64 = 0.2;
const LIGHT_STEP_DB: f64 = 3.0;

fn per_second(growth: Growth) -> f64 {
    growth.amount / growth.seconds
}

/// The most events that are no worse than the `expected` number.
pub(super) fn chance_bound(expected: f64) -> f64 {
    2.0 * expected + 3.0 * expected.sqrt()
}

/// Whether the step from `a` to `b` is for the worse by more than chance explains.
fn rate_is_worse(rate: Rate, a: Growth, b: Growth) -> bool {
    let bound = chance_bound(per_second(a) * b.seconds);
    match rate {
        Rate::Errors | Rate::LinkDowns => b.amount > bound,
        Rate::Drops => b.amount > bound + STRAY_DROPS,
        Rate::Paused => per_second(b) > per_second(a) + PAUSED_STEP,
        // These follow the load, or are the fabric doing its job.
        Rate::FecCorrections | Rate::Retransmits | Rate::Marks | Rate::PauseFrames => false,
    }
}

/// The measures on which port `b` is worse than port `a`, with their values there.
fn worse_measures(a: &Port, b: &Port) -> Vec<(&'static str, f64, f64)> {
    let rates = RATES.into_iter().filter_map(|(rate, name)| {
        let (a, b) = a.growth(rate).zip(b.growth(rate))?;
        rate_is_worse(rate, a, b).then(|| (name, per_second(a), per_second(b)))
    });
    let steps = [
        (Signal::LinkUp, 0.0),
        (Signal::SpeedBps, 0.0),
        (Signal::PcieSpeedBps, 0.0),
        (Signal::OpticRxPowerDbm, LIGHT_STEP_DB),
    ];
    let shut_down = b.lowest(Signal::AdminUp) == Some(0.0);
    let gauges = steps.into_iter().filter_map(|(signal, step)| {
        let (a, b) = a.lowest(signal).zip(b.lowest(signal))?;
        (b < a - step && !shut_down).then_some((signal.name(), a, b))
    });
    rates.chain(gauges).chain(a.probing.worse_in(&b.probing)).collect()
}

/// Thinning keeps peaks and drops ordinary readings, so only a side that `is_full` has percentiles.
fn fabric_measures(common: &[(&PortRef, [&Port; 2])], is_full: [bool; 2]) -> Vec<Pair> {
    let pair = |measure: String, [before, after]: [Option<f64>; 2]| Pair { measure, before, after };
    let mut pairs = Vec::new();
    for (rate, name) in RATES {
        let total = |side: usize| {
            let rates: Vec<f64> =
                common.iter().filter_map(|(_, ports)| ports[side].growth(rate)).map(per_second).collect();
            let shares = if rate == Rate::Paused { rates.len() as f64 } else { 1.0 };
            (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / shares)
        };
        pairs.push(pair(name.to_owned(), [0, 1].map(total)));
    }
    let mut percentiles = |name: &str, of_port: fn(&Port) -> &Histogram| {
        let mut merged = [Histogram::default(), Histogram::default()];
        for (_, ports) in common {
            merged.iter_mut().zip(ports).for_each(|(all, port)| all.merge(of_port(port)));
        }
        pairs.extend([50, 95, 99].map(|percent| {
            pair(
                format!("{name}_p{percent}"),
                [0, 1].map(|side| merged[side].percentile(percent).filter(|_| is_full[side])),
            )
        }));
    };
    percentiles("utilisation", |port| &port.utilisation);
    percentiles("queue_depth_bytes", |port| &port.queue_depth);
    let nics: Vec<_> = common.iter().map(|(_, ports)| ports.map(|port| &port.probing)).collect();
    pairs.extend(probing::fabric_measures(&nics));
    pairs
}

/// Only devices that state facts on both sides are compared, since silence is not a change. The mesh's count
/// apart, as a counter file holds no others.
fn fact_changes(before: &Facts, after: &Facts) -> Vec<FactChange> {
    let [earlier, later] = [before, after]
        .map(|facts| facts.keys().map(|key| (&key.0, key.2.is_of_mesh())).collect::<BTreeSet<_>>());
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changed = keys.into_iter().filter(|&key| {
        let source = (&key.0, key.2.is_of_mesh());
        earlier.contains(&source) && later.contains(&source) && before.get(key) != after.get(key)
    });
    let change = |key: &(Name, Option<Name>, FactKey, Option<u8>)| {
        let (device, port, fact, index) = key.clone();
        FactChange {
            device,
            port,
            fact,
            index,
            before: before.get(key).cloned(),
            after: after.get(key).cloned(),
        }
    };
    changed.map(change).collect()
}

/// What is worse, what is better and what has changed.
pub fn compare(before: &Side, after: &Side) -> Findings {
    let common: Vec<_> =
        before.ports.iter().filter_map(|(name, port)| Some((name, [port, after.ports.get(name)?]))).collect();
    let (mut worse, mut better) = (Vec::new(), Vec::new());
    for &(port, [earlier, later]) in &common {
        let change = |measure: &str, before, after| PortChange {
            port: port.clone(),
            pair: Pair { measure: measure.to_owned(), before: Some(before), after: Some(after) },
        };
        worse.extend(
            worse_measures(earlier, later)
                .into_iter()
                .map(|(name, before, after)| change(name, before, after)),
        );
        better.extend(
            worse_measures(later, earlier)
                .into_iter()
                .map(|(name, after, before)| change(name, before, after)),
        );
    }
    let has = |port: &Port, rate| port.growth(rate).is_some();
    let lost = |(name, earlier): &(&PortRef, &Port)| {
        after.ports.get(*name).is_none_or(|later| {
            RATES.iter().any(|&(rate, _)| has(earlier, rate) && !has(later, rate))
                || earlier.probing.is_lost_in(&later.probing)
        })
    };
    let unobserved: Vec<PortRef> = before.ports.iter().filter(lost).map(|(name, _)| name.clone()).collect();
    let [earlier, later] = [before, after].map(|side| Overview {
        from: side.span.0,
        to: side.span.1,
        ports: side.ports.len(),
        incidents: side
            .incidents
            .iter()
            .filter(|one| one.severity > Severity::Info && one.merged_into.is_none())
            .cloned()
            .collect(),
        thinned: side.thinned,
    });
    let measures = fabric_measures(&common, [before, after].map(|side| side.thinned.is_none()));
    let is_unmeasured = measures.iter().all(|pair| pair.before.zip(pair.after).is_none());
    let verdict = if !worse.is_empty() || !later.incidents.is_empty() {
        Judgement::Fail
    } else if !unobserved.is_empty() || is_unmeasured || after.thinned.is_some() {
        Judgement::CannotTell
    } else {
        Judgement::Pass
    };
    let facts = fact_changes(&before.facts, &after.facts);
    Findings { verdict, before: earlier, after: later, measures, worse, better, facts, unobserved }
}
