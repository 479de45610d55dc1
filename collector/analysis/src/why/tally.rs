//! What each port counted in a window, in a bounded number of steps.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use fabricscope_model::{
    FactKey, Input, LayoutMap, Name, PortRef, Quality, Record, Sample, Signal, Time, USUAL_WAIT_TICK_BYTES,
    port_key,
};
use fabricscope_pipeline::Outlet;
use fabricscope_rates::{Stamp, is_possible_reading};
use fabricscope_recording::{Entry, Thinned};

use super::soundings::Soundings;
use crate::window::Window;
use crate::{Coverage, Meter};

/// When the readings outgrow this many steps, each two become one.
const STEPS: usize = 128;

/// What is asked of a port. The signals of one count overlapping things, so the highest is taken.
pub(super) type Measure = &'static [Signal];

pub(super) const SENT_BYTES: Measure = &[Signal::TxBytes];
pub(super) const RECEIVED_BYTES: Measure = &[Signal::RxBytes];
pub(super) const PAUSED_SECONDS: Measure = &[Signal::PfcRxPauseSeconds, Signal::PauseRxSeconds];
pub(super) const PAUSING_SECONDS: Measure = &[Signal::PfcTxPauseSeconds, Signal::PauseTxSeconds];
pub(super) const PAUSED_COUNT: Measure =
    &[Signal::PfcRxFrames, Signal::PauseRxFrames, Signal::IbXmitWaitTicks];
pub(super) const PAUSING_COUNT: Measure = &[Signal::PfcTxFrames, Signal::PauseTxFrames];
pub(super) const MARKS_RECEIVED: Measure = &[Signal::EcnReceivedPackets];
pub(super) const MARKS_MADE: Measure = &[Signal::EcnMarkedPackets];
pub(super) const CNPS: Measure = &[Signal::CnpSent, Signal::CnpHandled];
pub(super) const RETRANSMISSIONS: Measure =
    &[Signal::RdmaRetransmits, Signal::RdmaSequenceErrors, Signal::RdmaOutOfSequence];
pub(super) const TIMEOUTS: Measure = &[Signal::RdmaAckTimeouts];
pub(super) const RETRIES_EXCEEDED: Measure = &[Signal::RdmaRetriesExceeded];
pub(super) const ERRORS: Measure =
    &[Signal::CrcErrors, Signal::SymbolErrors, Signal::FecUncorrectedCodewords];
pub(super) const DROPS: Measure =
    &[Signal::QueueDrops, Signal::IngressDrops, Signal::RxDiscards, Signal::TxDiscards];
/// `link_up` counts its falls.
pub(super) const DOWNS: Measure = &[Signal::LinkDowns, Signal::LinkUp];

pub(super) const PROBES_SENT: Measure = &[Signal::MeshSent];
pub(super) const PROBES_LOST: Measure = &[Signal::MeshLost];
/// A gauge, of which each step holds the highest reading.
pub(super) const TAIL_SECONDS: Measure = &[Signal::MeshRttP99Seconds];

const MEASURES: [Measure; 18] = [
    SENT_BYTES,
    RECEIVED_BYTES,
    PAUSED_SECONDS,
    PAUSING_SECONDS,
    PAUSED_COUNT,
    PAUSING_COUNT,
    MARKS_RECEIVED,
    MARKS_MADE,
    CNPS,
    RETRANSMISSIONS,
    TIMEOUTS,
    RETRIES_EXCEEDED,
    ERRORS,
    DROPS,
    DOWNS,
    PROBES_SENT,
    PROBES_LOST,
    TAIL_SECONDS,
];

/// The steps of a tally.
#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    pub from: Time,
    pub step: Duration,
    /// The time of the last reading that was counted.
    pub to: Time,
}

impl Grid {
    fn position(&self, at: Time) -> f64 {
        at.since(self.from).div_duration_f64(self.step)
    }

