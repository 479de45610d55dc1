//! One running total, followed through resets and false readings.

use fabricscope_model::{Quality, Sample, Signal, Time, Value};
use serde::{Deserialize, Serialize};

use crate::limits::is_possible_growth;

/// How far a device's idea of an interval may differ from the arrival times' before it is distrusted. A long
/// interval may differ by a quarter.
const CLOCK_AGREEMENT_SECONDS: f32 = 2.0;
/// A device's clock that advances by less than this between two readings stands still.
const STOPPED_CLOCK_SECONDS: f32 = 0.01;
/// Devices give a false reading or two in a row, so it takes this many to confirm a reset.
const CONFIRMING_READINGS: u8 = 3;
/// For this many readings of zero, the total from before them may still come back.
const ZEROS_DOUBTED: u8 = 60;

/// When a reading was taken.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    at: Time,
    /// The device's clock less ours, in wrapping milliseconds.
    skew_ms: Option<i32>,
}

impl Stamp {
    /// A reading that arrived `at`, with the device's own time if it gave one.
    pub fn new(at: Time, device_time: Option<Time>) -> Self {
        let skew_ms = device_time.map(|time| (time.nanos().wrapping_sub(at.nanos()) / 1_000_000) as i32);
        Self { at, skew_ms }
    }

    /// When the reading arrived.
    pub fn at(self) -> Time {
        self.at
    }
}

/// A counter's growth up to its latest reading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Increment {
    /// In the signal's published unit.
    pub amount: f64,
    /// The interval's length; zero between two readings of one batch.
    pub seconds: f32,
}

/// A running total.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub struct Counter {
    /// The last reading that was believed.
    total: u64,
    belief: Belief,
}

impl Counter {
    /// Takes a reading, and returns the growth that it shows. That is `None` wherever it is unknown: at the first
    /// reading, while saturated, and from a fall or an impossible rise until later readings settle what it was.
    /// If they return to the old total, the increment covers the false readings too.
    pub fn read(&mut self, signal: Signal, sample: Sample, stamp: Stamp) -> Option<Increment> {
        let mut total = self.total;
        let increment = self.belief.read(&mut total, signal, sample, stamp);
        self.total = total;
        increment
    }

    /// Whether the latest reading is neither believed nor disproved yet.
    pub fn is_in_doubt(&self) -> bool {
        self.belief.is_in_doubt()
    }

    /// When the last reading that was believed arrived.
    pub fn believed_at(&self) -> Time {
        self.belief.believed_at()
    }
}

/// All that a [`Counter`] knows beside its total. Counters that are read together and stand still know the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub struct Belief {
    /// The stamp of the last reading that was believed.
    at: Time,
    skew_ms: i32,
    stamped: bool,
    started: bool,
    /// The first of the readings that do not follow from that one, and how long after it that came. Once a run
    /// of zeros is believed, the total from before them.
    other: u64,
    other_after_seconds: f32,
    /// Readings in a row that have not followed from it, or have been zero since.
    doubts: u8,
}

impl Belief {
    /// [`Counter::read`], for a counter whose last `believed` total is kept elsewhere.
    #[inline]
    pub fn read(
        &mut self,
        believed: &mut u64,
        signal: Signal,
        sample: Sample,
        stamp: Stamp,
    ) -> Option<Increment> {
        if matches!(sample.quality, Quality::Gone | Quality::Saturated) {
            (*self, *believed) = Default::default();
            return None;
        }
        let (before, total) = (*believed, sample.value.as_counter());
        // Sources mark every fall as a restart, false ones included, so only their other marks are taken on trust.
        let fell = total < before || (self.is_in_doubt() && total < self.other);
        let increment = if !self.started || (sample.quality == Quality::Restarted && !fell) {
            *self = Self::as_of(stamp);
            None
        } else {
            self.follow(signal, before, total, stamp)
        };
        if !self.is_in_doubt() {
            *believed = total;
        }
        increment
    }

    /// Whether the latest reading is neither believed nor disproved yet.
    #[inline]
    pub fn is_in_doubt(&self) -> bool {
        (1..CONFIRMING_READINGS).contains(&self.doubts)
    }

    /// Whether nothing is held against its latest readings.
    #[inline]
    pub fn is_steady(&self) -> bool {
        self.doubts == 0
    }

    /// When the last reading that was believed arrived.
    pub fn believed_at(&self) -> Time {
        self.at
    }

    fn as_of(Stamp { at, skew_ms }: Stamp) -> Self {
        let (stamped, skew_ms) = (skew_ms.is_some(), skew_ms.unwrap_or(0));
        Self { at, skew_ms, stamped, started: true, ..Self::default() }
    }

    #[inline]
    fn follow(&mut self, signal: Signal, before: u64, total: u64, stamp: Stamp) -> Option<Increment> {
        let seconds = self.elapsed(stamp);
        if self.doubts >= CONFIRMING_READINGS {
            return self.after_zeros(signal, total, seconds, stamp);
        }
        match growth(signal, before, total, seconds) {
            Some(increment) => {
                *self = Self::as_of(stamp);
                Some(increment)
            }
            None => self.doubt(signal, [before, total], seconds, stamp),
        }
    }

    fn doubt(
        &mut self,
        signal: Signal,
        [before, total]: [u64; 2],
        seconds: f32,
        stamp: Stamp,
    ) -> Option<Increment> {
        let since_first = growth(signal, self.other, total, (seconds - self.other_after_seconds).max(0.0));
        if self.doubts == 0 || since_first.is_none() {
            (self.other, self.other_after_seconds, self.doubts) = (total, seconds, 1);
            return None;
        }
        self.doubts += 1;
        if self.doubts < CONFIRMING_READINGS {
            return None;
        }
        *self = Self::as_of(stamp);
        if total == 0 {
            (self.other, self.doubts) = (before, CONFIRMING_READINGS);
        }
        since_first
    }

