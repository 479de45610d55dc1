//! What each port did in one window.

use std::collections::BTreeMap;

use fabricscope_model::{Batch, LayoutMap, PortFilter, PortRef, Quality, Sample, Signal, Time};
use fabricscope_rates::Stamp;
use hashbrown::HashMap;

use super::probing::Probing;
use crate::{Meter, Step};

/// The groups of counters that are compared as rates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rate {
    Errors,
    FecCorrections,
    LinkDowns,
    Drops,
    Retransmits,
    Marks,
    PauseFrames,
    Paused,
}

impl Rate {
    fn of(signal: Signal) -> Option<Self> {
        use Signal::*;
        Some(match signal {
            CrcErrors | SymbolErrors | FecUncorrectedCodewords => Self::Errors,
            FecCorrectedCodewords => Self::FecCorrections,
            LinkDowns => Self::LinkDowns,
            RxDiscards | TxDiscards | IngressDrops | QueueDrops => Self::Drops,
            RdmaRetransmits => Self::Retransmits,
            EcnMarkedPackets => Self::Marks,
            PfcRxFrames | PauseRxFrames => Self::PauseFrames,
            PfcRxPauseSeconds | PauseRxSeconds => Self::Paused,
            _ => return None,
        })
    }
}

/// Counts of values in buckets 0.5% wide, so that a window of any length takes the same memory.
#[derive(Debug, Clone, Default)]
pub(super) struct Histogram(BTreeMap<i32, (u64, f64)>);

impl Histogram {
    pub(super) fn add(&mut self, value: f64, times: u64) {
        let bucket = self.0.entry((value.max(0.0).ln() * 200.0).floor() as i32).or_insert((0, value));
        *bucket = (bucket.0 + times, bucket.1.max(value));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (&key, &(count, largest)) in &other.0 {
            let bucket = self.0.entry(key).or_insert((0, largest));
            *bucket = (bucket.0 + count, bucket.1.max(largest));
        }
    }

    /// By nearest rank; `None` if nothing was seen.
    pub(super) fn percentile(&self, percent: u64) -> Option<f64> {
        let (rank, mut seen) =
            ((self.0.values().map(|bucket| bucket.0).sum::<u64>() * percent).div_ceil(100), 0);
        self.0.values().find_map(|&(count, largest)| {
            seen += count;
            (seen >= rank).then_some(largest)
        })
    }
}

/// A counter's growth over the seconds in which it could be followed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Growth {
    pub(super) amount: f64,
    pub(super) seconds: f64,
}

#[derive(Default)]
struct Total {
    meter: Meter,
    growth: Growth,
}

#[derive(Default)]
pub(super) struct Port {
    counters: BTreeMap<(Signal, Option<u8>), Total>,
    /// The last reading of each gauge.
    gauges: BTreeMap<(Signal, Option<u8>), f64>,
    /// Falls of `link_up`, for devices that do not count them.
    falls: f64,
    /// Readings in a row in which no byte was sent, and which `utilisation` does not hold yet.
    repeats: u64,
    pub(super) utilisation: Histogram,
    pub(super) queue_depth: Histogram,
    pub(super) probing: Probing,
    /// Whether it had a sample in the window.
    pub(super) seen: bool,
}

impl Port {
    fn add_gauge(&mut self, key: (Signal, Option<u8>), sample: Sample, inside: bool) {
        if sample.quality == Quality::Gone {
            self.gauges.remove(&key);
            return;
        }
        let reading = sample.value.as_gauge();
        match (key.0, self.gauges.insert(key, reading)) {
            (Signal::QueueDepthBytes, _) if inside => self.queue_depth.add(reading, 1),
            (Signal::LinkUp, Some(before)) if inside && reading < before => self.falls += 1.0,
            _ => {}
        }
    }

    fn add_counter(&mut self, key: (Signal, Option<u8>), sample: Sample, stamp: Stamp) {
        let Total { meter, growth } = self.counters.entry(key).or_default();
        let Some(step) = meter.read(key.0, sample, stamp) else { return };
        growth.amount += step.amount;
        growth.seconds += step.seconds;
        if key.0 == Signal::TxBytes
            && let Some(speed) = self.lowest(Signal::SpeedBps).filter(|speed| speed * step.seconds > 0.0)
        {
            self.add_utilisation(step, speed);
        }
    }

    /// Readings that only repeated a slowly refreshed counter count at the load that its next change shows.
    fn add_utilisation(&mut self, step: Step, speed_bps: f64) {
        if step.amount == 0.0 {
            self.repeats += 1;
            return;
        }
        let covered = ((step.accrual_seconds / step.seconds).round() as u64).clamp(1, self.repeats + 1);
        self.utilisation.add((8.0 * step.amount / step.accrual_seconds / speed_bps).min(1.0), covered);
        self.repeats -= covered - 1;
        self.count_repeats_as_idle();
    }

    fn count_repeats_as_idle(&mut self) {
        if self.repeats > 0 {
            self.utilisation.add(0.0, std::mem::take(&mut self.repeats));
        }
    }

    /// A gauge's last reading, on its lowest lane.
    pub(super) fn lowest(&self, signal: Signal) -> Option<f64> {
        self.gauges.iter().filter(|(key, _)| key.0 == signal).map(|(_, &reading)| reading).reduce(f64::min)
    }