    pub fn time_of(&self, step: usize) -> Time {
        self.from + self.step * step as u32
    }

    /// The steps that overlap the time between two instants.
    pub fn steps_in(&self, from: Time, to: Time) -> Range<usize> {
        let first = (self.position(from) as usize).min(STEPS - 1);
        first..(self.position(to).ceil() as usize).clamp(first + 1, STEPS)
    }

    /// The steps that hold readings.
    pub fn steps(&self) -> Range<usize> {
        self.steps_in(self.from, self.to)
    }
}

/// One series.
#[derive(Default)]
struct Track {
    meter: Meter,
    is_up: Option<bool>,
    speed_bps: Option<f64>,
    /// Most series never grow, and so take no room.
    growth: Option<Box<[f32; STEPS]>>,
    /// A bit for each step in which the growth is known.
    known: u128,
    seconds: f64,
}

/// A measure of one port over the steps.
#[derive(Clone)]
pub(super) struct Counts {
    pub steps: Vec<f64>,
    pub known: u128,
    /// The time that the readings cover.
    pub seconds: f64,
}

impl Counts {
    pub fn total(&self) -> f64 {
        self.steps.iter().sum()
    }

    pub fn within(&self, steps: Range<usize>) -> f64 {
        self.steps[steps].iter().sum()
    }

    pub fn join(mut self, other: Self, join: fn(f64, f64) -> f64) -> Self {
        self.steps.iter_mut().zip(other.steps).for_each(|(ours, its)| *ours = join(*ours, its));
        Self { known: self.known | other.known, seconds: self.seconds.max(other.seconds), ..self }
    }
}

/// A series of a port: its signal, its index, and its place among the tracks.
type Listed = (Signal, Option<u8>, usize);

/// Follows records, and adds up the readings that overlap a window.
#[derive(Default)]
pub struct Tally {
    window: Window,
    grid: Option<Grid>,
    slots: LayoutMap<Option<usize>>,
    /// By device and port key.
    ports: HashMap<(Name, String), Vec<Listed>>,
    tracks: Vec<(Signal, Track)>,
    /// The bytes of each port's wait tick, by device and port key.
    tick_bytes: HashMap<(Name, String), f64>,
    pub(super) soundings: Soundings,
    pub(super) heard: Coverage,
    pub(super) thinned: Option<Thinned>,
}

