//! When each device was heard, so that silence is never read as health.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use fabricscope_model::{Input, Name, Record, Time};
use fabricscope_pipeline::{Outlet, OutletStatus};
use fabricscope_rates::is_only_probes;
use parking_lot::Mutex;

/// Batches closer together than this belong to one reading.
const ONE_READING: Duration = Duration::from_millis(200);
/// A device is unobserved after three missed readings and this much more.
const SLACK: Duration = Duration::from_secs(5);
/// The pace assumed until a device has been read twice.
const FIRST_PACE: Duration = Duration::from_secs(60);
const MOST_GAPS: usize = 9;
/// Older spans are forgotten, and so count as unobserved.
const MOST_SPANS: usize = 64;

/// The spans of time in which each device reported. As an [`Outlet`] it follows a live pipeline.
#[derive(Debug, Default)]
pub struct Coverage(Mutex<HashMap<Name, Device>>);

/// Probes are kept apart, since they go on when a host's counters have stopped.
#[derive(Debug, Default)]
struct Device {
    counters: Heard,
    probes: Heard,
}

impl Device {
    /// Its counters, or its probes if it has never given anything else.
    fn heard(&self) -> &Heard {
        if self.counters.spans.is_empty() { &self.probes } else { &self.counters }
    }
}

#[derive(Debug, Default)]
struct Heard {
    spans: VecDeque<(Time, Time)>,
    gaps: VecDeque<Duration>,
}

impl Heard {
    /// The second longest recent gap, so that one outage is not taken for the device's pace.
    fn pace(&self) -> Duration {
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort_unstable();
        gaps.get(gaps.len().saturating_sub(2)).copied().unwrap_or(FIRST_PACE)
    }

    fn patience(&self) -> Duration {
        3 * self.pace() + SLACK
    }

    fn hear(&mut self, at: Time) {
        let gap = self.spans.back().map(|span| at.since(span.1));
        let unbroken = gap.is_some_and(|gap| gap <= SLACK || gap <= self.patience());
        match self.spans.back_mut() {
            Some(span) if unbroken => span.1 = span.1.max(at),
            _ => keep(&mut self.spans, (at, at), MOST_SPANS),
        }
        if let Some(gap) = gap.filter(|gap| *gap > ONE_READING) {
            keep(&mut self.gaps, gap, MOST_GAPS);
        }
    }
}

fn keep<T>(latest: &mut VecDeque<T>, item: T, most: usize) {
    if latest.len() == most {
        latest.pop_front();
    }
    latest.push_back(item);
}

impl Coverage {
    /// The spans in which `device` reported, oldest first.
    pub fn spans(&self, device: &str) -> Vec<(Time, Time)> {
        self.0.lock().get(device).map(|device| device.heard().spans.clone().into()).unwrap_or_default()
    }

    /// When `device` last reported, if by `now` it has been silent for longer than its pace explains.
    pub fn silent_since(&self, device: &str, now: Time) -> Option<Time> {
        let devices = self.0.lock();
        let heard = devices.get(device)?.heard();
        heard.spans.back().map(|span| span.1).filter(|&last| now.since(last) > heard.patience())
    }

    /// The time between a device's readings, if it has been read twice.
    pub(crate) fn pace(&self, device: &str) -> Option<Duration> {
        self.0.lock().get(device).map(Device::heard).filter(|heard| !heard.gaps.is_empty()).map(Heard::pace)
    }

    /// Whether any device was reporting at this time.
    pub(crate) fn hears_any(&self, at: Time) -> bool {
        let hears = |heard: &Heard| {
            heard.spans.iter().any(|span| span.0 <= at && at.since(span.1) <= heard.patience())
        };
        self.0.lock().values().map(Device::heard).any(hears)
    }

    /// Whether `device` has given probes apart from its counters.
    pub(crate) fn hears_probes(&self, device: &str) -> bool {
        self.0.lock().get(device).is_some_and(|device| !device.probes.spans.is_empty())
    }

    /// The first stretch of `from..to` in which `device` gave no counters for longer than its pace explains.
    pub(crate) fn first_gap(&self, device: &str, from: Time, to: Time) -> Option<(Time, Time)> {
        let devices = self.0.lock();
        let Some(Device { counters: heard, .. }) = devices.get(device) else { return Some((from, to)) };
        // The next reading of the last span may only be late.
        if heard.spans.back().is_some_and(|last| last.0 <= from && to.since(last.1) <= heard.patience()) {
            return None;
        }
        let mut spans = heard.spans.iter().filter(|span| span.1 + heard.pace() >= from && span.0 <= to);
        match spans.next() {
            None => Some((from, to)),
            Some(first) if first.0.since(from) > heard.patience() => Some((from, first.0)),
            Some(first) => match spans.next() {
                Some(second) => Some((first.1, second.0)),
                None => (to.since(first.1) > heard.patience()).then_some((first.1, to)),
            },
        }
    }
}

impl Outlet for Coverage {
    fn record(&self, record: &Record) {
        if let Input::Batch(batch) = &record.input {
            let mut devices = self.0.lock();
            let Device { counters, probes } = devices.entry(batch.device.clone()).or_default();
            if is_only_probes(batch) { probes } else { counters }.hear(record.at);
        }
    }

    fn status(&self) -> Vec<OutletStatus> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_gap(heard_at: impl Iterator<Item = i64>, from: i64, to: i64) -> Option<(i64, i64)> {
        let mut heard = Heard::default();
        heard_at.for_each(|second| heard.hear(Time::from_secs(second)));
        let coverage =
            Coverage(Mutex::new([("leaf01".into(), Device { counters: heard, ..Device::default() })].into()));
        let gap = coverage.first_gap("leaf01", Time::from_secs(from), Time::from_secs(to));
        gap.map(|(start, end)| (start.seconds() as i64, end.seconds() as i64))
    }

    #[test]
    fn a_slow_pace_is_no_gap() {
        assert_eq!(first_gap((0..600).step_by(60), 0, 600), None);
    }

    #[test]
    fn an_outage_is_a_gap_only_in_windows_that_hold_it() {
        let heard = || (0..100).chain(160..200).chain(240..300);
        assert_eq!(first_gap(heard(), 0, 300), Some((99, 160)));
        assert_eq!(first_gap(heard(), 170, 300), Some((199, 240)));
        assert_eq!(first_gap(heard(), 110, 150), Some((110, 150)));
        assert_eq!(first_gap(heard(), 10, 90), None);
    }

    #[test]
    fn time_before_the_first_reading_and_after_the_last_is_a_gap() {
        assert_eq!(first_gap(100..200, 0, 150), Some((0, 100)));
        assert_eq!(first_gap(100..200, 150, 300), Some((199, 300)));
    }
}
