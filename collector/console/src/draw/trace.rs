//! One series as one cell a step.

use std::ops::Range;
use std::time::Duration;

use fabricscope_analysis::{LONGEST_SPREAD, Meter, Step};
use fabricscope_model::{Quality, Sample, Signal, Time};
use fabricscope_rates::Stamp;

use super::axis::Axis;

/// A rate needs a reading from before the window.
pub(super) const LEAD_IN: Duration = Duration::from_secs(60);
/// A slow refresh puts two changes in neighbouring samples only through jitter, and less often than this.
const QUICK_SHARE: f64 = 0.2;

/// One value a step; `None` where nothing is known.
pub(crate) type Cells = Vec<Option<f64>>;

/// A finished series.
pub(crate) struct Trace {
    /// A gauge's highest reading, a counter's highest growth a second, or for `link_downs` its total growth.
    pub highest: Cells,
    /// A gauge's lowest reading. A counter has none.
    pub lowest: Cells,
    /// Whether growth is spread over the time between its device's refreshes.
    pub is_levelled: bool,
}

/// A series that is being read.
pub(super) enum Tracer {
    Gauge(GaugeTracer),
    Counter(CounterTracer),
}

pub(super) struct GaugeTracer {
    lowest: Cells,
    highest: Cells,
    last: Option<(Time, f64)>,
}

/// Bursts at a steady beat look like a slow refresh, and only the port's other counters can tell them apart. So
/// both pictures are kept until all has been read.
#[derive(Default)]
pub(super) struct CounterTracer {
    as_read: Cells,
    levelled: Cells,
    /// Whether the two differ.
    pub has_beat: bool,
    last: Option<Time>,
    /// The time between its last two samples.
    gap: Duration,
    /// The last such time that came twice running. A lone short one follows a subscription's first snapshot.
    pace: Option<Duration>,
    meter: Meter,
    changes: u32,
    neighbouring_changes: u32,
    grew_last: bool,
    /// Whether its latest reading is a thinned one. The gaps between those say nothing of the device.
    is_thinned: bool,
}

fn is_usable(sample: Sample) -> bool {
    matches!(sample.quality, Quality::Good | Quality::Restarted)
}

fn fill(cells: &mut [Option<f64>], value: f64, join: fn(f64, f64) -> f64) {
    cells.iter_mut().for_each(|cell| *cell = Some(cell.map_or(value, |old| join(old, value))));
}

impl Tracer {
    pub fn new(signal: Signal, steps: usize) -> Self {
        let blank = || vec![None; steps];
        match signal.is_cumulative() {
            true => {
                Self::Counter(CounterTracer { as_read: blank(), levelled: blank(), ..Default::default() })
            }
            false => Self::Gauge(GaugeTracer { lowest: blank(), highest: blank(), last: None }),
        }
    }

    pub fn add(&mut self, axis: &Axis, signal: Signal, sample: Sample, stamp: Stamp, is_thinned: bool) {
        match self {
            Self::Gauge(gauge) => gauge.add(axis, sample, stamp.at()),
            Self::Counter(counter) => {
                counter.is_thinned = is_thinned;
                counter.add(axis, signal, sample, stamp);
            }
        }
    }

    /// Lets the last sample stand until its device was `last_heard`. A counter is levelled if it `may_be`.
    pub fn finish(self, axis: &Axis, last_heard: Time, may_be_levelled: bool) -> Trace {
        match self {
            Self::Gauge(mut gauge) => {
                gauge.hold(axis, last_heard);
                Trace { highest: gauge.highest, lowest: gauge.lowest, is_levelled: false }
            }
            Self::Counter(mut counter) => {
                counter.hold(axis, last_heard);
                let is_levelled = may_be_levelled && counter.has_beat;
                let highest = if is_levelled { counter.levelled } else { counter.as_read };
                Trace { highest, lowest: Vec::new(), is_levelled }
            }
        }
    }
}

impl Trace {
    pub(super) fn blank(&mut self, steps: Range<usize>) {
        self.highest[steps.clone()].fill(None);
        self.lowest.get_mut(steps).into_iter().for_each(|cells| cells.fill(None));
    }