impl Tally {
    /// A tally of `window`. Give it a reading of each series from before the window too.
    pub fn new(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    /// Takes an entry of a recording.
    pub fn follow(&mut self, entry: &Entry) {
        match entry {
            Entry::Record(record) | Entry::InForce(record) | Entry::Kept(record) => self.take(record),
            Entry::Thinned(stretch, _) if self.window.has_thinned(stretch) => {
                stretch.add_to(&mut self.thinned)
            }
            Entry::Thinned(..) | Entry::Checkpoint(_) | Entry::Loss(_) => {}
        }
    }

    /// Takes a record.
    pub fn take(&mut self, record: &Record) {
        let Input::Batch(batch) = &record.input else { return };
        self.heard.record(record);
        self.soundings.take(record.at, batch, self.window);
        for fact in batch.facts.iter().filter(|fact| fact.key == FactKey::XmitWaitTickBytes) {
            let port = fact.port.as_deref().map(|port| (batch.device.clone(), port_key(port)));
            self.tick_bytes.extend(port.zip(fact.value.parse().ok()));
        }
        let mut slots = std::mem::take(&mut self.slots);
        let tracks = slots.resolve(&batch.layout, |series| {
            let is_wanted = series.signal == Signal::SpeedBps
                || MEASURES.iter().any(|measure| measure.contains(&series.signal));
            is_wanted.then(|| self.track(&batch.device, series.port, series.signal, series.index))
        });
        for sample in &batch.samples {
            if let Some(track) = tracks[sample.series.position()] {
                self.count(track, *sample, Stamp::new(record.at, batch.device_time));
            }
        }
        self.slots = slots;
    }

    fn track(&mut self, device: &Name, port: &str, signal: Signal, index: Option<u8>) -> usize {
        let known = self.ports.entry((device.clone(), port_key(port))).or_default();
        let found =
            known.iter().find(|series| (series.0, series.1) == (signal, index)).map(|series| series.2);
        found.unwrap_or_else(|| {
            known.push((signal, index, self.tracks.len()));
            self.tracks.push((signal, Track::default()));
            self.tracks.len() - 1
        })
    }

    fn count(&mut self, position: usize, sample: Sample, stamp: Stamp) {
        let (at, (signal, track)) = (stamp.at(), &mut self.tracks[position]);
        if *signal == Signal::SpeedBps {
            let speed =
                Some(sample.value.as_gauge()).filter(|&speed| sample.quality != Quality::Gone && speed > 0.0);
            track.speed_bps = speed.or(track.speed_bps);
            return;
        }
        let signal = *signal;
        let growth = if TAIL_SECONDS.contains(&signal) {
            let seconds = sample.value.as_gauge();
            (sample.quality != Quality::Gone && is_possible_reading(signal, seconds)).then_some((at, seconds))
        } else if signal == Signal::LinkUp {
            let is_up = (sample.quality != Quality::Gone).then(|| sample.value.as_gauge() > 0.0);
            let was_up = std::mem::replace(&mut track.is_up, is_up);
            Some((at, f64::from(was_up == Some(true) && is_up == Some(false))))
        } else {
            track.meter.read(signal, sample, stamp).map(|step| (step.since, step.amount))
        };
        // A reading that straddles an end of the window counts whole: what killed a job is often read after its end.
        let overlaps = |(since, _): &(Time, f64)| self.window.overlaps(*since, at);
        let Some((since, amount)) = growth.filter(overlaps) else { return };
        let grid = self.grid_until(since, at);
        self.tracks[position].1.add(&grid, (since, at), amount, within_a_step(signal));
    }

    /// Makes room for a reading.
    fn grid_until(&mut self, since: Time, at: Time) -> Grid {
        let step = Duration::from_secs(1);
        let from = self.window.from.map_or(since, |from| from.max(since)).floor(step);
        let grid = self.grid.get_or_insert(Grid { from, step, to: at });
        grid.to = grid.to.max(at);
        while grid.position(at) > STEPS as f64 {
            grid.step *= 2;
            self.tracks.iter_mut().for_each(|(signal, track)| track.halve(within_a_step(*signal)));
        }
        *grid
    }

    /// `None` if nothing was counted.
    pub(super) fn grid(&self) -> Option<Grid> {
        self.grid
    }

    /// The time for which an InfiniBand port waited for credits, at its last speed.
    pub(super) fn waited_seconds(&self, port: &PortRef) -> Option<Counts> {
        let (mut ticks, key) =
            (self.of(port, &[Signal::IbXmitWaitTicks])?, (port.device.clone(), port_key(&port.port)));
        let speed_bps = self.ports[&key].iter().find_map(|series| self.tracks[series.2].1.speed_bps)?;
        let tick_bytes = self.tick_bytes.get(&key).copied().unwrap_or(USUAL_WAIT_TICK_BYTES.into());
        ticks.steps.iter_mut().for_each(|count| *count *= 8.0 * tick_bytes / speed_bps);
        Some(ticks)
    }

    /// A measure of a port; `None` if the port does not report it.
    pub(super) fn of(&self, port: &PortRef, measure: Measure) -> Option<Counts> {
        let series = self.ports.get(&(port.device.clone(), port_key(&port.port)))?;
        // A port can be paused on several priorities at once.
        let is_time = measure == PAUSED_SECONDS || measure == PAUSING_SECONDS;
        let across_indexes = if is_time { f64::max } else { |one, other| one + other };
        let of_signal = |&signal: &Signal| {
            let tracks = series
                .iter()
                .filter(|series| series.0 == signal)
                .map(|series| self.tracks[series.2].1.counts());
            tracks.reduce(|one, other| one.join(other, across_indexes))
        };
        measure.iter().filter_map(of_signal).max_by(|one, other| one.total().total_cmp(&other.total()))
    }
}

/// How two values of a signal that fall into one step are joined.
fn within_a_step(signal: Signal) -> fn(f32, f32) -> f32 {
    if TAIL_SECONDS.contains(&signal) { f32::max } else { |one, other| one + other }
}

impl Track {
    /// Spreads growth evenly over the time in which it happened.
    fn add(&mut self, grid: &Grid, (since, at): (Time, Time), amount: f64, join: fn(f32, f32) -> f32) {
        let (start, end) = (grid.position(since), grid.position(at));
        self.seconds += at.since(since).as_secs_f64();
        for step in grid.steps_in(since, at) {
            self.known |= 1 << step;
            if amount > 0.0 {
                let overlap = end.min(step as f64 + 1.0) - start.max(step as f64);
                let share = if end > start { overlap / (end - start) } else { 1.0 };
                let growth = self.growth.get_or_insert_with(|| Box::new([0.0; STEPS]));
                growth[step] = join(growth[step], (amount * share) as f32);
            }
        }
    }