    /// Devices count one event under several signals, so a group is its largest signal, and drops the largest of
    /// each direction. Priorities are paused side by side, so paused time is that of the worst.
    pub(super) fn growth(&self, rate: Rate) -> Option<Growth> {
        let (mut by_signal, mut seconds) = (BTreeMap::new(), 0.0_f64);
        for (&(signal, index), counter) in &self.counters {
            let growth = counter.growth;
            if Rate::of(signal) == Some(rate) && growth.seconds > 0.0 {
                let total: &mut f64 = by_signal.entry((signal, index.is_some())).or_default();
                *total = if rate == Rate::Paused { total.max(growth.amount) } else { *total + growth.amount };
                seconds = seconds.max(growth.seconds);
            }
        }
        let largest = |inbound: bool| {
            let is_inbound = |signal| matches!(signal, Signal::RxDiscards | Signal::IngressDrops);
            by_signal
                .iter()
                .filter(|(key, _)| is_inbound(key.0) == inbound)
                .fold(0.0_f64, |most, (_, &total)| most.max(total))
        };
        let mut amount = largest(true) + largest(false);
        if rate == Rate::LinkDowns && self.lowest(Signal::LinkUp).is_some() {
            amount = amount.max(self.falls);
            seconds =
                self.counters.values().fold(seconds, |longest, counter| longest.max(counter.growth.seconds));
        }
        (seconds > 0.0).then_some(Growth { amount, seconds })
    }
}

/// The chosen ports of one input.
#[derive(Default)]
pub(super) struct Ports {
    positions: HashMap<PortRef, usize>,
    ports: Vec<Port>,
    of_series: LayoutMap<Option<usize>>,
}

impl Ports {
    /// Batches that are not `inside` the window give only the gauges that hold when it begins.
    pub(super) fn add(&mut self, at: Time, batch: &Batch, inside: bool, chosen: &PortFilter) {
        let positions = self.of_series.resolve(&batch.layout, |series| {
            chosen.chooses(&batch.device, Some(series.port)).then(|| {
                *self.positions.entry(PortRef::new(batch.device.clone(), series.port.clone())).or_insert_with(
                    || {
                        self.ports.push(Port::default());
                        self.ports.len() - 1
                    },
                )
            })
        });
        // Gauges go first, so that bytes are set against the speed that came with them.
        for cumulative in [false, true] {
            for (series, sample) in
                batch.named().filter(|(series, _)| series.signal.is_cumulative() == cumulative)
            {
                let Some(position) = positions[sample.series.position()] else { continue };
                let (port, key) = (&mut self.ports[position], (series.signal, series.index));
                port.seen |= inside && sample.quality != Quality::Gone;
                if series.signal.is_of_mesh() {
                    port.probing.add(key, sample, Stamp::new(at, batch.device_time), inside);
                } else if !cumulative {
                    port.add_gauge(key, sample, inside);
                } else if inside && (series.signal == Signal::TxBytes || Rate::of(series.signal).is_some()) {
                    port.add_counter(key, sample, Stamp::new(at, batch.device_time));
                }
            }
        }
    }

    /// The ports that had a sample in the window.
    pub(super) fn into_seen(mut self) -> BTreeMap<PortRef, Port> {
        self.ports.iter_mut().for_each(Port::count_repeats_as_idle);
        let ports = self
            .positions
            .into_iter()
            .map(|(name, position)| (name, std::mem::take(&mut self.ports[position])));
        ports.filter(|(_, port)| port.seen).collect()
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol, Value};

    use super::*;

    #[test]
    fn a_percentile_is_within_half_a_percent() {
        let mut histogram = Histogram::default();
        (0..1000).for_each(|value| histogram.add(f64::from(value), 1));
        for (percent, exact) in [(50, 499.0), (95, 949.0), (99, 989.0)] {
            assert!((1.0..1.0051).contains(&(histogram.percentile(percent).unwrap() / exact)));
        }
        assert_eq!(Histogram::default().percentile(50), None);
    }

    /// A 100G port whose `signal` is read each second.
    fn measured(signal: Signal, totals: impl IntoIterator<Item = u64>) -> Port {
        let (mut writer, mut ports) = (BatchWriter::new("leaf1", Protocol::File), Ports::default());
        for (second, total) in (0..).zip(totals) {
            writer.sample("Et1", Signal::SpeedBps, None, Value::gauge(100e9));
            writer.sample("Et1", signal, None, Value::counter(total));
            ports.add(Time::from_secs(second), &writer.take(None), true, &PortFilter::default());
        }
        ports.into_seen().into_values().next().unwrap()
    }

    #[test]
    fn a_false_zero_adds_only_what_grew_meanwhile() {
        let errors = measured(Signal::CrcErrors, [9000, 9000, 0, 9002, 9002]).growth(Rate::Errors).unwrap();
        assert_eq!((errors.amount, errors.seconds), (2.0, 4.0));
    }

    #[test]
    fn slowly_refreshed_bytes_give_the_true_load_and_idle_time_still_counts() {
        let half_load_for_200_s = (0..300).map(|second: u64| second.min(200) / 5 * 5 * 6_250_000_000);
        let load = measured(Signal::TxBytes, half_load_for_200_s).utilisation;
        assert_eq!([30, 50, 95].map(|percent| load.percentile(percent).unwrap()), [0.0, 0.5, 0.5]);
    }

    #[test]
    fn a_reset_adds_nothing_and_a_drop_counted_twice_is_one() {
        let (mut writer, mut ports) = (BatchWriter::new("leaf1", Protocol::File), Ports::default());
        for (second, drops) in [(0, 100), (10, 130), (20, 5), (30, 15), (40, 25)] {
            writer.sample("Et1", Signal::TxDiscards, None, Value::counter(drops));
            writer.sample("Et1", Signal::QueueDrops, Some(3), Value::counter(drops));
            ports.add(Time::from_secs(second), &writer.take(None), true, &PortFilter::default());
        }
        let port = ports.into_seen().into_values().next().unwrap();
        let drops = port.growth(Rate::Drops).unwrap();
        assert_eq!((drops.amount, drops.seconds), (50.0, 30.0));
        assert!(port.growth(Rate::Errors).is_none());
    }
}
