//! The histogram of an agent's round trips, taken apart into its buckets again.

use fabricscope_model::mesh::RTT_BOUNDS;

const BUCKETS: usize = RTT_BOUNDS.len() + 1;
/// A server may respell a bound, or keep it in single precision.
const BOUND_TOLERANCE: f64 = 1e-6;

/// The bucket that has this upper bound, if this version has such a bucket.
pub(super) fn bucket(bound: f64) -> Option<usize> {
    let is_it = |ours: &f64| (bound / ours - 1.0).abs() < BOUND_TOLERANCE;
    if bound == f64::INFINITY { Some(BUCKETS - 1) } else { RTT_BOUNDS.iter().position(is_it) }
}

/// One port's probes up to each bound, as a page counts them.
#[derive(Default)]
pub(super) struct Cumulative(pub(super) [Option<u64>; BUCKETS]);

impl Cumulative {
    /// The probes of each bucket alone. `None` if a bucket is missing, or holds fewer than the one before.
    pub(super) fn apart(&self) -> Option<Vec<u64>> {
        let mut before = 0;
        let alone = |&count: &Option<u64>| count?.checked_sub(std::mem::replace(&mut before, count?));
        self.0.iter().map(alone).collect()
    }
}
