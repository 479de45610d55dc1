//! One series: a counter's increments that wait to be judged, or a gauge's latest reading.

use fabricscope_model::{Quality, Sample, Signal, Time};
use fabricscope_rates::{Belief, SeriesState, Stamp, is_possible_reading};
use serde::{Deserialize, Serialize};

use super::cadence::{Closing, Group};
use crate::time::seconds;
use crate::tuning::observe::{DELIVERY_SECONDS, LONGEST_INTERVAL_SECONDS, PATIENCE_SAMPLES};

/// A counter's growth at one judgement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rate {
    /// The latest rate, which holds until the next interval ends. Durations are in seconds.
    pub per_second: f32,
    /// The length of the interval that has just ended; zero when none has.
    pub span: f32,
    /// The growth in that interval.
    pub count: f32,
}

impl Rate {
    pub fn is_fresh(self) -> bool {
        self.span > 0.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Status {
    Present,
    /// A counter that its device has not sent for a while, until its next interval ends.
    Absent,
    Saturated,
    Gone,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub counter: Belief,
    /// The growth and the time since the last interval ended.
    pub amount: f32,
    pub waited: f32,
    /// Negative until an interval has ended.
    per_second: f32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub(crate) struct Gauge {
    pub value: Option<f32>,
    at: Time,
    /// When it last read differently.
    pub changed_at: Time,
    /// How often it has fallen to zero since its device's last judgement.
    pub(super) falls: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    Tally(Tally),
    Gauge(Gauge),
}

/// What is known of a series, or of all a port's counters that stand still together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Track {
    pub(super) group: Option<Group>,
    pub(super) status: Status,
    /// Whether a sample came since the last judgement.
    pub(super) sampled: bool,
    /// How many samples in a row a counter has grown with, up to two.
    pub(super) rises: u8,
    /// The time between the last two samples.
    gap_hundredths: u16,
    pub(super) content: Content,
}

/// What a counter's silence means on a device that goes on reporting.
#[derive(Clone, Copy)]
pub(super) struct Silence {
    pub now: Time,
    /// The time between the device's pieces of news.
    pub pace: f32,
    /// Whether the device leaves out the counters that have not changed.
    pub means_no_growth: bool,
}

impl SeriesState for Track {
    fn is_steady_counter(&self) -> bool {
        self.tally().is_some_and(|tally| tally.counter.is_steady())
    }
}

impl Track {
    pub(super) fn new(signal: Signal) -> Self {
        let content = match signal.is_cumulative() {
            true => Content::Tally(Tally { per_second: -1.0, ..Tally::default() }),
            false => Content::Gauge(Gauge::default()),
        };
        Self {
            group: Group::of(signal),
            status: Status::Gone,
            sampled: false,
            rises: 0,
            gap_hundredths: 0,
            content,
        }
    }

    /// `beat` is the steady time between samples, where their arrival is all that times them.
    #[inline]
    pub(super) fn take(
        &mut self,
        total: &mut u64,
        signal: Signal,
        sample: Sample,
        stamp: Stamp,
        beat: Option<f32>,
    ) {
        if matches!(sample.quality, Quality::Gone | Quality::Saturated) {
            let status = if sample.quality == Quality::Gone { Status::Gone } else { Status::Saturated };
            (*self, *total) = (Self { status, ..Self::new(signal) }, 0);
            return;
        }
        let gap = match &mut self.content {
            Content::Tally(tally) => {
                let increment = tally.counter.read(total, signal, sample, stamp);
                tally.amount += increment.map_or(0.0, |increment| increment.amount as f32);
                let gap = increment.map_or(0.0, |increment| increment.seconds);
                tally.waited += beat.filter(|_| gap > 0.0).map_or(gap, |beat| without_delays(gap, beat));
                let rose = increment.is_some_and(|increment| increment.amount > 0.0);
                self.rises = if rose { (self.rises + 1).min(2) } else { 0 };
                gap
            }
            Content::Gauge(gauge) if is_possible_reading(signal, sample.value.as_gauge()) => {
                gauge.take(sample.value.as_gauge(), stamp.at())
            }
            Content::Gauge(_) => return,
        };
        if gap > 0.0 && self.status == Status::Present {
            self.gap_hundredths = ((gap * 100.0).round() as u16).max(1);
        }
        self.sampled = true;
        if self.status != Status::Absent {
            self.status = Status::Present;
        }
    }

    /// The time between the last two samples; zero until there have been two.
    pub fn gap(&self) -> f32 {
        f32::from(self.gap_hundredths) / 100.0
    }

    pub fn gauge(&self) -> Option<&Gauge> {
        match &self.content {
            Content::Gauge(gauge) => Some(gauge),
            Content::Tally(_) => None,
        }
    }

    pub(super) fn tally(&self) -> Option<&Tally> {
        match &self.content {
            Content::Tally(tally) => Some(tally),
            Content::Gauge(_) => None,
        }
    }

    /// A counter's rate: over the interval that `closing` ends, else the last one's while that can be trusted.
    pub(super) fn rate(&mut self, closing: Closing, silence: Silence) -> Option<Rate> {
        let patience = PATIENCE_SAMPLES * silence.pace.max(self.gap().min(LONGEST_INTERVAL_SECONDS));
        let Content::Tally(tally) = &mut self.content else { return None };
        if closing.closes && tally.waited > 0.0 {
            let (count, mut waited) = (std::mem::take(&mut tally.amount), std::mem::take(&mut tally.waited));
            if std::mem::replace(&mut self.status, Status::Present) == Status::Absent
                && silence.means_no_growth
            {
                // The time before this sample has been told as one without growth.
                waited = waited.min(silence.pace);
            }

            let span = closing.span(waited);
            tally.per_second = count / span;
            return Some(Rate { per_second: tally.per_second, span, count });
        }
        if seconds(tally.counter.believed_at(), silence.now) <= patience {
            let held = Rate { per_second: tally.per_second, ..Rate::default() };
            return (held.per_second >= 0.0).then_some(held);
        }
        (self.status, tally.per_second) = (Status::Absent, -1.0);
        silence.means_no_growth.then_some(Rate { span: silence.pace, ..Rate::default() })
    }
}

/// Counters are read on a beat and delivered when they can be, so a gap that is nearly whole beats is.
fn without_delays(gap: f32, beat: f32) -> f32 {
    let whole = beat * (gap / beat).round().max(1.0);
    if (whole - gap).abs() <= DELIVERY_SECONDS { whole } else { gap }
}

impl Gauge {
    /// Takes a reading, and returns the time since the last.
    fn take(&mut self, value: f64, at: Time) -> f32 {
        let value = (value as f32).clamp(-1e18, 1e18);
        let (old, then) = (self.value, self.at);
        (self.value, self.at) = (Some(value), at);
        if old != Some(value) {
            self.changed_at = at;
        }
        self.falls += u32::from(value == 0.0 && old.is_some_and(|old| old != 0.0));
        old.map_or(0.0, |_| seconds(then, at))
    }
}
