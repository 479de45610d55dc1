//! The last minute of one egress, so that readings taken at different moments can be compared.

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use super::flow::Flow;
use crate::episode::{Episode, UNBROKEN};
use crate::tuning::JITTER_SECONDS;
use crate::tuning::observe::{IN_USE_UTILISATION, LOAD_SECONDS, TOUCHED_RATIO};

/// How long a direction has been stalled without a break.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stall {
    /// Weighed by the seconds held.
    pub run: Episode,
    /// Whether the run is more than one window in which a burst of frames met an idle link.
    sure: bool,
    /// Whether the last window had pause.
    touched: bool,
    /// The seconds held in a run that the last window ended, if that window had pause too.
    just_ended: f32,
}

impl Stall {
    pub fn take(&mut self, now: Time, flow: &Flow) {
        if flow.hold.is_none() {
            *self = Self::default();
        } else if flow.span > 0.0 {
            self.sure = flow.stalled && (flow.is_measured() || self.touched);
            self.touched = flow.ratio() >= TOUCHED_RATIO;
            self.just_ended = if self.touched && !flow.stalled { self.run.amount } else { 0.0 };
            let held = if flow.credits { flow.span } else { flow.span * flow.ratio() };
            self.run.judge(now, flow.span, flow.stalled.then_some(held), UNBROKEN);
        }
    }

    pub fn is_on(&self) -> bool {
        self.run.is_on()
    }

    /// Whether it has lasted `seconds`, or had until the last window.
    pub fn reached(&self, seconds: f32) -> bool {
        self.lasted(seconds) || self.just_ended >= seconds - JITTER_SECONDS
    }

    pub fn lasted(&self, seconds: f32) -> bool {
        self.sure && self.run.amount >= seconds - JITTER_SECONDS
    }
}

/// A bit for each of the last 64 seconds; the latest is the lowest.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Timeline {
    second: i64,
    seen: u64,
    pressed: u64,
    surely_pressed: u64,
    choked: u64,
}

/// Shares of a stretch of time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shares {
    /// The egress could not drain.
    pub pressed: f32,
    /// The same without taking a load below its speed for bursts that fill it.
    pub surely_pressed: f32,
    /// It drained so slowly that an ingress could get next to nothing.
    pub choked: f32,
    /// No reading covers it.
    pub unseen: f32,
}

fn last_seconds(count: f32) -> u64 {
    u64::MAX >> (u64::BITS - (count.round() as u32).clamp(1, u64::BITS))
}

impl Timeline {
    fn at(self, now: Time) -> Self {
        let second = now.nanos().div_euclid(1_000_000_000);
        let passed = u32::try_from(second - self.second).unwrap_or(u32::MAX);
        let shifted = |bits: u64| bits.checked_shl(passed).unwrap_or(0);
        Self {
            second,
            seen: shifted(self.seen),
            pressed: shifted(self.pressed),
            surely_pressed: shifted(self.surely_pressed),
            choked: shifted(self.choked),
        }
    }

    pub(super) fn mark(&mut self, now: Time, span: f32, [pressed, surely_pressed, choked]: [bool; 3]) {
        *self = self.at(now);
        // Judgements fall between samples, so the second before a window belongs to it if no other has claimed it.
        let bits = last_seconds(span) | (last_seconds(span + 1.0) & !self.seen);
        self.seen |= bits;
        self.pressed |= if pressed { bits } else { 0 };
        self.surely_pressed |= if surely_pressed { bits } else { 0 };
        self.choked |= if choked { bits } else { 0 };
    }

    /// What is known of the last `seconds`.
    pub fn shares(&self, now: Time, seconds: f32) -> Shares {
        let (Self { seen, pressed, surely_pressed, choked, .. }, wanted) =
            (self.at(now), last_seconds(seconds));
        let share = |bits: u64| (bits & wanted).count_ones() as f32 / wanted.count_ones() as f32;
        Shares {
            pressed: share(pressed),
            surely_pressed: share(surely_pressed),
            choked: share(choked),
            unseen: share(!seen),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Recent {
    pub timeline: Timeline,
    pub stall: Stall,
    /// Weighed by the times that its PFC watchdog fired; on InfiniBand, by the packets that it gave up on.
    pub trips: Episode,
    /// When it last carried traffic, had any pause or drops, was held, and was stalled.
    pub carried_at: Option<Time>,
    pub touched_at: Option<Time>,
    pub held_at: Option<Time>,
    pub stalled_at: Option<Time>,
    /// When its link was last down, or had just been.
    pub unsettled_at: Option<Time>,
    /// The time spent sending and the time that passed, both fading. Late samples cancel out in their ratio.
    sending_seconds: f32,
    passed_seconds: f32,
}

impl Recent {
    pub(super) fn take(&mut self, now: Time, flow: &Flow) {
        self.stall.take(now, flow);
        if flow.span <= 0.0 {
            return;
        }
        if flow.held {
            self.held_at = Some(now);
        }
        if flow.stalled {
            self.stalled_at = Some(now);
        }
        let Some(utilisation) = flow.utilisation else { return };
        let left = (1.0 - flow.span / LOAD_SECONDS).max(0.0);
        self.sending_seconds = self.sending_seconds * left + utilisation * flow.span;
        self.passed_seconds = self.passed_seconds * left + flow.span;
        if utilisation >= IN_USE_UTILISATION {
            self.carried_at = Some(now);
        }
    }

    /// Its utilisation over the last few seconds.
    pub fn load(&self) -> f32 {
        if self.passed_seconds > 0.0 { self.sending_seconds / self.passed_seconds } else { 0.0 }
    }
}
