//! Whether a device's pause time can be believed. Vendors disagree with themselves on its unit, and some never fill it.

use fabricscope_model::Signal;
use serde::{Deserialize, Serialize};

use super::fabric::Port;
use super::passage::Passage;
use super::reading::Pause;
use crate::tuning::observe::LONGEST_PAUSE_BITS;
use crate::tuning::pause_time::*;

/// What one sample shows. Of a device's ports, the greatest counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Showing {
    #[default]
    Nothing,
    Agreement,
    /// A unit that is too large still looks plausible on a port with little pause, so this outweighs agreement.
    Contradiction,
}

/// The doubts about the time for which a device is paused, and that for which it pauses.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct PauseTimeDoubts([u8; 2]);

impl PauseTimeDoubts {
    pub(super) fn take(&mut self, showings: [Showing; 2]) {
        for (doubts, showing) in self.0.iter_mut().zip(showings) {
            *doubts = match showing {
                Showing::Nothing => *doubts,
                Showing::Contradiction => (*doubts + 1).min(MOST_DOUBTS),
                Showing::Agreement => doubts.saturating_sub(1),
            };
        }
    }

    fn distrusted(self) -> [bool; 2] {
        self.0.map(|doubts| doubts >= DISTRUSTING_DOUBTS)
    }

    pub fn any_distrusted(self) -> bool {
        self.distrusted().contains(&true)
    }
}

impl Port {
    /// What the reading shows of the pause received, and of that sent.
    pub(super) fn check_pause_time(&self) -> [Showing; 2] {
        [
            self.check(self.reading.received, &self.outward, Signal::PfcRxPauseSeconds),
            self.check(self.reading.sent, &self.inward, Signal::PfcTxPauseSeconds),
        ]
    }

    /// Leaves only the frames where the time is distrusted.
    pub(super) fn drop_false_pause_time(&mut self, doubts: PauseTimeDoubts) {
        let [received, sent] = doubts.distrusted();
        if received {
            self.reading.received.seconds = None;
        }
        if sent {
            self.reading.sent.seconds = None;
        }
    }

    fn check(&self, pause: Pause, before: &Passage, signal: Signal) -> Showing {
        let moving = pause.frames.map(|worst| worst.rate).filter(|rate| rate.is_fresh() && rate.count > 0.0);
        let Some(frames) = moving.map(|rate| rate.per_second) else { return Showing::Nothing };
        let mut tallies =
            self.series.iter().filter(|series| series.signal == signal).filter_map(|s| s.state.tally());
        if tallies.any(|tally| tally.counter.is_in_doubt()) {
            return Showing::Contradiction;
        }
        let Some(ratio) =
            pause.seconds.filter(|worst| worst.rate.is_fresh()).map(|worst| worst.rate.per_second)
        else {
            return Showing::Nothing;
        };
        let seconds_a_frame = ratio / frames;
        let longest = self.flow.speed_bps.map(|bps| LONGEST_PAUSE_BITS / bps);
        // A cached counter also outruns the clock, but only after a window in which it stood still.
        let outruns_the_clock = ratio > MOST_SECONDS_A_SECOND && before.has_pause();
        let outruns_the_frames =
            longest.is_some_and(|longest| seconds_a_frame > LONGEST_PAUSE_FACTOR * longest);
        let is_brief = seconds_a_frame < SHORTEST_PAUSE_SECONDS && ratio <= LARGEST_SHRUNK_RATIO;
        // A port whose watchdog has fired is no longer paused by the frames that it counts.
        let is_counting = ratio > 0.0 || self.never_counted(signal);
        if outruns_the_clock
            || outruns_the_frames
            || (is_brief && is_counting && frames >= TELLING_FRAMES_A_SECOND)
        {
            Showing::Contradiction
        } else if ratio <= LARGEST_SHRUNK_RATIO {
            Showing::Nothing
        } else {
            Showing::Agreement
        }
    }
}
