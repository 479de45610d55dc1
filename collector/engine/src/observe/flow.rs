//! One direction of a link, from whichever of its ends can tell: how much it carries, and how much it is held.

use serde::{Deserialize, Serialize};

use super::passage::Passage;
use crate::rules::Settings;
use crate::tuning::observe::{
    ASSUMED_SPEED_BPS, LONG_WINDOW_SECONDS, LONGEST_PAUSE_BITS, QUICKER_FACTOR, SCALED_NOTICE_RATIO,
    STALL_KEEPING_SHARE, UNCONFIRMED_STALL_RATIO,
};

/// How far a receiver holds back a sender.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// The share of time; an upper bound unless `measured`.
    pub ratio: f32,
    pub measured: bool,
    pub priority: Option<u8>,
}

/// The traffic that leaves a port.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub speed_bps: Option<f32>,
    pub utilisation: Option<f32>,
    /// `None` while neither end's pause is read.
    pub hold: Option<Hold>,
    /// The length of the window that ended at this judgement; zero if there is no news.
    pub span: f32,
    /// Whether the hold is enough to matter.
    pub held: bool,
    /// Held all the time, with next to nothing sent.
    pub stalled: bool,
    /// The receiver asks for a full stop, and the sender's watchdog discards instead of waiting.
    pub discarding: bool,
    /// Whether the hold is a lack of InfiniBand credits.
    pub credits: bool,
}

/// One end's account of a direction.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub passage: &'a Passage,
    /// The time between its device's pieces of news.
    pub pace: f32,
    /// Whether byte counters that stand still can be believed.
    pub trusted: bool,
}

/// What is known of one direction of a link.
pub(super) struct Direction<'a> {
    pub sender: Option<End<'a>>,
    pub receiver: Option<End<'a>>,
    pub speed_bps: Option<f32>,
    pub duty: f32,
    /// Whether the sender drops lossless packets from its queue.
    pub dropping: bool,
    pub credits: bool,
    pub was_stalled: bool,
}

impl End<'_> {
    fn measured(self) -> Option<Hold> {
        Some(Hold { ratio: self.passage.paused_ratio?, measured: true, priority: self.passage.priority })
    }

    fn bound(self, speed_bps: Option<f32>) -> Option<Hold> {
        let ratio =
            self.passage.frames_per_second? * LONGEST_PAUSE_BITS / speed_bps.unwrap_or(ASSUMED_SPEED_BPS);
        Some(Hold { ratio: ratio.min(1.0), measured: false, priority: self.passage.priority })
    }

    /// Higher for an end that says more.
    fn worth(self) -> [bool; 3] {
        let Passage { paused_ratio, frames_per_second, bytes_per_second, .. } = self.passage;
        [paused_ratio.is_some(), paused_ratio.or(*frames_per_second).is_some(), bytes_per_second.is_some()]
    }
}

impl<'a> Direction<'a> {
    /// The end that says most, or else is much the quicker, or else sends; then the other.
    fn best_end(&self) -> Option<(End<'a>, Option<End<'a>>)> {
        let (Some(sender), Some(receiver)) = (self.sender, self.receiver) else {
            return Some((self.sender.or(self.receiver)?, None));
        };
        let quicker = QUICKER_FACTOR * receiver.pace < sender.pace;
        Some(match (receiver.worth(), quicker) > (sender.worth(), false) {
            true => (receiver, Some(sender)),
            false => (sender, Some(receiver)),
        })
    }

    fn share(&self, bytes_per_second: Option<f32>) -> Option<f32> {
        Some((bytes_per_second? * 8.0 / self.speed_bps?).min(1.0))
    }

    /// The stop that the receiver asks for, if the sender's watchdog has stopped heeding it.
    fn unheeded_stop(&self, settings: &Settings) -> Option<Hold> {
        let limits = &settings.pause;
        self.sender?.measured().filter(|obeyed| obeyed.ratio < limits.noticed_ratio)?;
        let is_stop = |hold: &Hold| hold.ratio >= limits.stalled_ratio;
        let ends = [self.sender, self.receiver].into_iter().flatten();
        let frames = ends.filter_map(|end| end.bound(self.speed_bps)).find(is_stop);
        let request = self.receiver.and_then(End::measured).or(frames).filter(is_stop);
        request.filter(|_| frames.is_some() || self.dropping)
    }

