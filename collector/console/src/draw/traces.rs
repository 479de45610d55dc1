//! The past of a few ports, read from the recording into one cell a step.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use fabricscope_analysis::{Coverage, LONGEST_SPREAD, Meter, Step};
use fabricscope_model::{
    Batch, Input, LayoutMap, Name, PortRef, Quality, Record, Sample, Signal, Time, Value, port_key,
};
use fabricscope_pipeline::Outlet;
use fabricscope_rates::Stamp;

use super::axis::Axis;
use crate::History;

/// A rate needs a reading from before the window.
const LEAD_IN: Duration = Duration::from_secs(60);

/// One value a step; `None` where nothing is known.
pub(crate) type Cells = Vec<Option<f64>>;

/// Each cell holds the worst value of its step, so that a long window hides no burst.
pub(crate) struct Traces {
    pub axis: Axis,
    /// Each device and port key.
    ports: Vec<(Name, String)>,
    slots: LayoutMap<Option<usize>>,
    positions: BTreeMap<(usize, Signal, Option<u8>), usize>,
    traces: Vec<Trace>,
    heard: Coverage,
}

struct Trace {
    signal: Signal,
    cells: Cells,
    last: Option<(Time, Value)>,
    /// The time between its last two samples.
    gap: Duration,
    /// The last such time that came twice running. A lone short one follows a subscription's first snapshot.
    pace: Option<Duration>,
    meter: Meter,
}

impl Traces {
    pub fn new(axis: Axis, ports: impl Iterator<Item = PortRef>) -> Self {
        let ports: BTreeSet<_> = ports.map(|port| (port.device, port_key(&port.port))).collect();
        let (slots, positions, heard) = Default::default();
        Self { axis, ports: ports.into_iter().collect(), slots, positions, traces: Vec::new(), heard }
    }

