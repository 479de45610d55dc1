//! Chooses the readings of one series that a step keeps.

use fabricscope_model::{Quality, Signal};

use crate::format::{Moment, Reading};

/// Readers believe a fall once this many readings agree, so as many are kept.
const CONFIRMING_READINGS: u8 = 3;
/// Readers doubt a fall to zero for fewer readings than this.
const ZEROS_DOUBTED: u8 = 64;
/// A rate is taken over at least this, so that readings which arrive in a bunch are not taken for the peak.
const SHORTEST_MILLIS: i64 = 1000;
/// A device's clock is used for a rate if it agrees with the arrivals to within this, or a quarter of the interval.
const CLOCK_AGREEMENT_MILLIS: i64 = 2000;

/// What is kept besides a step's last reading.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// Nothing, for a counter whose peak another shows, or that grows at a fixed rate.
    Total,
    /// The readings on either side of the fastest growth.
    Burst,
    /// The lowest and the highest reading.
    Extremes,
    /// Every change.
    Changes,
}

impl Rule {
    fn of(signal: Signal) -> Self {
        use Signal::*;
        match signal {
            RxPackets | TxPackets | MeshSent | MeshPathAnswered => Self::Total,
            LinkDowns | PfcWatchdogTrips | LinkUp | AdminUp | SpeedBps | NicMissing | IbPortState
            | PcieSpeedBps => Self::Changes,
            _ if signal.is_cumulative() => Self::Burst,
            _ => Self::Extremes,
        }
    }
}

/// A reading, and its place among those of its series.
#[derive(Clone, Copy)]
struct Numbered {
    number: u32,
    reading: Reading,
}

pub(super) struct Sieve {
    rule: Rule,
    is_counter: bool,
    last: Option<(Numbered, Moment)>,
    /// The ends of this step's fastest growth, or its lowest and highest reading.
    peak: Option<[Numbered; 2]>,
    peak_rate: f32,
    /// This step's readings that stay whatever its peak.
    certain: Vec<Numbered>,
    /// How many readings have come since the counter fell, while that matters.
    since_fall: Option<u8>,
    /// Readings up to this number belong to earlier steps.
    handed_on: u32,
}

impl Sieve {
    pub(super) fn new(signal: Signal) -> Self {
        Self {
            rule: Rule::of(signal),
            is_counter: signal.is_cumulative(),
            last: None,
            peak: None,
            peak_rate: 0.0,
            certain: Vec::new(),
            since_fall: None,
            handed_on: 0,
        }
    }

    /// Whether it has had any reading.
    pub(super) fn has_begun(&self) -> bool {
        self.last.is_some()
    }

    /// Takes the next reading, which stays in any case if it `is_wanted`.
    pub(super) fn take(&mut self, reading: Reading, moment: Moment, is_wanted: bool) {
        let this = Numbered { number: self.last.map_or(1, |(last, _)| last.number + 1), reading };
        let Some((before, then)) = self.last.replace((this, moment)) else {
            // The first reading ends the interval that began in the segment before.
            return self.certain.push(this);
        };
        let (old, new) = (before.reading.value.as_counter(), reading.value.as_counter());
        let fell = self.is_counter && new < old;
        let is_break =
            fell || reading.quality != before.reading.quality || reading.quality == Quality::Restarted;
        if is_break || self.rule == Rule::Changes && new != old {
            self.certain.extend([before, this]);
        } else if is_wanted || self.since_fall.is_some() {
            self.certain.push(this);
        }
        let is_doubted = |&count: &u8| count < if new == 0 { ZEROS_DOUBTED } else { CONFIRMING_READINGS };
        self.since_fall =
            if fell { Some(1) } else { self.since_fall.map(|count| count + 1).filter(is_doubted) };
        match self.rule {
            Rule::Burst if new > old && !is_break => {
                let rate = (new - old) as f32 / millis_between(then, moment).max(SHORTEST_MILLIS) as f32;
                if rate >= self.peak_rate {
                    (self.peak, self.peak_rate) = (Some([before, this]), rate);
                }
            }
            Rule::Extremes if reading.quality != Quality::Gone => {
                let [lowest, highest] = self.peak.get_or_insert([this; 2]);
                // Of equal readings the latest is taken, which may be the step's last.
                if reading.value.as_gauge() <= lowest.reading.value.as_gauge() {
                    *lowest = this;
                }
                if reading.value.as_gauge() >= highest.reading.value.as_gauge() {
                    *highest = this;
                }
            }
            _ => {}
        }
    }

    /// Ends a step, and gives the readings that it keeps, in order.
    pub(super) fn end_step(&mut self) -> Vec<Reading> {
        let mut kept = std::mem::take(&mut self.certain);
        kept.extend(self.peak.take().into_iter().flatten().chain(self.last.map(|(last, _)| last)));
        kept.retain(|one| one.number > self.handed_on);
        kept.sort_unstable_by_key(|one| one.number);
        kept.dedup_by_key(|one| one.number);
        (self.peak_rate, self.handed_on) = (0.0, self.last.map_or(0, |(last, _)| last.number));
        kept.into_iter().map(|one| one.reading).collect()
    }
}

/// By the device's clock where that can be trusted, since it is free of delays in delivery.
fn millis_between(earlier: Moment, later: Moment) -> i64 {
    let ours = later.millis - earlier.millis;
    let drift = later.skew_millis.zip(earlier.skew_millis).map_or(0, |(later, earlier)| later - earlier);
    let agrees = drift.abs() <= CLOCK_AGREEMENT_MILLIS.max(ours / 4) && ours + drift > 0;
    if agrees { ours + drift } else { ours }
}
