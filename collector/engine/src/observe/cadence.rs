//! How often a device is sampled, and when each group of a port's counters has really been refreshed.
//!
//! Repeats between two refreshes carry no news, so a group's interval stays open until it changes or its refresh
//! is overdue. Bytes nearly always move, so each port learns their period itself, which allows for line cards
//! that differ. Pause and marks are rare, so their periods are learned from all of a device's ports.

use fabricscope_model::Signal;
use fabricscope_rates::{Refresh, timer_period};
use serde::{Deserialize, Serialize};

use crate::tuning::observe::{
    AGREEING_GAPS, BEAT_GAPS, LONG_WINDOW_SECONDS, LONGEST_INTERVAL_SECONDS, LONGEST_RARE_GAP_SECONDS,
    OVERDUE_SAMPLES, SETTLING_GAPS, TELLING_BYTES_PER_SECOND, WATCHED_SECONDS,
};

/// Counters that a device refreshes together. The rest count rare events, for which any sample ends an interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Group {
    Traffic,
    Pause,
    Queue,
}

/// One item for each [`Group`].
pub(super) type Groups<T> = [T; 3];

impl Group {
    pub fn of(signal: Signal) -> Option<Self> {
        use Signal::*;
        match signal {
            RxBytes | TxBytes | RxPackets | TxPackets => Some(Self::Traffic),
            PfcRxFrames | PfcTxFrames | PfcRxPauseSeconds | PfcTxPauseSeconds | IbXmitWaitTicks => {
                Some(Self::Pause)
            }
            PauseRxFrames | PauseTxFrames | PauseRxSeconds | PauseTxSeconds => Some(Self::Pause),
            EcnMarkedPackets | QueueDrops | QueueTxBytes => Some(Self::Queue),
            _ => None,
        }
    }
}

/// What a port's counters have gathered since their intervals last ended.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct News {
    pub waited: Groups<f32>,
    pub changed: Groups<bool>,
    /// Where a counter changed with both of its last two samples, the time between them.
    pub unbroken_gap: Groups<Option<f32>>,
    /// The growth of the busier byte counter.
    pub bytes: f32,
    /// The growth of the longest pause.
    pub paused_seconds: f32,
    /// Whether a byte counter, and whether any counter, has given a reading that is in doubt.
    pub bytes_in_doubt: bool,
    pub any_in_doubt: bool,
}

/// What to do with one group's new samples.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Closing {
    pub closes: bool,
    /// The refresh period behind a change; zero if every sample is news, or nothing changed.
    period: f32,
    after_repeats: bool,
    /// The least time that the growth covers.
    at_least: f32,
}

impl Closing {
    pub const AT_ONCE: Self = Self { closes: true, period: 0.0, after_repeats: false, at_least: 0.0 };