    pub(super) fn keep(&mut self, steps: Range<usize>) {
        self.highest = self.highest[steps.clone()].to_vec();
        self.lowest = self.lowest.get(steps).unwrap_or_default().to_vec();
    }
}

impl GaugeTracer {
    fn add(&mut self, axis: &Axis, sample: Sample, at: Time) {
        self.hold(axis, at);
        self.last = is_usable(sample).then_some((at, sample.value.as_gauge()));
        // A reading that the next one follows within a step must show all the same.
        self.hold(axis, at);
    }

    fn hold(&mut self, axis: &Axis, until: Time) {
        let Some((at, value)) = self.last else { return };
        let steps = axis.steps_in(at, until);
        fill(&mut self.lowest[steps.clone()], value, f64::min);
        fill(&mut self.highest[steps], value, f64::max);
    }
}

impl CounterTracer {
    /// Whether it shows that its device refreshes it for every sample.
    pub fn is_quick(&self) -> bool {
        f64::from(self.neighbouring_changes) > QUICK_SHARE * f64::from(self.changes)
    }

    fn add(&mut self, axis: &Axis, signal: Signal, sample: Sample, stamp: Stamp) {
        let at = stamp.at();
        // A second reading of one instant has no rate. Its growth counts with the next.
        if is_usable(sample) && self.last.is_some_and(|then| at <= then) {
            return;
        }
        self.last = is_usable(sample).then_some(at);
        let Some(step) = self.meter.read(signal, sample, stamp) else { return };
        if self.is_thinned {
            return self.add_thinned(axis, signal, step, at);
        }
        let gap = at.since(step.since);
        if gap.abs_diff(std::mem::replace(&mut self.gap, gap)) <= gap / 4 {
            self.pace = Some(gap);
        }
        self.fill_both(axis.steps_in(step.since, at), 0.0, f64::max);
        let grew_before = std::mem::replace(&mut self.grew_last, step.amount > 0.0);
        if step.amount > 0.0 {
            self.changes += 1;
            self.neighbouring_changes += u32::from(grew_before);
            self.add_growth(axis, signal, step, at);
        }
    }

    fn add_thinned(&mut self, axis: &Axis, signal: Signal, step: Step, at: Time) {
        (self.pace, self.gap) = (None, Duration::ZERO);
        self.fill_both(axis.steps_in(step.since, at), 0.0, f64::max);
        if step.amount > 0.0 {
            self.add_growth(axis, signal, Step { accrual_seconds: step.seconds, ..step }, at);
        }
    }

    fn add_growth(&mut self, axis: &Axis, signal: Signal, step: Step, at: Time) {
        // A device that sends only changes was quiet for most of a long gap.
        let after_quiet = self.pace.filter(|&pace| self.gap > 3 * pace + Duration::from_secs(1));
        let (start, seconds) =
            after_quiet.map_or((step.since, step.seconds), |pace| (at - pace, pace.as_secs_f64()));
        let steps = axis.steps_in(start, at);
        if signal == Signal::LinkDowns {
            let last_step = steps.clone().last().map_or(0..0, |last| last..last + 1);
            return self.fill_both(last_step, step.amount, |a, b| a + b);
        }
        if seconds <= 0.0 {
            return;
        }
        fill(&mut self.as_read[steps.clone()], step.amount / seconds, f64::max);
        if after_quiet.is_none() && step.accrual_seconds > step.seconds {
            let steps = axis.steps_in(at - Duration::from_secs_f64(step.accrual_seconds), at);
            self.has_beat = true;
            fill(&mut self.levelled[steps], step.amount / step.accrual_seconds, f64::max);
        } else {
            fill(&mut self.levelled[steps], step.amount / seconds, f64::max);
        }
    }

    fn hold(&mut self, axis: &Axis, until: Time) {
        let patience = self.pace.map_or(LEAD_IN, |pace| 3 * pace + LONGEST_SPREAD);
        if let Some(at) = self.last.filter(|&at| until.since(at) > patience && !self.is_thinned) {
            self.fill_both(axis.steps_in(at, until), 0.0, f64::max);
        }
    }

    fn fill_both(&mut self, steps: Range<usize>, value: f64, join: fn(f64, f64) -> f64) {
        fill(&mut self.as_read[steps.clone()], value, join);
        fill(&mut self.levelled[steps], value, join);
    }
}