    /// Fills them all in one pass over the history. On an error they hold what was read until then.
    pub fn read(all: &mut [&mut Self], history: &dyn History, patience: Duration) -> Result<(), String> {
        let devices: BTreeSet<_> = all.iter().flat_map(|one| &one.ports).map(|port| port.0.clone()).collect();
        let from = all.iter().map(|one| one.axis.from - LEAD_IN).min();
        let Some((from, to)) = from.zip(all.iter().map(|one| one.axis.to()).max()) else { return Ok(()) };
        let (started, mut late) = (Instant::now(), false);
        let mut visit = |record: &Record| {
            all.iter_mut().for_each(|one| one.take(record));
            late = started.elapsed() >= patience;
            if late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let outcome = history.read(from, to, &Vec::from_iter(devices), &mut visit);
        all.iter_mut().for_each(|one| one.close());
        if late { Err("it takes too long, so the charts end early".into()) } else { outcome }
    }

    fn take(&mut self, record: &Record) {
        if let Input::Batch(batch) = &record.input
            && record.at <= self.axis.to()
            && self.ports.iter().any(|port| port.0 == batch.device)
        {
            self.heard.record(record);
            self.store(record.at, batch);
        }
    }

    fn store(&mut self, at: Time, batch: &Batch) {
        let Self { axis, ports, slots, positions, traces, .. } = self;
        let slots = slots.resolve(&batch.layout, |series| {
            let port = ports.binary_search(&(batch.device.clone(), port_key(series.port))).ok()?;
            Some(*positions.entry((port, series.signal, series.index)).or_insert_with(|| {
                let (signal, cells, gap) = (series.signal, vec![None; axis.steps], Duration::ZERO);
                traces.push(Trace { signal, cells, last: None, gap, pace: None, meter: Meter::default() });
                traces.len() - 1
            }))
        });
        for sample in &batch.samples {
            if let Some(position) = slots[sample.series.position()] {
                traces[position].add(axis, Stamp::new(at, batch.device_time), *sample);
            }
        }
    }

    /// Holds each last value while its device still spoke, blanks the times when it did not, and cuts off the
    /// steps before the first and after the last that anything is known of.
    fn close(&mut self) {
        let axis = self.axis;
        for (&(port, ..), &position) in &self.positions {
            let (spans, trace) = (self.heard.spans(&self.ports[port].0), &mut self.traces[position]);
            if let Some(&(_, until)) = spans.last() {
                trace.hold(&axis, until);
            }
            for pair in spans.windows(2) {
                trace.cells[axis.steps_in(pair[0].1, pair[1].0)].fill(None);
            }
        }
        let known = |&step: &usize| self.traces.iter().any(|trace| trace.cells[step].is_some());
        if let Some((first, last)) = (0..axis.steps).find(known).zip((0..axis.steps).rfind(known)) {
            self.axis = Axis { from: axis.time_of(first), steps: last + 1 - first, ..axis };
            self.traces.iter_mut().for_each(|trace| trace.cells = trace.cells[first..=last].to_vec());
        }
    }

    /// A port's cells of one signal, by index: a gauge's values, a counter's growth a second, or for
    /// `link_downs` its growth between two samples.
    pub fn of(&self, port: &PortRef, signal: Signal) -> impl Iterator<Item = (Option<u8>, &Cells)> {
        let port = self.ports.binary_search(&(port.device.clone(), port_key(&port.port))).ok();
        let found = port
            .into_iter()
            .flat_map(move |port| self.positions.range((port, signal, None)..=(port, signal, Some(u8::MAX))));
        let found = found.map(|(key, &position)| (key.2, &self.traces[position].cells));
        found.filter(|(_, cells)| cells.iter().any(Option::is_some))
    }
}

impl Trace {
    fn add(&mut self, axis: &Axis, stamp: Stamp, sample: Sample) {
        let usable = matches!(sample.quality, Quality::Good | Quality::Restarted);
        let (at, latest) = (stamp.at(), usable.then_some((stamp.at(), sample.value)));
        if !self.signal.is_cumulative() {
            self.hold(axis, at);
            self.last = latest;
            return self.hold(axis, at);
        }
        // A second reading of one instant has no rate. Its growth counts with the next.
        if usable && self.last.is_some_and(|(then, _)| at <= then) {
            return;
        }
        self.last = latest;
        if let Some(step) = self.meter.read(self.signal, sample, stamp) {
            self.add_growth(axis, at, step);
        }
    }

    fn add_growth(&mut self, axis: &Axis, at: Time, step: Step) {
        let gap = at.since(step.since);
        if gap.abs_diff(std::mem::replace(&mut self.gap, gap)) <= gap / 4 {
            self.pace = Some(gap);
        }
        self.fill(axis.steps_in(step.since, at), 0.0);
        if step.amount == 0.0 {
            return;
        }
        let is_count = self.signal == Signal::LinkDowns;
        let (start, seconds) = match self.pace {
            // A device that sends only changes was quiet for most of a long gap.
            Some(pace) if gap > 3 * pace + Duration::from_secs(1) => (at - pace, pace.as_secs_f64()),
            _ if step.accrual_seconds > step.seconds && !is_count => {
                (at - Duration::from_secs_f64(step.accrual_seconds), step.accrual_seconds)
            }
            _ => (step.since, step.seconds),
        };
        if seconds > 0.0 {
            self.fill(axis.steps_in(start, at), if is_count { step.amount } else { step.amount / seconds });
        }
    }

    /// Lets the last sample stand until `until`.
    fn hold(&mut self, axis: &Axis, until: Time) {
        let Some((at, value)) = self.last else { return };
        if !self.signal.is_cumulative() {
            self.fill(axis.steps_in(at, until), value.as_gauge());
        } else if until.since(at) > self.pace.map_or(LEAD_IN, |pace| 3 * pace + LONGEST_SPREAD) {
            self.fill(axis.steps_in(at, until), 0.0);
        }
    }

