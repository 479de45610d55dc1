//! A stretch in which the collector reads nothing.

use std::ops::Range;
use std::time::Duration;

use fabricscope_model::Time;

use crate::case::Labels;
use crate::chance::within;

const LENGTH_SECONDS: Range<f64> = 10.0..22.0;
/// When it starts: after the first fault's onset, or with no fault after the run's start.
const AFTER_ONSET_SECONDS: Range<f64> = 2.0..14.0;
const AFTER_START_SECONDS: Range<f64> = 25.0..45.0;
/// Devices return over this share of the outage's length.
const STAGGER_SHARE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Outage {
    seed: u64,
    start: Time,
    seconds: f64,
}

impl Outage {
    pub fn new(seed: u64, labels: &Labels) -> Self {
        let onset = labels.truths.iter().map(|truth| truth.started_at).min();
        let (from, delay) = onset.map_or((labels.start, AFTER_START_SECONDS), |at| (at, AFTER_ONSET_SECONDS));
        let start = from + Duration::from_secs_f64(within(seed, "outage start", delay));
        Self { seed, start, seconds: within(seed, "outage length", LENGTH_SECONDS) }
    }

    /// When the device is not read.
    pub fn gap(&self, device: &str) -> Range<Time> {
        let stagger = within(self.seed, &format!("return of {device}"), 0.0..STAGGER_SHARE);
        self.start..self.start + Duration::from_secs_f64(self.seconds * (1.0 + stagger))
    }
}
