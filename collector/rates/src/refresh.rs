//! How often a device updates counters that are read more often than that.
//!
//! Such counters give runs of repeats and then a jump. The time between two changes is never less than the
//! refresh period, so the shortest gaps show it, and long ones only show that the counter was quiet.

use serde::{Deserialize, Serialize};

use crate::limits::SLOWEST_REFRESH_SECONDS;

/// A gap of less than this many sampling intervals is between neighbouring samples, give or take jitter.
const NEIGHBOURING_SAMPLES: f32 = 1.4;
/// This many such gaps in a row prove that every sample is news.
const PROVING_RUN: u8 = 3;
/// That proof outlasts this many longer gaps, so that bursts after a quiet time are not taken for refreshes.
const GAPS_EXCUSED: u8 = 12;
/// A gap up to this many times a short one, plus a sample, is a like one.
const LIKE_GAP_FACTOR: f32 = 1.3;
/// Gaps are whole periods, to within a sample and this share of their length. Chance bursts are not.
const BEAT_TOLERANCE: f32 = 0.05;
/// A change this many times sooner than the period allows is no refresh.
const TOO_SOON_FACTOR: f32 = 3.0;

/// A refresh may be seen this share of a period early. One that is seen late is far more common.
const EARLY_SHARE: f32 = 0.3;
/// A mean of a few gaps is this uncertain: as a share of it, and at most in seconds.
const UNCERTAIN_SHARE: f32 = 0.15;
const UNCERTAIN_SECONDS: f32 = 0.3;

/// The period of a timer that has fired `mean_gap` seconds apart. Timers are set to whole seconds, so one that is
/// nearly whole is.
pub fn timer_period(mean_gap: f32) -> f32 {
    let whole = mean_gap.round();
    if (mean_gap - whole).abs() <= (UNCERTAIN_SHARE * mean_gap).min(UNCERTAIN_SECONDS) {
        whole
    } else {
        mean_gap
    }
}

/// What the gaps between a counter's changes say of its refresh period.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Refresh {
    /// The latest gaps in hundredths of a second, newest first; zero where there has been none.
    gaps: [u16; 8],
    period: Option<f32>,
    run: u8,
    excuses: u8,
}

impl Refresh {
    /// Takes the seconds between two changes of a counter that is read every `sampling` seconds. A period is
    /// believed once `needed` gaps agree on it.
    pub fn note(&mut self, gap: f32, sampling: f32, needed: usize) {
        let neighbouring = gap < NEIGHBOURING_SAMPLES * sampling;
        self.run = if neighbouring { self.run.saturating_add(1) } else { 0 };
        if self.run >= PROVING_RUN {
            *self = Self { period: Some(0.0), run: self.run, excuses: GAPS_EXCUSED, ..Self::default() };
        } else if self.excuses > 0 {
            self.excuses -= u8::from(!neighbouring);
        } else if gap <= SLOWEST_REFRESH_SECONDS {
            self.gaps.rotate_right(1);
            self.gaps[0] = ((gap * 100.0) as u16).max(1);
            self.period = self.estimate(sampling, needed);
        }
    }

    /// Drops what was learned, when a counter has grown by more than fits between two samples.
    pub fn disprove_quick(&mut self) {
        if self.period == Some(0.0) {
            *self = Self::default();
        }
    }

    /// The seconds between refreshes: zero if every sample is news, and `None` until that is known.
    pub fn period(&self) -> Option<f32> {
        self.period
    }

    /// The time that a change covers, when it is seen `waited` seconds after the last interval ended. Refreshes
    /// come at whole periods, whenever they happen to be read. `after_repeats` is false if the sample before
    /// was a change too.
    pub fn covered(period: f32, waited: f32, after_repeats: bool) -> f32 {
        let too_soon = !after_repeats && waited * TOO_SOON_FACTOR < period;
        if period <= 0.0 || too_soon {
            waited
        } else {
            period * (waited / period + EARLY_SHARE).floor().max(1.0)
        }
    }

    fn estimate(&self, sampling: f32, needed: usize) -> Option<f32> {
        let mut gaps = self.gaps;
        gaps.sort_unstable();
        let gaps = &gaps[gaps.partition_point(|&gap| gap == 0)..];
        let seconds = |gap: &u16| f32::from(*gap) / 100.0;
        let short = seconds(gaps.get(gaps.len() / 4)?);
        let like = gaps.iter().map(seconds).filter(|&gap| gap <= LIKE_GAP_FACTOR * short + sampling);
        let count = like.clone().count();
        let mean = like.sum::<f32>() / count as f32;
        if mean < NEIGHBOURING_SAMPLES * sampling {
            return Some(0.0);
        }
        let off_beat = |gap: &f32| {
            (gap - (gap / mean).round() * mean).abs() > NEIGHBOURING_SAMPLES * sampling + BEAT_TOLERANCE * gap
        };
        let regular = 3 * gaps.iter().map(seconds).filter(off_beat).count() < gaps.len();
        (regular && count >= needed).then_some(timer_period(mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(gaps: &[f32]) -> Option<f32> {
        let mut refresh = Refresh::default();
        gaps.iter().for_each(|&gap| refresh.note(gap, 1.0, 2));
        refresh.period().map(|period| (period * 10.0).round() / 10.0)
    }

    #[test]
    fn like_gaps_show_the_period_through_jitter_and_quiet_refreshes() {
        assert_eq!(period(&[2.4, 1.7, 1.8, 2.6, 1.8, 1.2, 2.5, 2.0]), Some(2.0));
        assert_eq!(period(&[10.0, 30.0, 10.0, 20.0]), Some(10.0));
    }

    #[test]
    fn a_counter_that_is_quiet_and_then_bursts_is_not_slow() {
        assert_eq!(period(&[1.0, 1.0, 1.0, 10.0, 10.0, 10.0, 10.0]), Some(0.0));
        assert_eq!(period(&[7.0, 40.0, 22.0]), None);
        assert_eq!(period(&[14.0, 15.0, 23.0, 37.0, 51.0, 9.0]), None);
    }

    #[test]
    fn a_change_covers_whole_periods() {
        assert_eq!(Refresh::covered(2.0, 2.6, true), 2.0);
        assert_eq!(Refresh::covered(10.0, 1.0, true), 10.0);
        assert_eq!(Refresh::covered(10.0, 1.0, false), 1.0);
        assert_eq!(Refresh::covered(0.0, 1.3, true), 1.3);
    }
}
