//! Round trips, summed up.

use std::collections::VecDeque;
use std::time::Duration;

use fabricscope_model::Time;
use fabricscope_model::mesh::RTT_BOUNDS;

/// With no round trip for this long, there is no percentile.
const FRESH: Duration = Duration::from_secs(5);
/// No percentile looks further back.
const WINDOW: Duration = Duration::from_secs(15);

/// The latest round trips, each with when it was learnt.
pub(super) struct Recent {
    most: usize,
    trips: VecDeque<(Time, Duration)>,
}

impl Recent {
    pub fn of_last(most: usize) -> Self {
        Self { most, trips: VecDeque::new() }
    }

    pub fn add(&mut self, now: Time, trip: Duration) {
        if self.trips.len() == self.most {
            self.trips.pop_front();
        }
        self.trips.push_back((now, trip));
    }

    /// By nearest rank, in seconds.
    pub fn percentiles<const N: usize>(&self, now: Time, percents: [usize; N]) -> Option<[f64; N]> {
        self.trips.back().filter(|(at, _)| now.since(*at) <= FRESH)?;
        let in_window = self.trips.iter().filter(|(at, _)| now.since(*at) <= WINDOW);
        let mut nanos: Vec<_> = in_window.map(|(_, trip)| trip.as_nanos() as u64).collect();
        Some(percents.map(|percent| {
            let rank = (nanos.len() * percent).div_ceil(100);
            *nanos.select_nth_unstable(rank - 1).1 as f64 / 1e9
        }))
    }
}

/// Every round trip since the start.
#[derive(Default)]
pub(super) struct Histogram {
    pub buckets: [u64; RTT_BOUNDS.len() + 1],
    pub sum: Duration,
}

impl Histogram {
    pub fn add(&mut self, trip: Duration) {
        let seconds = trip.as_nanos() as f64 / 1e9;
        self.buckets[RTT_BOUNDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum += trip;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_cover_the_window_and_go_when_nothing_is_fresh() {
        let mut recent = Recent::of_last(200);
        recent.add(Time::from_secs(0), Duration::from_secs(1));
        (1..=100).for_each(|millis| recent.add(Time::from_secs(20), Duration::from_millis(millis)));
        assert_eq!(recent.percentiles(Time::from_secs(21), [50, 99, 100]), Some([0.05, 0.099, 0.1]));
        assert_eq!(recent.percentiles(Time::from_secs(26), [50]), None);
    }

    #[test]
    fn a_bucket_holds_its_bound() {
        let mut histogram = Histogram::default();
        [10_000, 10_001, 250_000_001]
            .into_iter()
            .for_each(|nanos| histogram.add(Duration::from_nanos(nanos)));
        assert_eq!(histogram.buckets, [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    }
}