    /// The time that the growth covers.
    pub fn span(self, waited: f32) -> f32 {
        Refresh::covered(self.period, waited, self.after_repeats).max(self.at_least)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct DeviceCadence {
    /// The latest times between samples; zero where there has been none yet.
    gaps: [f32; 5],
    /// Their mean over a longer time, lost samples allowed for, and how many it rests on.
    beat: Option<f32>,
    beats: f32,

    /// The inventory's interval.
    pub interval: Option<f32>,
    refreshes: Groups<Refresh>,
    /// The refresh periods that the device states.
    pub stated: Groups<Option<f32>>,
}

impl DeviceCadence {
    pub fn note_sampling(&mut self, gap: f32) {
        self.gaps.rotate_right(1);
        self.gaps[0] = gap.min(LONGEST_INTERVAL_SECONDS);
        let period = self.period().unwrap_or(gap);
        let Some(beat) = self.beat.filter(|beat| beat.max(period) < OVERDUE_SAMPLES * beat.min(period))
        else {
            return (self.beat, self.beats) = (Some(period), 1.0);
        };
        self.beats = (self.beats + 1.0).min(BEAT_GAPS);
        self.beat = Some(beat + (gap - beat * (gap / beat).round().max(1.0)) / self.beats);
    }

    /// Whether delays in delivery no longer bend its rates.
    pub fn is_settled(&self) -> bool {
        self.interval.is_some() || self.beats >= SETTLING_GAPS || self.beat >= Some(LONG_WINDOW_SECONDS)
    }

    /// The steady time between samples.
    pub fn beat(&self) -> Option<f32> {
        self.interval.or(self.beat.map(timer_period))
    }

    /// The time between samples, once it is known.
    pub fn period(&self) -> Option<f32> {
        let mut gaps = self.gaps;
        gaps.sort_unstable_by(|a, b| b.total_cmp(a));
        let seen = gaps.iter().filter(|&&gap| gap > 0.0).count();
        (seen > 0).then(|| gaps[(seen - 1) / 2]).into_iter().chain(self.interval).reduce(f32::max)
    }

    /// Whether all that tells of its period is one gap, which may have been cut short by a start or a retry.
    pub fn rests_on_one_gap(&self) -> bool {
        self.interval.is_none() && self.gaps[0] > 0.0 && self.gaps[1] == 0.0
    }

    /// Takes, for each group, the shortest time between two changes on any port.
    pub fn note_changes(&mut self, gaps: Groups<Option<f32>>, sampling: f32) {
        for (group, (refresh, gap)) in self.refreshes.iter_mut().zip(gaps).enumerate() {
            let is_telling = |gap: &f32| {
                group == Group::Traffic as usize
                    || *gap <= LONGEST_RARE_GAP_SECONDS.max(OVERDUE_SAMPLES * sampling)
            };
            gap.filter(is_telling)
                .into_iter()
                .for_each(|gap| refresh.note(gap, sampling, AGREEING_GAPS[group]));
        }
    }

    /// A group's refresh period: zero if every sample is news, and `None` until that is known.
    pub fn refresh(&self, group: Group, sampling: f32) -> Option<f32> {
        let stated = self.stated[group as usize];
        let slow = stated.filter(|&period| period > OVERDUE_SAMPLES * sampling);
        slow.or(self.refreshes[group as usize].period()).or(stated.map(|_| 0.0))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct PortCadence {
    traffic: Refresh,
    /// For each group, the time in ended intervals since it last changed, and whether it ever has.
    quiet: Groups<f32>,
    has_changed: Groups<bool>,
    watched_seconds: f32,
}

impl PortCadence {
    /// For each group that has changed, the time since it last did. A trickle of bytes comes when it likes.
    pub fn gaps(&self, news: &News) -> Groups<Option<f32>> {
        std::array::from_fn(|group| {
            let unbroken = news.unbroken_gap[group].filter(|_| self.quiet[group] == 0.0);
            let gap = unbroken.unwrap_or(self.quiet[group] + news.waited[group]);
            let trickle = group == Group::Traffic as usize && news.bytes < TELLING_BYTES_PER_SECOND * gap;
            (news.changed[group] && self.has_changed[group] && !trickle).then_some(gap)
        })
    }

    /// Whether byte counters that stand still show an idle port, and not a refresh that is yet to come.
    pub fn trusts_stillness(&self, device: &DeviceCadence, sampling: f32) -> bool {
        let [with_siblings, alone] = WATCHED_SECONDS;
        let needed = if device.refresh(Group::Traffic, sampling).is_some() { with_siblings } else { alone };
        self.traffic.period().is_some() || self.watched_seconds >= needed
    }

    /// Decides for each group whether its new samples end an interval.
    pub fn close(
        &mut self,
        news: &News,
        device: &DeviceCadence,
        sampling: f32,
        speed_bps: Option<f32>,
    ) -> Groups<Closing> {
        let catching_up = is_catching_up(news, sampling, speed_bps);
        if catching_up {
            self.traffic.disprove_quick();
        }
        if let Some(gap) = self.gaps(news)[Group::Traffic as usize] {
            self.traffic.note(gap, sampling, AGREEING_GAPS[Group::Traffic as usize]);
        }
        let traffic = self.traffic.period().or(device.refresh(Group::Traffic, sampling));
        let known = [traffic, device.refresh(Group::Pause, sampling), device.refresh(Group::Queue, sampling)];
        let traffic = traffic.unwrap_or(0.0);
        let periods = known.map(|period| period.unwrap_or(traffic));

        std::array::from_fn(|group| {
            let (waited, quiet, changed) = (news.waited[group], self.quiet[group], news.changed[group]);
            let slowest = periods[group].max(traffic);
            let overdue = slowest == 0.0 || waited > slowest + OVERDUE_SAMPLES * sampling;
            // Once a group is quiet, a change in one that is as slow shows that it has been refreshed too.
            let as_slow = |other: usize| news.changed[other] && periods[other] + sampling >= slowest;
            let closes = changed || overdue || (quiet > 0.0 && (0..periods.len()).any(as_slow));
            let after_repeats = quiet > 0.0 || news.unbroken_gap[group].is_none();
            if closes {
                self.quiet[group] = if changed { 0.0 } else { quiet + waited };
                self.has_changed[group] |= changed;
                self.watched_seconds += if group == Group::Traffic as usize { waited } else { 0.0 };
            }
            let is_refresh = changed && (known[group].is_some() || after_repeats);
            Closing {
                closes,
                period: if is_refresh { periods[group] } else { 0.0 },
                after_repeats,
                at_least: if catching_up && changed { quiet + waited } else { 0.0 },
            }
        })
    }
}

/// Whether the counters have grown by more than fits since the last interval, as they do after standing stale.
fn is_catching_up(news: &News, sampling: f32, speed_bps: Option<f32>) -> bool {
    let room = |group: Group| news.waited[group as usize] + sampling;
    let sending_seconds = speed_bps.map_or(0.0, |speed| news.bytes * 8.0 / speed);
    sending_seconds > room(Group::Traffic) || news.paused_seconds > room(Group::Pause)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which seconds end an interval, for a port sampled each second whose bytes change at each `x`.
    fn closings(changes: &str) -> String {
        let (device, mut port, mut waited) = (DeviceCadence::default(), PortCadence::default(), 0.0);
        let judge = |mark| {
            waited += 1.0;
            let changed = [mark == 'x', false, false];
            let news = News { waited: [waited; 3], changed, bytes: 1e9, ..News::default() };
            let closes = port.close(&news, &device, 1.0, None)[0].closes;
            waited = if closes { 0.0 } else { waited };
            if closes { 'c' } else { '.' }
        };
        changes.chars().map(judge).collect()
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
