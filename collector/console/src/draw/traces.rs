//! The past of a few ports, read from the recording into one cell a step.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use fabricscope_analysis::Coverage;
use fabricscope_model::{Batch, FactKey, Input, LayoutMap, Name, PortRef, Record, Signal, Time, port_key};
use fabricscope_pipeline::Outlet;
use fabricscope_rates::Stamp;
use fabricscope_recording::{Entry, Thinned};

use super::axis::Axis;
use super::trace::{Cells, LEAD_IN, Trace, Tracer};
use crate::History;

/// A port's place in the list, a signal and its index.
type Key = (usize, Signal, Option<u8>);

/// Each cell holds the worst value of its step, so that a long window hides no burst.
pub(crate) struct Traces {
    pub axis: Axis,
    /// The part of the window of which only thinned readings were left.
    pub thinned: Option<Thinned>,
    /// Each device and port key.
    ports: Vec<(Name, String)>,
    slots: LayoutMap<Option<usize>>,
    positions: BTreeMap<Key, usize>,
    tracers: Vec<(Key, Tracer)>,
    traces: BTreeMap<Key, Trace>,
    /// Each value of a port's fact, with when it came.
    facts: BTreeMap<(usize, FactKey), Vec<(Time, Name)>>,
    heard: Coverage,
}

/// The counters that a device refreshes together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Timer {
    Port,
    Pause,
    Queue,
    Fec,
    Probes,
}

impl Timer {
    fn of(signal: Signal) -> Self {
        use Signal::*;
        match signal {
            PfcRxFrames | PfcTxFrames | PfcRxPauseSeconds | PfcTxPauseSeconds => Self::Pause,
            EcnMarkedPackets | QueueDrops | QueueTxBytes => Self::Queue,
            FecBitCorrections | FecCorrectedCodewords | FecHistogramCodewords => Self::Fec,
            _ if signal.is_of_mesh() => Self::Probes,
            _ => Self::Port,
        }
    }
}

/// What a port's counters show of its timers.
#[derive(Default)]
struct Timers {
    quick: HashSet<(usize, Timer)>,
    slow: HashSet<(usize, Timer)>,
}

impl Timers {
    fn new(tracers: &[(Key, Tracer)]) -> Self {
        let mut timers = Self::default();
        for &((port, signal, _), ref tracer) in tracers {
            let Tracer::Counter(counter) = tracer else { continue };
            if counter.is_quick() {
                timers.quick.insert((port, Timer::of(signal)));
            } else if counter.has_beat && signal != Signal::QueueDrops {
                timers.slow.insert((port, Timer::of(signal)));
            }
        }
        timers
    }

    /// A counter that stood still while its like moved was quiet, not stale. Drops come in bursts, so their own
    /// beat does not show that a port's queues have a timer apart.
    fn may_be_slow(&self, port: usize, signal: Signal) -> bool {
        let goes_by_port = signal == Signal::QueueDrops && !self.slow.contains(&(port, Timer::Queue));
        let is_quick = |timer| self.quick.contains(&(port, timer));
        !(is_quick(Timer::of(signal)) || goes_by_port && is_quick(Timer::Port))
    }
}

impl Traces {
    pub fn new(axis: Axis, ports: impl Iterator<Item = PortRef>) -> Self {
        let ports: BTreeSet<_> = ports.map(|port| (port.device, port_key(&port.port))).collect();
        let (slots, positions, tracers, traces, facts, heard, thinned) = Default::default();
        Self {
            axis,
            thinned,
            ports: ports.into_iter().collect(),
            slots,
            positions,
            tracers,
            traces,
            facts,
            heard,
        }
    }

