//! A counter's growth, and the time in which it happened.

use std::time::Duration;

use fabricscope_model::{Sample, Signal, Time};
use fabricscope_rates::{Counter, Refresh, Stamp};

/// Growth at a slower beat than this is shown as the bursts that it may be, and not as a slow refresh.
pub const LONGEST_SPREAD: Duration = Duration::from_secs(15);
/// How many like gaps between a counter's changes show a refresh period.
const GAPS_NEEDED: usize = 2;

/// Follows one counter through resets, false readings and slow refreshes.
#[derive(Debug, Default)]
pub struct Meter {
    counter: Counter,
    refresh: Refresh,
    /// The seconds since it last grew; `None` if it has not since its growth was last unknown.
    still: Option<f32>,
}

/// The growth that one reading shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Step {
    /// In the signal's published unit.
    pub amount: f64,
    /// When the reading arrived that this one is set against.
    pub since: Time,
    /// The time since that reading; zero within one batch.
    pub seconds: f64,
    /// The time in which `amount` accrued. It exceeds `seconds` where the device refreshes the counter less often
    /// than it is read.
    pub accrual_seconds: f64,
}

impl Meter {
    /// Takes a reading. `None` wherever the growth is unknown.
    pub fn read(&mut self, signal: Signal, sample: Sample, stamp: Stamp) -> Option<Step> {
        let (doubted, believed_at) = (self.counter.is_in_doubt(), self.counter.believed_at());
        let Some(increment) = self.counter.read(signal, sample, stamp) else {
            self.still = self.still.filter(|_| self.counter.is_in_doubt());
            return None;
        };
        let (amount, seconds) = (increment.amount, increment.seconds);
        // After a reset, the growth counts from the first of the readings that were in doubt.
        let since = if doubted { stamp.at() - Duration::from_secs_f32(seconds) } else { believed_at };
        self.still = self.still.map(|still| still + seconds);
        let accrual = if amount > 0.0 && seconds > 0.0 { self.accrual(seconds) } else { seconds };
        Some(Step {
            amount,
            since,
            seconds: to_the_millisecond(seconds),
            accrual_seconds: to_the_millisecond(accrual),
        })
    }

    /// Notes that the counter has grown in the last `seconds`, and gives the time that this growth belongs to.
    fn accrual(&mut self, seconds: f32) -> f32 {
        let Some(still) = self.still.replace(0.0) else { return seconds };
        self.refresh.note(still, seconds, GAPS_NEEDED);
        match self.refresh.period() {
            // All but the last refresh of a quiet time showed that nothing had grown.
            Some(period) if period > seconds && period <= LONGEST_SPREAD.as_secs_f32() => {
                Refresh::covered(period, still.min(period), still > seconds)
            }
            _ => seconds,
        }
    }
}

/// Drops the noise in the last bits of a short float, which would show in published rates.
fn to_the_millisecond(seconds: f32) -> f64 {
    (f64::from(seconds) * 1e3).round() / 1e3
}