    fn halve(&mut self, join: fn(f32, f32) -> f32) {
        self.known =
            (0..STEPS / 2).filter(|step| self.known >> (2 * step) & 3 != 0).map(|step| 1 << step).sum();
        if let Some(growth) = &mut self.growth {
            **growth =
                std::array::from_fn(|step| growth.iter().skip(2 * step).take(2).copied().fold(0.0, join));
        }
    }

    fn counts(&self) -> Counts {
        let steps = self.growth.as_ref().map_or(vec![0.0; STEPS], |growth| growth.map(f64::from).to_vec());
        Counts { steps, known: self.known, seconds: self.seconds }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fabricscope_model::{BatchWriter, Origin, Protocol, Value};

    use super::*;

    /// The tally of a counter that is read every 10 s for an hour.
    fn counts(window: Window, total_at: impl Fn(i64) -> u64) -> (Grid, Counts) {
        let (mut tally, mut writer) = (Tally::new(window), BatchWriter::new("gpu1", Protocol::File));
        let origin =
            Arc::new(Origin { fabric: "lab".into(), collector: "c1".into(), epoch: Time::default() });
        for second in (0..=3600).step_by(10) {
            writer.sample("eth0", Signal::RdmaRetransmits, None, Value::counter(total_at(second)));
            let (at, input) = (Time::from_secs(second), Input::Batch(writer.take(None)));
            tally.take(&Record { origin: origin.clone(), sequence: 0, at, input });
        }
        (tally.grid().unwrap(), tally.of(&PortRef::new("gpu1", "eth0"), RETRANSMISSIONS).unwrap())
    }

    #[test]
    fn a_long_window_keeps_the_total_and_when_it_grew() {
        let (grid, counts) = counts(Window::default(), |second| if second > 1000 { 9000 } else { 5000 });
        assert_eq!((counts.total().round(), counts.seconds, grid.step.as_secs()), (4000.0, 3600.0, 32));
        assert_eq!(
            counts.within(grid.steps_in(Time::from_secs(1000), Time::from_secs(1010))).round(),
            4000.0
        );
    }

    #[test]
    fn growth_that_is_read_just_after_the_window_counts_and_later_growth_does_not() {
        let window = Window { from: Some(Time::from_secs(100)), to: Some(Time::from_secs(205)) };
        let (_, counts) = counts(window, |second| {
            [5000, 7, 900]
                .into_iter()
                .zip([0, 210, 220])
                .filter(|step| second >= step.1)
                .map(|step| step.0)
                .sum()
        });
        assert_eq!(counts.total().round(), 7.0);
    }
}
