//! One series: turns running totals into growth, through resets, glitches and gaps.

use fabricscope_model::{Quality, Sample, Signal, SignalKind, Time, Value};
use serde::{Deserialize, Serialize};

use crate::seconds;

/// How far a device's idea of an interval may differ from the arrival times' before it is distrusted.
const CLOCK_AGREEMENT_SECONDS: f32 = 2.0;
/// Light at or below this is no light.
pub(crate) const DARK_DBM: f32 = -30.0;

/// A counter's growth, or a gauge's reading, at one judgement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rate {
    /// The latest rate, which holds until the next sample. Durations are in seconds.
    pub per_second: f32,
    /// The time that new samples cover; zero when there are none.
    pub span: f32,
    /// The growth in that time.
    pub count: f32,
}

impl Rate {
    pub fn is_fresh(self) -> bool {
        self.span > 0.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// It has a value, and no rate yet.
    Baseline,
    Rated,
    Saturated,
    Gone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Series {
    pub signal: Signal,
    pub index: Option<u8>,
    pub standing: Standing,
    /// Whether a sample came since the last judgement.
    pub sampled: bool,
    value: Value,
    at: Time,
    /// The device's clock less ours at the last sample, in wrapping milliseconds, if it was `stamped`.
    skew_ms: i32,
    stamped: bool,
    /// The time between the last two samples.
    pub gap: f32,
    /// Growth not yet judged; for `link_up`, the falls.
    growth: u64,
    span: f32,
    /// A counter's rate; for light and bias, the baseline.
    level: f32,
    /// The total before a fall, until the next sample shows whether that was a reset or one bad reading.
    before_fall: u64,
}

impl Series {
    pub fn new(signal: Signal, index: Option<u8>) -> Self {
        Self {
            signal,
            index,
            standing: Standing::Gone,
            sampled: false,
            value: Value::default(),
            at: Time::default(),
            skew_ms: 0,
            stamped: false,
            gap: 0.0,
            growth: 0,
            span: 0.0,
            level: f32::NAN,
            before_fall: 0,
        }
    }

    /// Takes a sample, and returns whether it differs from the last.
    pub fn observe(&mut self, sample: Sample, at: Time, skew_ms: Option<i32>) -> bool {
        let continues = matches!(self.standing, Standing::Baseline | Standing::Rated);
        let changed = continues && sample.value != self.value;
        match sample.quality {
            Quality::Gone => {
                *self = Self::new(self.signal, self.index);
                return false;
            }
            Quality::Saturated => self.standing = Standing::Saturated,
            _ if !continues => (self.standing, self.growth, self.span) = (Standing::Baseline, 0, 0.0),
            Quality::Restarted => self.before_fall = 0,
            Quality::Good if self.signal.is_cumulative() => {
                let elapsed = self.elapsed(at, skew_ms);
                self.grow(sample.value.as_counter(), elapsed);
            }
            Quality::Good => {
                self.gap = self.elapsed(at, None);
                self.growth +=
                    u64::from(self.signal == Signal::LinkUp && changed && sample.value.as_gauge() == 0.0);
            }
        }
        (self.value, self.at, self.sampled) = (sample.value, at, true);
        (self.skew_ms, self.stamped) = (skew_ms.unwrap_or(0), skew_ms.is_some());
        changed
    }

    /// The time since the last sample: by the device's clock where that agrees with ours.
    fn elapsed(&self, at: Time, skew_ms: Option<i32>) -> f32 {
        let ours = seconds(self.at, at);
        let Some(now) = skew_ms.filter(|_| self.stamped) else { return ours };
        let drift = now.wrapping_sub(self.skew_ms) as f32 / 1e3;
        let agrees = drift.abs() <= CLOCK_AGREEMENT_SECONDS.max(ours / 4.0) && ours + drift > 0.01;
        if agrees { ours + drift } else { ours }
    }

    fn grow(&mut self, total: u64, elapsed: f32) {
        let (last, before_fall) = (self.value.as_counter(), std::mem::take(&mut self.before_fall));
        if total < last {
            self.before_fall = last;
        } else {
            let recovered = before_fall > 0 && total >= before_fall;
            self.growth = self.growth.saturating_add(total - if recovered { before_fall } else { last });
            self.span += if recovered { elapsed + self.gap } else { elapsed };
        }
        if elapsed > 0.0 {
            self.gap = elapsed;
        }
    }

    /// Closes the interval that the new samples cover, which is taken as at least `refresh` long.
    pub fn close(&mut self, refresh: f32) -> Option<Rate> {
        if self.span <= 0.0 {
            return None;
        }
        let unit = if self.signal.kind() == SignalKind::Duration { 1e-9 } else { 1.0 };
        let count = std::mem::take(&mut self.growth) as f32 * unit;
        let span = std::mem::take(&mut self.span).max(refresh);
        (self.standing, self.level) = (Standing::Rated, count / span);
        Some(Rate { per_second: self.level, span, count })
    }

    /// The last rate, while no new interval has closed. A total that a live device has stopped sending has
    /// stopped growing.
    pub fn held(&self, now: Time, patience: f32, period: f32) -> Option<Rate> {
        if seconds(self.at, now) > patience.max(3.5 * self.gap.min(60.0)) {
            return Some(Rate { per_second: 0.0, span: period, count: 0.0 });
        }
        (self.standing == Standing::Rated).then_some(Rate { per_second: self.level, span: 0.0, count: 0.0 })
    }

    pub fn is_zero(&self) -> bool {
        self.value == Value::default()
    }

    pub fn gauge(&self) -> f32 {
        (self.value.as_gauge() as f32).clamp(-1e18, 1e18)
    }

    /// How often `link_up` fell since this was last asked.
    pub fn take_falls(&mut self) -> u32 {
        u32::try_from(std::mem::take(&mut self.growth)).unwrap_or(u32::MAX)
    }

    /// What a lane usually reads.
    pub fn baseline(&self) -> Option<f32> {
        (!self.level.is_nan()).then_some(self.level)
    }

    /// Starts the baseline at the first lit reading. Light then follows rises only, so that no fall is slow
    /// enough to hide.
    pub fn learn_baseline(&mut self) {
        let (reading, bias) = (self.gauge(), self.signal == Signal::OpticBiasAmperes);
        match self.baseline() {
            None if reading > if bias { 0.0 } else { DARK_DBM } => self.level = reading,
            Some(usual) if !bias && reading > usual => self.level += (reading - usual) / 20.0,
            _ => {}
        }
    }

    pub fn forget_baseline(&mut self) {
        self.level = f32::NAN;
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol};

    use super::*;

    /// The rate after each of `samples`: arrival in milliseconds, the device's skew, and the total.
    fn rates(samples: &[(i64, Option<i32>, u64)]) -> Vec<Option<f32>> {
        let id = BatchWriter::new("leaf", Protocol::File).series("e0", Signal::RxBytes, None);
        let mut series = Series::new(Signal::RxBytes, None);
        let rate = |&(millis, skew, total): &(i64, Option<i32>, u64)| {
            let sample = Sample { series: id, quality: Quality::Good, value: Value::counter(total) };
            series.observe(sample, Time::from_nanos(millis * 1_000_000), skew);
            series.close(0.0).map(|rate| rate.per_second)
        };
        samples.iter().map(rate).collect()
    }

    #[test]
    fn a_gap_divides_by_the_real_time_and_a_reset_gives_no_rate() {
        let samples = [(0, None, 900), (4000, None, 940), (5000, None, 3), (6000, None, 13)];
        assert_eq!(rates(&samples), [None, Some(10.0), None, Some(10.0)]);
    }

    #[test]
    fn one_reading_of_zero_is_not_a_lifetime_of_growth() {
        let samples = [(0, None, 9000), (1000, None, 0), (2000, None, 9020)];
        assert_eq!(rates(&samples), [None, None, Some(10.0)]);
    }

    #[test]
    fn the_device_clock_corrects_a_late_sample_but_is_ignored_when_stuck() {
        let late = [(0, Some(300_000), 0), (1500, Some(299_500), 10), (2000, Some(300_000), 20)];
        assert_eq!(rates(&late), [None, Some(10.0), Some(10.0)]);
        let stuck = [(0, Some(0), 0), (1000, Some(-1000), 10), (2000, Some(-2000), 20)];
        assert_eq!(rates(&stuck), [None, Some(10.0), Some(10.0)]);
    }

    #[test]
    fn four_million_series_fit_in_a_quarter_of_a_gigabyte() {
        assert!(size_of::<Series>() <= 56);
    }
}
