//! Lengths of time, as the seconds in which rules and rates are stated.

use std::time::Duration;

use fabricscope_model::Time;

/// The seconds from `from` to `to`; zero if `to` is earlier.
pub(crate) fn seconds(from: Time, to: Time) -> f32 {
    to.nanos().saturating_sub(from.nanos()).max(0) as f32 / 1e9
}

/// The seconds between two times, whichever is first.
pub(crate) fn apart(one: Time, other: Time) -> f32 {
    seconds(one, other).max(seconds(other, one))
}

/// `seconds` to the nearest millisecond.
pub(crate) fn duration(seconds: f32) -> Duration {
    Duration::from_millis((seconds * 1e3).round() as u64)
}

/// A length of time that grows where readings are slow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Wait {
    pub seconds: f32,
    pub samples: f32,
}

impl Wait {
    pub const fn new(seconds: f32, samples: f32) -> Self {
        Self { seconds, samples }
    }

    /// Its length where news comes every `pace` seconds.
    pub fn at(self, pace: f32) -> f32 {
        self.seconds + self.samples * pace
    }
}
