//! What an agent counts of one NIC's probes.

use std::collections::VecDeque;
use std::sync::Arc;

use fabricscope_model::Signal::*;
use fabricscope_model::Value;
use fabricscope_model::mesh::{PATHS, RTT_BOUNDS};

use crate::physics::STEPS_PER_SECOND;
use crate::snapshot::Reading;

/// A round trip counts towards the gauges for this long.
const RECENT_STEPS: u64 = 15 * STEPS_PER_SECOND;
/// A gauge is gone once its last round trip is this old.
const FRESH_STEPS: u64 = 5 * STEPS_PER_SECOND;
/// A path's gauge is the median of this many round trips.
const TRIPS_OF_A_PATH: usize = 5;

#[derive(Debug, Clone, Copy)]
struct Trip {
    step: u64,
    path: usize,
    seconds: f64,
}

/// All since the agent started.
#[derive(Debug, Default)]
pub(super) struct Results {
    pub sent: u64,
    pub lost: [u64; PATHS],
    answered: [u64; PATHS],
    buckets: [u64; RTT_BOUNDS.len() + 1],
    sum_nanos: u64,
    /// The oldest first.
    recent: VecDeque<Trip>,
}

impl Results {
    pub fn count_answer(&mut self, step: u64, path: usize, seconds: f64) {
        let nanos = (seconds * 1e9).round();
        let seconds = nanos / 1e9;
        self.answered[path] += 1;
        self.buckets[RTT_BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum_nanos += nanos as u64;
        self.recent.push_back(Trip { step, path, seconds });
    }

    /// Every series at this step. A gauge with no recent answer is left out.
    pub fn readings(&mut self, step: u64) -> Arc<[Reading]> {
        self.recent.drain(..self.recent.partition_point(|trip| trip.step + RECENT_STEPS <= step));
        let mut readings = vec![
            (MeshSent, None, Value::counter(self.sent)),
            (MeshLost, None, Value::counter(self.lost.iter().sum())),
            (MeshRttSumSeconds, None, Value::counter(self.sum_nanos)),
        ];
        for (signal, counts) in [
            (MeshRttProbes, &self.buckets[..]),
            (MeshPathAnswered, &self.answered),
            (MeshPathLost, &self.lost),
        ] {
            readings.extend(
                (0..).zip(counts).map(|(index, &count)| (signal, Some(index), Value::counter(count))),
            );
        }

        let is_fresh = |trip: &Trip| step < trip.step + FRESH_STEPS;
        let any_fresh = self.recent.back().is_some_and(is_fresh);
        let mut all: Vec<f64> = self.recent.iter().filter(|_| any_fresh).map(|trip| trip.seconds).collect();
        for (signal, share) in [(MeshRttP50Seconds, 0.5), (MeshRttP99Seconds, 0.99)] {
            readings.extend(quantile(&mut all, share).map(|value| (signal, None, value)));
        }
        let mut latest: [Vec<f64>; PATHS] = Default::default();
        for trip in self.recent.iter().rev() {
            let trips = &mut latest[trip.path];
            if trips.len() < TRIPS_OF_A_PATH && (is_fresh(trip) || !trips.is_empty()) {
                trips.push(trip.seconds);
            }
        }
        for (path, trips) in (0..).zip(&mut latest) {
            readings.extend(quantile(trips, 0.5).map(|value| (MeshPathRttSeconds, Some(path), value)));
        }
        readings.into()
    }
}

/// The least value that this share of all does not exceed.
fn quantile(values: &mut [f64], share: f64) -> Option<Value> {
    let rank = ((values.len() as f64 * share).ceil() as usize).checked_sub(1)?;
    Some(Value::gauge(*values.select_nth_unstable_by(rank, f64::total_cmp).1))
}
