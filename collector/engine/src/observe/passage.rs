//! One direction of a link as one of its ends counts it, over a window that both its bytes and its pause cover.

use serde::{Deserialize, Serialize};

use super::reading::{Pause, Worst};
use super::series::Rate;

/// A rate's intervals so far.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    amount: f32,
    pub seconds: f32,
}

impl Sum {
    pub fn add(&mut self, per_second: f32, span: f32) {
        self.amount += per_second * span;
        self.seconds += span;
    }

    /// Adds a counter's latest interval. Returns whether the sum has something to say, or never will.
    pub fn gather(&mut self, rate: Option<Rate>) -> bool {
        match rate {
            Some(rate) => self.add(rate.per_second, rate.span),
            None => *self = Self::default(),
        }
        rate.is_none() || self.seconds > 0.0
    }

    /// The mean rate. The sum starts again.
    pub fn take(&mut self) -> Option<f32> {
        let Self { amount, seconds } = std::mem::take(self);
        (seconds > 0.0).then(|| amount / seconds)
    }
}

/// The counters of one direction.
pub(super) struct Counters {
    pub bytes: Option<Rate>,
    pub pause: Pause,
    /// The bytes of the paused priority alone.
    pub priority_bytes: Option<Rate>,
}

/// Each rate is that of the last window, and `None` if this end does not count it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Passage {
    pub bytes_per_second: Option<f32>,
    /// The bytes of the paused priority, over an interval in which it was paused throughout.
    pub priority_bytes_per_second: Option<f32>,
    pub paused_ratio: Option<f32>,
    pub frames_per_second: Option<f32>,
    pub priority: Option<u8>,
    /// The window's length if it ended at this judgement, else zero.
    pub span: f32,
    pub last_span: f32,
    /// How long there has been pause without a break.
    paused_for: f32,
    bytes: Sum,
    paused: Sum,
    frames: Sum,
}

impl Passage {
    pub(super) fn take(&mut self, counters: &Counters) {
        let Pause { seconds, frames } = counters.pause;
        let rate = |worst: Option<Worst>| worst.map(|worst| worst.rate);
        let ready = [
            self.bytes.gather(counters.bytes),
            self.paused.gather(rate(seconds)),
            self.frames.gather(rate(frames)),
        ];
        let moving = [seconds, frames].into_iter().flatten().find(|worst| worst.rate.per_second > 0.0);
        if let Some(worst) = moving {
            self.priority = worst.index;
        }
        self.span = 0.0;
        if ready == [true; 3] {
            self.end_window();
        }
        if let Some(rate) = counters.priority_bytes.filter(|rate| rate.is_fresh()) {
            let paused_throughout = self.paused_for >= rate.span;
            self.priority_bytes_per_second = paused_throughout.then_some(rate.per_second);
        }
    }

    fn end_window(&mut self) {
        let spans = [self.bytes.seconds, self.paused.seconds, self.frames.seconds];
        self.span = spans.into_iter().filter(|&span| span > 0.0).reduce(f32::min).unwrap_or(0.0);
        self.last_span = self.span;
        self.bytes_per_second = self.bytes.take();
        self.paused_ratio = self.paused.take().map(|ratio| ratio.min(1.0));
        self.frames_per_second = self.frames.take();
        if self.has_pause() {
            self.paused_for += self.span;
        } else {
            (self.paused_for, self.priority_bytes_per_second) = (0.0, None);
        }
    }

    /// Whether the last window had any pause at all.
    pub fn has_pause(&self) -> bool {
        self.paused_ratio > Some(0.0) || self.frames_per_second > Some(0.0)
    }

    /// How many seconds ago the last window began, if it had pause. Its rates stand until the next one ends.
    pub fn pause_reach(&self) -> Option<f32> {
        self.has_pause().then_some(self.last_span + self.bytes.seconds)
    }

    /// Whether this end counts pause.
    pub fn counts_pause(&self) -> bool {
        self.paused_ratio.is_some() || self.frames_per_second.is_some()
    }
}
