//! The recent past of one probed path, as one end sees it.

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use crate::observe::{Outcome, PortId, Probing};
use crate::time::seconds;
use crate::tuning::probes::*;

/// Probes that were answered or lost, and those that were lost.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    pub probes: f32,
    pub lost: f32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    pub peer: Option<PortId>,
    /// Older probes count for less and less.
    pub window: Counts,
    /// Since the paths were last searched; `None` if the agent has not reported since.
    pub news: Option<Counts>,
    /// When the present loss, silence or delay began.
    pub troubled_since: Option<Time>,
    /// The probes sent since the last answer.
    pub unanswered: f32,
    pub least_rtt_seconds: Option<f32>,
    /// Those of the unanswered that are known to be lost, and when that last grew.
    lost_in_silence: f32,
    lost_at: Option<Time>,
    answers_since_loss: f32,
    /// When it last answered after a silence.
    revived_at: Option<Time>,
    /// Grows while its round trip is long, and shrinks while it is not.
    slow_seconds: f32,
}

impl Memory {
    pub fn new(peer: Option<PortId>) -> Self {
        Self { peer, ..Self::default() }
    }

    pub fn take(&mut self, now: Time, probing: &Probing, Outcome { sent, answered, lost }: Outcome) {
        if answered > 0.0 && self.is_silent() {
            self.revived_at = Some(now);
            self.forgive();
        }
        // An agent counts the last losses of a silence only once it hears the peer again.
        let is_late_news = self.revived_at.is_some_and(|at| seconds(at, now) <= LATE_LOSS.at(probing.pace));
        let lost = if is_late_news { 0.0 } else { lost };
        (self.unanswered, self.lost_in_silence) =
            if answered > 0.0 { (0.0, 0.0) } else { (self.unanswered + sent, self.lost_in_silence + lost) };

        let kept = (-probing.span / WINDOW.at(probing.pace)).exp();
        let (window, news) = (&mut self.window, self.news.get_or_insert_default());
        (window.probes, window.lost) = (kept * window.probes + answered + lost, kept * window.lost + lost);
        (news.probes, news.lost) = (news.probes + answered + lost, news.lost + lost);
        if lost > 0.0 {
            (self.lost_at, self.answers_since_loss) = (Some(now), 0.0);
        } else {
            self.answers_since_loss += answered;
        }
        let expected_losses = self.answers_since_loss * self.window.lost / self.window.probes.max(1.0);
        if expected_losses >= MISSED_LOSSES || self.window.lost < FADED_LOSS {
            self.forgive();
        }
    }

    /// `fabric_rtt` is that of a quick path, for one that has been slow from the start.
    pub fn take_rtt(&mut self, rtt: f32, span: f32, fabric_rtt: Option<f32>, delay_seconds: f32) {
        let least = [self.least_rtt_seconds, fabric_rtt].into_iter().flatten().fold(rtt, f32::min);
        self.least_rtt_seconds = Some(least);
        let change = if rtt - least >= delay_seconds { span } else { -SLOW_LEAK * span };
        self.slow_seconds = (self.slow_seconds + change).clamp(0.0, MOST_SLOW_SECONDS);
    }

    /// Forgets loss that is over, so that it is not laid at the door of the next fault.
    pub fn forgive(&mut self) {
        self.window.lost = 0.0;
    }

    pub fn is_troubled(&self) -> bool {
        self.window.lost > 0.0 || self.is_silent() || self.slow_seconds > 0.0
    }

    pub fn is_silent(&self) -> bool {
        self.unanswered >= SILENT_PROBES
    }

    /// Whether it is silent while its peer's agent is heard by other paths.
    pub fn loses_all(&self, now: Time, pace: f32) -> bool {
        let goes_on = self.lost_at.is_some_and(|at| seconds(at, now) <= LOSS_GOES_ON.at(pace));
        self.is_silent() && self.lost_in_silence >= PROVEN_LOSSES && goes_on
    }

    pub fn is_slow(&self) -> bool {
        self.slow_seconds >= SLOW_SECONDS
    }
}