    /// Zeros count as no growth, but a leap from them past the old total is that total's return.
    fn after_zeros(&mut self, signal: Signal, total: u64, seconds: f32, stamp: Stamp) -> Option<Increment> {
        let (before, zeros) = (self.other, self.doubts);
        *self = Self::as_of(stamp);
        if total == 0 && zeros < ZEROS_DOUBTED {
            (self.other, self.doubts) = (before, zeros + 1);
        }
        growth(signal, if total >= before { before } else { 0 }, total, seconds)
    }

    /// The time since the believed reading: by the device's clock where that agrees with ours, since it is free
    /// of delays in delivery.
    #[inline]
    fn elapsed(&self, stamp: Stamp) -> f32 {
        let ours = stamp.at.nanos().saturating_sub({ self.at }.nanos()).max(0) as f32 / 1e9;
        let Some(skew_ms) = stamp.skew_ms.filter(|_| self.stamped) else { return ours };
        let drift = skew_ms.wrapping_sub(self.skew_ms) as f32 / 1e3;
        let agrees = drift.abs() <= CLOCK_AGREEMENT_SECONDS.max(ours / 4.0);
        if agrees && ours + drift > STOPPED_CLOCK_SECONDS { ours + drift } else { ours }
    }
}

/// The growth from one total to another, if a counter can do that.
#[inline]
fn growth(signal: Signal, from: u64, to: u64, seconds: f32) -> Option<Increment> {
    if from == to {
        return Some(Increment { amount: 0.0, seconds });
    }
    let amount = Value::counter(to.checked_sub(from)?).to_f64(signal.kind());
    is_possible_growth(signal, amount, seconds).then_some(Increment { amount, seconds })
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol};

    use super::*;

    fn sample(total: u64, quality: Quality) -> Sample {
        let series = BatchWriter::new("leaf", Protocol::File).series("e0", Signal::LinkDowns, None);
        Sample { series, quality, value: Value::counter(total) }
    }

    /// Each increment as `amount/seconds`, for totals a second apart. Falls are marked, as sources do.
    fn increments(totals: &[u64]) -> String {
        let (mut counter, mut last, mut shown) = (Counter::default(), 0, Vec::new());
        for (second, &total) in (0..).zip(totals) {
            let quality = if total < last { Quality::Restarted } else { Quality::Good };
            let stamp = Stamp::new(Time::from_secs(second), None);
            let increment = counter.read(Signal::LinkDowns, sample(total, quality), stamp);
            shown.push(increment.map_or("?".into(), |step| format!("{}/{}", step.amount, step.seconds)));
            last = total;
        }
        shown.join(" ")
    }

    #[test]
    fn a_zero_or_two_is_not_a_lifetime_of_growth() {
        assert_eq!(increments(&[90, 0, 92, 93]), "? ? 2/2 1/1");
        assert_eq!(increments(&[90, 0, 0, 90]), "? ? ? 0/3");
    }

    #[test]
    fn nor_is_a_long_run_of_zeros() {
        assert_eq!(increments(&[90, 0, 0, 0, 0, 91]), "? ? ? 0/2 0/1 1/1");
    }

    #[test]
    fn an_older_value_from_a_cache_is_skipped() {
        assert_eq!(increments(&[90, 80, 80, 93]), "? ? ? 3/3");
    }

    #[test]
    fn a_real_clear_loses_only_its_own_interval() {
        assert_eq!(increments(&[90, 0, 2, 5, 6]), "? ? ? 5/2 1/1");
        assert_eq!(increments(&[90, 0, 0, 0, 4]), "? ? ? 0/2 4/1");
    }

    #[test]
    fn an_impossible_rise_is_skipped_or_becomes_the_baseline() {
        assert_eq!(increments(&[5, u64::MAX, 6]), "? ? 1/2");
        assert_eq!(increments(&[0, 9000, 9000, 9001]), "? ? ? 1/2");
    }

    #[test]
    fn a_restart_that_does_not_fall_is_a_new_baseline() {
        let mut counter = Counter::default();
        let mut read = |second, total, quality| {
            counter.read(Signal::CrcErrors, sample(total, quality), Stamp::new(Time::from_secs(second), None))
        };
        read(0, 5, Quality::Good);
        assert_eq!(read(1, 500, Quality::Restarted), None);
        assert_eq!(read(5, 502, Quality::Good), Some(Increment { amount: 2.0, seconds: 4.0 }));
    }

    #[test]
    fn the_device_clock_corrects_a_late_sample_but_is_ignored_when_stuck() {
        let seconds = |stamps: [(i64, i64); 3]| {
            let (mut counter, time) = (Counter::default(), |millis| Time::from_nanos(millis * 1_000_000));
            stamps.map(|(at, theirs)| {
                let stamp = Stamp::new(time(at), Some(time(theirs)));
                counter.read(Signal::RxBytes, sample(7, Quality::Good), stamp).map(|step| step.seconds)
            })
        };
        assert_eq!(seconds([(0, 300_000), (1500, 301_000), (2000, 302_000)]), [None, Some(1.0), Some(1.0)]);
        assert_eq!(seconds([(0, 0), (1000, 0), (2000, 0)]), [None, Some(1.0), Some(1.0)]);
    }
}