    pub fn flow(&self, settings: &Settings) -> Flow {
        let (limits, speed_bps, credits) = (&settings.pause, self.speed_bps, self.credits);
        let Some((best, other)) = self.best_end() else { return Flow { speed_bps, ..Flow::default() } };
        let counting = [best].into_iter().chain(other).find(|end| end.passage.bytes_per_second.is_some());
        let utilisation = self.share(counting.and_then(|end| end.passage.bytes_per_second));
        // Only the paused priority stops, so its own queue says more than the port's total.
        let of_priority = self.share(self.sender.and_then(|end| end.passage.priority_bytes_per_second));
        let moving = of_priority.into_iter().chain(utilisation).reduce(f32::min);
        // Where a stall comes in bursts, so do the acknowledgements that pass it.
        let active = best.measured().map_or(1.0, |hold| hold.ratio.max(self.duty));
        let idle = moving.is_some_and(|moving| moving < limits.stalled_utilisation_ratio * active);

        let unheeded = idle.then(|| self.unheeded_stop(settings)).flatten();
        let Some(mut hold) = unheeded.or(best.measured()).or(best.bound(speed_bps)) else {
            return Flow { speed_bps, utilisation, span: best.passage.span, ..Flow::default() };
        };
        let noticed = if hold.measured { limits.noticed_ratio } else { limits.noticed_frames_ratio };
        let noticed = hold.ratio >= noticed * self.duty;
        // A port cannot wait and send at once, which tightens a bound and corrects an assumed tick.
        if let Some(moving) = moving.filter(|_| !hold.measured || credits) {
            hold.ratio = hold.ratio.min(1.0 - moving);
        }
        let stopped = match moving {
            None => hold.measured && hold.ratio >= UNCONFIRMED_STALL_RATIO,
            Some(_) if hold.measured => idle,
            // Frames prove nothing alone, so the stillness of the bytes must be beyond doubt.
            Some(_) => {
                idle && counting.is_some_and(|end| end.trusted)
                    && !self.sees_traffic(other, of_priority, settings)
            }
        };
        Flow {
            speed_bps,
            utilisation,
            hold: Some(hold),
            span: best.passage.span,
            held: noticed && hold.ratio >= self.in_bursts(limits.noticed_ratio),
            stalled: stopped && hold.ratio >= self.stalling_ratio(hold, settings),
            discarding: unheeded.is_some(),
            credits,
        }
    }

    /// What a share of time for noticing pause comes to on this link.
    fn in_bursts(&self, noticed_ratio: f32) -> f32 {
        noticed_ratio - noticed_ratio.min(SCALED_NOTICE_RATIO) * (1.0 - self.duty)
    }

    /// Whether the other end has just counted traffic that the chosen one has not.
    fn sees_traffic(&self, other: Option<End<'_>>, of_priority: Option<f32>, settings: &Settings) -> bool {
        let passage = other.map(|end| end.passage).filter(|passage| passage.last_span < LONG_WINDOW_SECONDS);
        let share = self.share(passage.and_then(|passage| passage.bytes_per_second));
        of_priority.is_none() && share >= Some(settings.pause.stalled_utilisation_ratio)
    }

    fn stalling_ratio(&self, hold: Hold, settings: &Settings) -> f32 {
        // Waiting is counted only while data is ready, and late samples stretch a window. Both make it fall short.
        let short = self.credits || self.was_stalled;
        let share = if short { STALL_KEEPING_SHARE } else { 1.0 };
        settings.pause.stalled_ratio * share * if hold.measured { self.duty } else { 1.0 }
    }
}

impl Flow {
    /// The share of time held; zero where that is unknown.
    pub fn ratio(&self) -> f32 {
        self.hold.map_or(0.0, |hold| hold.ratio)
    }

    pub fn is_measured(&self) -> bool {
        self.hold.is_some_and(|hold| hold.measured)
    }

    pub fn priority(&self) -> Option<u8> {
        self.hold.and_then(|hold| hold.priority)
    }

    /// Whether it is held on `priority`, as far as either is known.
    pub fn held_on(&self, priority: Option<u8>) -> bool {
        self.held && self.priority().zip(priority).is_none_or(|(own, other)| own == other)
    }
}
