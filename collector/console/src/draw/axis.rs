//! The time axis that all charts of a page share.

use std::ops::Range;
use std::time::Duration;

use fabricscope_model::Time;

use super::text;

/// The most steps across a chart, which bounds the memory and the size of a page whatever its window.
const MOST_STEPS: u32 = 240;
const DAY: Duration = Duration::from_secs(86_400);
const MOST_TICKS: u64 = 6;
const TICK_SECONDS: [u64; 16] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10_800, 21_600, 43_200];

/// A window, cut into steps of whole seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Axis {
    pub from: Time,
    pub step: Duration,
    pub steps: usize,
    /// The instant that the reader asked for. A step starts there.
    pub pinned: Option<Time>,
}

/// An instant of a page's charts, as a shared address gives it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pin {
    pub t: Option<Time>,
    /// The seconds in a step, so that the readings are the same too.
    pub step: Option<u16>,
}

impl Axis {
    pub fn new(from: Time, to: Time) -> Self {
        let step = Duration::from_secs((to.since(from) / MOST_STEPS).as_secs() + 1);
        let from = from.floor(step);
        Self::stepped(from, to, step)
    }

    fn stepped(from: Time, to: Time, step: Duration) -> Self {
        let steps = (to.since(from).div_duration_f64(step).ceil() as usize).max(1);
        Self { from, step, steps, pinned: None }
    }

    /// As much of this window as shows the pinned instant, or else as long a one around it that ends by `now`.
    pub fn holding(self, pin: Pin, now: Time) -> Self {
        let Some(instant) = pin.t.filter(|&instant| instant <= now) else { return self };
        let step = pin.step.map_or(self.step, |seconds| Duration::from_secs(seconds.max(1).into()));
        let length = self.to().since(self.from).clamp(step, step * MOST_STEPS);
        let is_inside = (self.from..self.from + length).contains(&instant);
        let before = if is_inside { instant.since(self.from) } else { length / 2 };
        let from = instant - step * before.div_duration_f64(step) as u32;
        let to = (from + length).min(now).max(instant + step);
        Self { pinned: Some(instant), ..Self::stepped(from, to, step) }
    }

    /// The whole days from one time to another.
    pub fn of_days(from: Time, to: Time) -> Self {
        let from = from.floor(DAY);
        Self { from, step: DAY, steps: to.since(from).div_duration_f64(DAY) as usize + 1, pinned: None }
    }

    pub fn is_by_day(&self) -> bool {
        self.step == DAY
    }

    pub fn to(&self) -> Time {
        self.time_of(self.steps)
    }

    pub fn time_of(&self, step: usize) -> Time {
        self.from + self.step * step as u32
    }

    /// The step that holds `time`, or the nearest one.
    pub fn step_of(&self, time: Time) -> usize {
        (time.since(self.from).div_duration_f64(self.step) as usize).min(self.steps - 1)
    }

    /// The steps whose middle lies in `start..end`; if there is none, the step that holds its middle.
    pub fn steps_in(&self, start: Time, end: Time) -> Range<usize> {
        if end < self.from || start >= self.to() {
            return 0..0;
        }
        let edge =
            |time: Time| (time.since(self.from).div_duration_f64(self.step).round() as usize).min(self.steps);
        let middle = self.step_of(start + end.since(start) / 2);
        Some(edge(start)..edge(end)).filter(|steps| !steps.is_empty()).unwrap_or(middle..middle + 1)
    }

    /// Where `time` lies, from 0 to 100.
    pub fn percent(&self, time: Time) -> f64 {
        (100.0 * time.since(self.from).div_duration_f64(self.to().since(self.from))).min(100.0)
    }

    /// Round times, with where they lie.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let least = self.to().since(self.from).as_secs().div_ceil(MOST_TICKS).max(self.step.as_secs());
        let round = TICK_SECONDS.into_iter().find(|&seconds| seconds >= least);
        let every = Duration::from_secs(round.unwrap_or(least.next_multiple_of(86_400)));
        let label = |time| match every.as_secs() {
            _ if self.is_by_day() => text::date(time),
            ..60 => text::clock(time),
            60..43_200 => text::clock(time).chars().take(5).collect(),
            _ => text::date_time(time).chars().skip(5).take(11).collect(),
        };
        let times = (1..=MOST_TICKS as u32).map(|tick| self.from.floor(every) + every * tick);
        times
            .map(|time| (self.percent(time), label(time)))
            .filter(|tick| (5.0..95.0).contains(&tick.0))
            .collect()
    }
}
