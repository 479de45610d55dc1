//! How often a device is sampled, and how often it refreshes the counters behind the samples.
//!
//! A device that is sampled faster than it refreshes gives runs of repeats and then a jump. Repeats carry no
//! news, so the interval stays open until the jump.

use fabricscope_model::{Signal, Time};
use serde::{Deserialize, Serialize};

use crate::seconds;

/// The slowest refresh that is looked for.
const SLOWEST_REFRESH_SECONDS: f32 = 65.0;

/// Counters that a device refreshes together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Group {
    Traffic,
    Pause,
    Queue,
    Other,
}

impl Group {
    pub fn of(signal: Signal) -> Self {
        use Signal::*;
        match signal {
            RxBytes | TxBytes | RxPackets | TxPackets => Self::Traffic,
            PfcRxFrames | PfcTxFrames | PfcRxPauseSeconds | PfcTxPauseSeconds | IbXmitWaitTicks => {
                Self::Pause
            }
            EcnMarkedPackets | QueueDrops | QueueTxBytes | IngressDrops => Self::Queue,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Refresh {
    changed: bool,
    changed_at: Option<Time>,
    closed_at: Time,
    repeats: u32,
    /// Changes in a row, with no repeat between them.
    run: u32,
    last_gap: f32,
    like_gaps: u32,
    /// Zero while every sample is news.
    every: f32,
}

impl Refresh {
    /// Takes the samples of one judgement. Lone changes at like gaps show a refresh period. Traffic hardly ever
    /// comes in lone samples, so one gap proves it there; pause and marks do, so they need `gaps_needed`.
    fn learn(&mut self, now: Time, period: f32, gaps_needed: u32) {
        if !self.changed {
            self.repeats = self.repeats.saturating_add(1);
            return;
        }
        self.run = if self.repeats == 0 { self.run.saturating_add(1) } else { 1 };
        if self.run >= 3 {
            (self.every, self.like_gaps, self.last_gap) = (0.0, 0, -1.0);
        } else if let Some(gap) = self.changed_at.filter(|_| self.run == 1).map(|at| seconds(at, now)) {
            let alike = (gap - self.last_gap).abs() <= 1.5 * period;
            self.like_gaps = if alike { self.like_gaps.saturating_add(1) } else { 1 };
            let first = self.last_gap == 0.0;
            if self.like_gaps >= gaps_needed.max(if first { 1 } else { 2 }) && gap <= SLOWEST_REFRESH_SECONDS
            {
                self.every = gap;
            }
            self.last_gap = gap;
        }
        self.changed_at = Some(now);
    }
}

/// What to do with one group's new samples.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Closing {
    /// False for repeats.
    pub closes: bool,
    /// The least time that the growth covers.
    pub covers: f32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cadence {
    groups: [Refresh; 4],
    /// The latest times between samples; zero where there has been none yet.
    gaps: [f32; 5],
    /// The inventory's interval.
    pub interval: Option<f32>,
}

impl Cadence {
    pub fn mark_changed(&mut self, group: Group) {
        self.groups[group as usize].changed = true;
    }

    pub fn note_gap(&mut self, gap: f32) {
        self.gaps.rotate_right(1);
        self.gaps[0] = gap.min(600.0);
    }

    /// The time between samples, once it is known.
    pub fn period(&self) -> Option<f32> {
        let mut gaps = self.gaps;
        gaps.sort_unstable_by(|a, b| b.total_cmp(a));
        let seen = gaps.iter().filter(|&&gap| gap > 0.0).count();
        (seen > 0).then(|| gaps[seen / 2]).into_iter().chain(self.interval).reduce(f32::max)
    }

    /// The longest refresh period of any group.
    pub fn refresh(&self) -> f32 {
        self.groups.iter().map(|group| group.every).fold(0.0, f32::max)
    }

    /// Decides for each group whether its new samples close an interval. `stated` are the refresh periods
    /// that the device states for its port and its queue counters.
    pub fn judge(&mut self, now: Time, stated: [f32; 2]) -> [Closing; 4] {
        let period = self.period().unwrap_or(1.0).max(1.0);
        for (group, gaps_needed) in self.groups.iter_mut().zip([1, 4, 3, u32::MAX]) {
            group.learn(now, period, gaps_needed);
        }
        let [port_stated, queue_stated] = stated.map(|every| if every > 1.5 * period { every } else { 0.0 });
        let [traffic, pause, ..] = self.groups;
        let traffic_every = traffic.every.max(port_stated);
        // A stalled device moves no bytes, and its pause counters then show when it refreshes.
        let refreshed =
            traffic.changed || (pause.changed && seconds(traffic.closed_at, now) >= traffic_every - period);
        let mut closings = [Closing::default(); 4];
        for (position, group) in self.groups.iter_mut().enumerate() {
            let stated = if position == Group::Queue as usize { queue_stated } else { 0.0 };
            let every = group.every.max(stated).max(traffic_every);
            let overdue = every == 0.0 || seconds(group.closed_at, now) > every + 1.5 * period;
            let closes = group.changed || overdue || (refreshed && every <= traffic_every + period);
            let covers = if group.changed && group.repeats > 0 { every - period } else { 0.0 };
            closings[position] = Closing { closes, covers };
            if closes {
                group.closed_at = now;
            }
            if std::mem::take(&mut group.changed) {
                group.repeats = 0;
            } else if overdue && position == Group::Pause as usize {
                // Pause that came with each round of a job was no refresh period.
                group.every = 0.0;
            }
        }
        closings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which seconds close an interval, for a device sampled each second that changes at each `x`.
    fn closings(changes: &str) -> String {
        let mut cadence = Cadence { interval: Some(1.0), ..Cadence::default() };
        let judge = |(second, mark)| {
            if mark == 'x' {
                cadence.mark_changed(Group::Traffic);
            }
            if cadence.judge(Time::from_secs(second), [0.0; 2])[0].closes { 'c' } else { '.' }
        };
        (0..).zip(changes.chars()).map(judge).collect()
    }

    #[test]
    fn repeats_between_slow_refreshes_are_not_zero_rates() {
        assert_eq!(closings("x....x....x....x"), "cccccc....c....c");
    }

    #[test]
    fn a_slow_device_that_goes_idle_is_seen_to_be_idle() {
        assert_eq!(closings("x...x...x......."), "ccccc...c.....c.");
    }

    #[test]
    fn bursts_of_traffic_are_not_a_refresh_period() {
        assert_eq!(closings("xxx...xxx...xxx..."), "c".repeat(18));
    }
}