    fn fill(&mut self, steps: Range<usize>, value: f64) {
        let low_is_bad =
            matches!(self.signal, Signal::LinkUp | Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm);
        let worse = if low_is_bad { f64::min } else { f64::max };
        for cell in &mut self.cells[steps] {
            *cell = Some(cell.map_or(value, |old| worse(old, value)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tape;

    /// The cells of 100 s of one counter, given its value and quality in each second in which it is read.
    fn rates(reading: impl Fn(u64) -> Option<(u64, Quality)>) -> Cells {
        rates_beside(None, reading)
    }

    /// The same, on a device that also reports the state of port `other` every second.
    fn rates_beside(other: Option<&str>, reading: impl Fn(u64) -> Option<(u64, Quality)>) -> Cells {
        let mut tape = Tape::default();
        for second in (0..=100).filter(|&second| other.is_some() || reading(second).is_some()) {
            tape.batch(second, "leaf01", |writer| {
                if let Some(port) = other {
                    writer.sample(port, Signal::LinkUp, None, Value::gauge(1.0));
                }
                if let Some((count, quality)) = reading(second) {
                    let series = writer.series("Ethernet1", Signal::CrcErrors, None);
                    writer.push_with(series, Value::counter(count), quality);
                }
            });
        }
        let port = PortRef::new("leaf01", "Et1");
        let traces = || Traces::new(Axis::new(Tape::time(0), Tape::time(100)), [port.clone()].into_iter());
        assert!(Traces::read(&mut [&mut traces()], &tape, Duration::ZERO).unwrap_err().contains("too long"));
        let mut traces = traces();
        Traces::read(&mut [&mut traces], &tape, Duration::MAX).unwrap();
        traces.of(&port, Signal::CrcErrors).next().unwrap().1.clone()
    }

    #[test]
    fn a_cleared_counter_is_a_hole_and_not_a_spike() {
        let cells = rates(|second| Some((second % 50 * 7, Quality::Good)));
        assert_eq!(cells[48..51], [Some(7.0), None, Some(7.0)]);
    }

    #[test]
    fn a_false_zero_leaves_the_rate_level() {
        let cells = rates(|second| match second {
            40 => Some((0, Quality::Restarted)),
            _ => Some((900_000 + second * 7, Quality::Good)),
        });
        assert!(cells.iter().all(|&cell| cell == Some(7.0)), "{cells:?}");
    }

    #[test]
    fn a_silent_device_and_a_saturated_counter_are_unknown_and_not_zero() {
        let cells = rates(|second| match second {
            20..50 => None,
            70..80 => Some((1000, Quality::Saturated)),
            _ => Some((0, Quality::Good)),
        });
        assert_eq!([10, 35, 60, 75].map(|step| cells[step]), [Some(0.0), None, Some(0.0), None]);
    }

    #[test]
    fn a_slowly_refreshed_counter_gives_a_level_rate() {
        let cells = rates(|second| Some((second / 10 * 500, Quality::Good)));
        assert!(cells[30..].iter().all(|&cell| cell == Some(50.0)), "{cells:?}");
    }

    #[test]
    fn a_snapshot_just_before_the_first_slow_sample_gives_a_level_rate() {
        let cells = rates_beside(Some("Ethernet2"), |second| {
            (second == 0 || second % 10 == 1).then_some((second * 50, Quality::Good))
        });
        assert!(cells[..90].iter().all(|&cell| cell == Some(50.0)), "{cells:?}");
    }

    #[test]
    fn growth_after_unsent_samples_stays_where_it_was() {
        let cells = rates_beside(Some("Ethernet2"), |second| {
            (!(10..20).contains(&second)).then_some((second / 20 * 90, Quality::Good))
        });
        assert_eq!(cells[18..21], [Some(0.0), Some(90.0), Some(0.0)]);
    }

    #[test]
    fn a_lone_burst_stays_where_it_was() {
        let cells = rates(|second| Some((if second > 40 { 900 } else { 0 }, Quality::Good)));
        assert_eq!(cells[39..42], [Some(0.0), Some(900.0), Some(0.0)]);
    }
}