    /// Fills them all in one pass over the history. On an error they hold what was read until then.
    pub fn read(all: &mut [&mut Self], history: &dyn History, patience: Duration) -> Result<(), String> {
        let devices: BTreeSet<_> = all.iter().flat_map(|one| &one.ports).map(|port| port.0.clone()).collect();
        let from = all.iter().map(|one| one.axis.from - LEAD_IN).min();
        let Some((from, to)) = from.zip(all.iter().map(|one| one.axis.to()).max()) else { return Ok(()) };
        let (started, mut late) = (Instant::now(), false);
        let mut visit = |entry: &Entry| {
            all.iter_mut().for_each(|one| one.follow(entry));
            late = started.elapsed() >= patience;
            if late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let outcome = history.read(from, to, &Vec::from_iter(devices), &mut visit);
        all.iter_mut().for_each(|one| one.close());
        if late { Err("it takes too long, so the charts end early".into()) } else { outcome }
    }

    fn follow(&mut self, entry: &Entry) {
        let (from, to) = (self.axis.from, self.axis.to());
        match entry {
            Entry::Record(record) | Entry::InForce(record) if record.at <= to => self.take(record, false),
            // The growth up to the window's end may be known only from a reading after it.
            Entry::Kept(record) => self.take(record, true),
            Entry::Thinned(stretch, _) if stretch.overlaps(Some(from), Some(to)) => {
                stretch.add_to(&mut self.thinned)
            }
            _ => {}
        }
    }

    fn take(&mut self, record: &Record, is_thinned: bool) {
        if let Input::Batch(batch) = &record.input
            && self.ports.iter().any(|port| port.0 == batch.device)
        {
            self.heard.record(record);
            self.store_samples(record.at, batch, is_thinned);
            self.store_facts(record.at, batch);
        }
    }

    fn store_samples(&mut self, at: Time, batch: &Batch, is_thinned: bool) {
        let Self { axis, ports, slots, positions, tracers, .. } = self;
        let slots = slots.resolve(&batch.layout, |series| {
            let port = ports.binary_search(&(batch.device.clone(), port_key(series.port))).ok()?;
            let key = (port, series.signal, series.index);
            Some(*positions.entry(key).or_insert_with(|| {
                tracers.push((key, Tracer::new(series.signal, axis.steps)));
                tracers.len() - 1
            }))
        });
        for sample in &batch.samples {
            if let Some(position) = slots[sample.series.position()] {
                let ((_, signal, _), tracer) = &mut tracers[position];
                tracer.add(axis, *signal, *sample, Stamp::new(at, batch.device_time), is_thinned);
            }
        }
    }

    /// A fact of the whole device holds for each of its ports.
    fn store_facts(&mut self, at: Time, batch: &Batch) {
        for fact in batch.facts.iter().filter(|fact| fact.index.is_none()) {
            let key = fact.port.as_deref().map(port_key);
            for (position, (device, port)) in self.ports.iter().enumerate() {
                if *device != batch.device || key.as_ref().is_some_and(|key| key != port) {
                    continue;
                }
                let values = self.facts.entry((position, fact.key)).or_default();
                if values.last().is_none_or(|(_, last)| *last != fact.value) {
                    values.push((at, fact.value.clone()));
                }
            }
        }
    }

    /// Holds each last value while its device still spoke, and blanks the times when it did not.
    fn close(&mut self) {
        let (axis, timers) = (self.axis, Timers::new(&self.tracers));
        for (key @ (port, signal, _), tracer) in std::mem::take(&mut self.tracers) {
            let spans = self.heard.spans(&self.ports[port].0);
            let last_heard = spans.last().map_or(axis.from, |span| span.1);
            let mut trace = tracer.finish(&axis, last_heard, timers.may_be_slow(port, signal));
            spans.windows(2).for_each(|pair| trace.blank(axis.steps_in(pair[0].1, pair[1].0)));
            self.traces.insert(key, trace);
        }
        if let Some(steps) = self.telling_steps() {
            self.axis = Axis { from: axis.time_of(steps.start), steps: steps.len(), ..axis };
            self.traces.values_mut().for_each(|trace| trace.keep(steps.clone()));
        }
    }

    /// From the first step that anything is known of to the last. A pinned step stays, and so does a lasting silence.
    fn telling_steps(&self) -> Option<Range<usize>> {
        let axis = self.axis;
        let ends_silent = self.ports.iter().any(|port| self.heard.silent_since(&port.0, axis.to()).is_some());
        let is_telling = |&step: &usize| {
            axis.pinned.is_some_and(|instant| axis.step_of(instant) == step)
                || ends_silent && step + 1 == axis.steps
                || self.traces.values().any(|trace| trace.highest[step].is_some())
        };
        Some((0..axis.steps).find(is_telling)?..(0..axis.steps).rfind(is_telling)? + 1)
    }

    fn position(&self, port: &PortRef) -> Option<usize> {
        self.ports.binary_search(&(port.device.clone(), port_key(&port.port))).ok()
    }

    /// A port's traces of one signal, one for each index.
    pub fn of(&self, port: &PortRef, signal: Signal) -> impl Iterator<Item = &Trace> {
        let of_port = move |port| self.traces.range((port, signal, None)..=(port, signal, Some(u8::MAX)));
        let found = self.position(port).into_iter().flat_map(of_port).map(|(_, trace)| trace);
        found.filter(|trace| trace.highest.iter().any(Option::is_some))
    }

    /// Whether anything is known of a port.
    pub fn has(&self, port: &PortRef) -> bool {
        Signal::ALL.iter().any(|&signal| self.of(port, signal).next().is_some())
    }

    /// Whether a port sent probes.
    pub fn has_probes(&self, port: &PortRef) -> bool {
        self.of(port, Signal::MeshSent).next().is_some()
    }

    /// A port's fact as it stood at the end of a step.
    pub fn fact(&self, port: &PortRef, key: FactKey, step: usize) -> Option<&str> {
        let values = self.facts.get(&(self.position(port)?, key))?;
        let (_, value) = values.iter().rfind(|(at, _)| *at <= self.axis.time_of(step + 1))?;
        Some(&**value).filter(|value| !value.is_empty())
    }

    /// The same at the end of the window, as a number.
    pub fn number(&self, port: &PortRef, key: FactKey) -> Option<f64> {
        self.fact(port, key, self.axis.steps - 1)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// 1 in the steps in which a device reported, and 0 in those in which it had fallen silent.
    pub fn reporting(&self, device: &str) -> Option<Cells> {
        let (axis, spans) = (self.axis, self.heard.spans(device));
        let mut cells = vec![None; axis.steps];
        cells[axis.steps_in(spans.first()?.0, spans.last()?.1)].fill(Some(1.0));
        let lasting = self.heard.silent_since(device, axis.to()).map(|last| (last, axis.to()));
        for (from, to) in spans.windows(2).map(|pair| (pair[0].1, pair[1].0)).chain(lasting) {
            cells[axis.steps_in(from, to)].fill(Some(0.0));
        }
        Some(cells)
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{Quality, Value};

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
        traces.of(&port, Signal::CrcErrors).next().unwrap().highest.clone()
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

    /// One port over `seconds`, given each signal's value in each second.
    fn traces_of(seconds: u64, values: impl Fn(u64) -> Vec<(Signal, u64)>) -> (Traces, PortRef) {
        let mut tape = Tape::default();
        for second in 0..=seconds {
            tape.batch(second, "leaf01", |writer| {
                for (signal, value) in values(second) {
                    writer.sample("Ethernet1", signal, None, Value::counter(value));
                }
            });
        }
        let port = PortRef::new("leaf01", "Ethernet1");
        let mut traces =
            Traces::new(Axis::new(Tape::time(0), Tape::time(seconds)), [port.clone()].into_iter());
        Traces::read(&mut [&mut traces], &tape, Duration::MAX).unwrap();
        (traces, port)
    }

    #[test]
    fn drops_at_a_steady_beat_are_bursts_unless_their_like_stand_still_too() {
        let peak = |drops: Signal, (witness, every): (Signal, u64)| {
            let (traces, port) = traces_of(100, |second| {
                let moving = (Signal::RxBytes, second / if witness == Signal::TxBytes { every } else { 1 });
                vec![(drops, second / 5 * 21_000), (witness, second / every * 1000), moving]
            });
            traces.of(&port, drops).next().unwrap().highest[40..]
                .iter()
                .flatten()
                .copied()
                .fold(0.0, f64::max)
        };
        assert_eq!(peak(Signal::IngressDrops, (Signal::TxBytes, 1)), 21_000.0);
        assert_eq!(peak(Signal::QueueDrops, (Signal::TxBytes, 1)), 21_000.0);
        assert_eq!(peak(Signal::EcnMarkedPackets, (Signal::QueueTxBytes, 1)), 21_000.0);
        assert_eq!(peak(Signal::IngressDrops, (Signal::TxBytes, 5)), 4200.0);
        assert_eq!(peak(Signal::QueueDrops, (Signal::QueueTxBytes, 5)), 4200.0);
    }

    #[test]
    fn thinned_readings_show_their_peak_and_an_average_around_it() {
        let mut tape = Tape::default();
        for second in 0..120 {
            tape.batch(second, "leaf01", |writer| {
                if [0, 1, 2, 3, 59, 80, 81, 119].contains(&second) {
                    let drops = 7 * second + if second > 80 { 900 } else { 0 };
                    writer.sample("Ethernet1", Signal::QueueDrops, None, Value::counter(drops));
                }
            });
        }
        let port = PortRef::new("leaf01", "Ethernet1");
        let mut traces = Traces::new(Axis::new(Tape::time(0), Tape::time(100)), [port.clone()].into_iter());
        tape.records.into_iter().for_each(|record| traces.follow(&Entry::Kept(record)));
        traces.close();
        let expected: Cells = (0..100).map(|step| Some(if step == 80 { 907.0 } else { 7.0 })).collect();
        assert_eq!(traces.of(&port, Signal::QueueDrops).next().unwrap().highest, expected);
        assert_eq!(traces.reporting("leaf01"), Some(vec![Some(1.0); 100]));
    }

    #[test]
    fn a_long_window_adds_up_its_flaps() {
        let (traces, port) = traces_of(2200, |second| vec![(Signal::LinkDowns, second / 4)]);
        let flaps = traces.of(&port, Signal::LinkDowns).next().unwrap();
        assert_eq!(flaps.highest.iter().flatten().sum::<f64>(), 550.0);
    }
}
