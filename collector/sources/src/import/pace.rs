//! Learns how often a source has new values, which its own settings decide and ours do not.

use std::time::Duration;

use fabricscope_model::Time;
use hashbrown::HashMap;

use crate::Feed;

/// A round may come in several parts, so this many gaps are remembered.
const GAPS: usize = 8;
/// The interval is stated anew when it is off by this factor.
const TOLERANCE: f64 = 1.5;

#[derive(Default)]
struct Arrivals {
    last: Option<Time>,
    gaps: [Duration; GAPS],
}

impl Arrivals {
    /// The second longest gap, so that one outage changes nothing.
    fn interval(&self) -> Duration {
        let mut gaps = self.gaps;
        gaps.sort_unstable_by(|a, b| b.cmp(a));
        if gaps[1].is_zero() { gaps[0] } else { gaps[1] }
    }
}

#[derive(Default)]
pub(super) struct Pace {
    devices: HashMap<String, Arrivals>,
    stated: Duration,
    reviewed_at: Time,
}

impl Pace {
    pub(super) fn note(&mut self, device: &str, now: Time) {
        let arrivals = self.devices.entry_ref(device).or_default();
        if let Some(last) = arrivals.last.replace(now).filter(|&last| last < now) {
            arrivals.gaps.rotate_right(1);
            arrivals.gaps[0] = now.since(last);
        }
    }

    /// Gives the target the interval of its slowest device.
    pub(super) fn review(&mut self, feed: &Feed) {
        let (now, configured) = (feed.now(), feed.target().interval);
        if now.since(self.reviewed_at) < configured {
            return;
        }
        self.reviewed_at = now;
        let slowest = self.devices.values().map(Arrivals::interval).max().unwrap_or_default();
        let interval = Duration::from_secs(slowest.as_secs_f64().round() as u64).max(configured);
        if interval.max(self.stated) > interval.min(self.stated).mul_f64(TOLERANCE) {
            self.stated = interval;
            feed.set_interval(interval);
        }
    }
}
