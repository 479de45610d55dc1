//! What one NIC's probes showed in one window, and how two such windows differ.

use std::collections::BTreeMap;

use fabricscope_model::{Quality, Sample, Signal};
use fabricscope_rates::{Stamp, is_possible_reading};

use super::findings::chance_bound;
use super::measure::Histogram;
use super::result::Pair;
use crate::Meter;
use crate::probes::{Fates, Loss, Slower, is_more_than_stray};

const LOSS: &str = "probe_loss_ratio";

/// A measure of round trips: a percentile over the window of one gauge's readings.
struct RoundTrip {
    name: &'static str,
    signal: Signal,
    percent: u64,
    /// It is worse by any of these.
    worse: &'static [Slower],
}

const ROUND_TRIPS: [RoundTrip; 2] = [
    RoundTrip {
        name: "probe_rtt_p50_seconds",
        signal: Signal::MeshRttP50Seconds,
        percent: 50,
        worse: &[Slower::MEDIAN],
    },
    // A tail that is long for a tenth of the window counts, and one hiccup in a long window does not.
    RoundTrip {
        name: "probe_rtt_p99_seconds",
        signal: Signal::MeshRttP99Seconds,
        percent: 90,
        worse: &[Slower::TAIL, Slower::QUIET_TAIL],
    },
];

#[derive(Default)]
pub(super) struct Probing {
    meters: BTreeMap<(Signal, Option<u8>), Meter>,
    fates: Fates,
    /// The readings in the window, for each of [`ROUND_TRIPS`].
    readings: [Histogram; 2],
    /// The readings that held when it began, for a file that gives a gauge only when it changes.
    held: [Option<f64>; 2],
}

impl Probing {
    pub fn add(&mut self, key: (Signal, Option<u8>), sample: Sample, stamp: Stamp, inside: bool) {
        if let Some(gauge) = ROUND_TRIPS.iter().position(|measure| measure.signal == key.0) {
            let is_known =
                |&seconds: &f64| sample.quality != Quality::Gone && is_possible_reading(key.0, seconds);
            match Some(sample.value.as_gauge()).filter(is_known) {
                Some(seconds) if inside => self.readings[gauge].add(seconds, 1),
                reading => self.held[gauge] = reading,
            }
        } else if inside && Fates::counts(key.0) {
            let step = self.meters.entry(key).or_default().read(key.0, sample, stamp);
            step.into_iter().for_each(|step| self.fates.add(key.0, step.amount));
        }
    }

    /// Ends the window. Thinning keeps peaks and drops ordinary readings, so it leaves no percentiles.
    pub fn finish(&mut self, is_thinned: bool) {
        for (readings, held) in self.readings.iter_mut().zip(self.held) {
            match held.filter(|_| self.fates.loss().is_some()) {
                _ if is_thinned => *readings = Histogram::default(),
                Some(seconds) if readings.percentile(50).is_none() => readings.add(seconds, 1),
                _ => {}
            }
        }
    }

    fn round_trip(&self, gauge: usize) -> Option<f64> {
        self.readings[gauge].percentile(ROUND_TRIPS[gauge].percent)
    }

    /// The measures on which `other` is worse, with their values here and there.
    pub fn worse_in(&self, other: &Self) -> impl Iterator<Item = (&'static str, f64, f64)> {
        let is_worse = |(a, b): &(Loss, Loss)| {
            is_more_than_stray(b.lost, b.probes) && b.lost > chance_bound(a.ratio() * b.probes)
        };
        let loss = self.fates.loss().zip(other.fates.loss()).filter(is_worse);
        let round_trips = ROUND_TRIPS.iter().enumerate().filter_map(move |(gauge, measure)| {
            let (a, b) = self.round_trip(gauge).zip(other.round_trip(gauge))?;
            measure.worse.iter().any(|rule| rule.holds(a, b)).then_some((measure.name, a, b))
        });
        loss.map(|(a, b)| (LOSS, a.ratio(), b.ratio())).into_iter().chain(round_trips)
    }

    /// Whether it had results, and `later` has none.
    pub fn is_lost_in(&self, later: &Self) -> bool {
        let has_results = |one: &Self| one.fates.loss().is_some() || one.round_trip(0).is_some();
        has_results(self) && !has_results(later)
    }
}

/// The measures of all these NICs together; none where neither side has probes.
pub(super) fn fabric_measures(nics: &[[&Probing; 2]]) -> Vec<Pair> {
    let pair = |name: &str, of_side: &dyn Fn(usize) -> Option<f64>| Pair {
        measure: name.to_owned(),
        before: of_side(0),
        after: of_side(1),
    };
    let loss =
        |side: usize| Loss::together(nics.iter().filter_map(|nic| nic[side].fates.loss())).map(Loss::ratio);
    let mut pairs = vec![pair(LOSS, &loss)];
    for (gauge, measure) in ROUND_TRIPS.iter().enumerate() {
        pairs.push(pair(measure.name, &|side| {
            let mut all = Histogram::default();
            nics.iter().for_each(|nic| all.merge(&nic[side].readings[gauge]));
            all.percentile(measure.percent)
        }));
    }
    let is_measured = pairs.iter().any(|pair| pair.before.or(pair.after).is_some());
    if is_measured { pairs } else { Vec::new() }
}
