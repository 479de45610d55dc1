//! What each port did in one window.

use std::collections::BTreeMap;

use fabricscope_model::{Batch, LayoutMap, PortFilter, PortRef, Quality, Sample, Signal, Time};
use hashbrown::HashMap;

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
    fn add(&mut self, value: f64) {
        let bucket = self.0.entry((value.max(0.0).ln() * 200.0).floor() as i32).or_insert((0, value));
        *bucket = (bucket.0 + 1, bucket.1.max(value));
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
struct Counter {
    /// The last good reading: its value, arrival and device time.
    last: Option<(u64, Time, Option<Time>)>,
    growth: Growth,
}

impl Counter {
    /// The growth since the last reading, unless a reset or saturation hides it.
    fn step(
        &mut self,
        signal: Signal,
        sample: Sample,
        at: Time,
        device_time: Option<Time>,
    ) -> Option<Growth> {
        let value = sample.value.as_counter();
        let usable = matches!(sample.quality, Quality::Good | Quality::Restarted);
        let (last, last_at, last_device_time) =
            std::mem::replace(&mut self.last, usable.then_some((value, at, device_time)))?;
        let by_device = device_time.zip(last_device_time).map(|(now, then)| now.since(then));
        let arrival = at.since(last_at);
        // The device's stamps are free of delivery jitter, but may stand still or jump.
        let seconds = by_device
            .filter(|gap| (arrival / 2..=arrival * 2).contains(gap))
            .unwrap_or(arrival)
            .as_secs_f64();
        let grown = value.checked_sub(last).filter(|_| sample.quality == Quality::Good)?;
        Some(Growth { amount: fabricscope_model::Value::counter(grown).to_f64(signal.kind()), seconds })
    }
}

#[derive(Default)]
pub(super) struct Port {
    counters: BTreeMap<(Signal, Option<u8>), Counter>,
    /// The last reading of each gauge.
    gauges: BTreeMap<(Signal, Option<u8>), f64>,
    /// Falls of `link_up`, for devices that do not count them.
    falls: f64,
    pub(super) utilisation: Histogram,
    pub(super) queue_depth: Histogram,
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
            (Signal::QueueDepthBytes, _) if inside => self.queue_depth.add(reading),
            (Signal::LinkUp, Some(before)) if inside && reading < before => self.falls += 1.0,
            _ => {}
        }
    }

    fn add_counter(
        &mut self,
        key: (Signal, Option<u8>),
        sample: Sample,
        at: Time,
        device_time: Option<Time>,
    ) {
        let counter = self.counters.entry(key).or_default();
        let Some(step) = counter.step(key.0, sample, at, device_time) else { return };
        counter.growth = Growth {
            amount: counter.growth.amount + step.amount,
            seconds: counter.growth.seconds + step.seconds,
        };
        if key.0 == Signal::TxBytes
            && let Some(speed) = self.lowest(Signal::SpeedBps).filter(|speed| speed * step.seconds > 0.0)
        {
            self.utilisation.add((8.0 * step.amount / step.seconds / speed).min(1.0));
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
                if !cumulative {
                    port.add_gauge(key, sample, inside);
                } else if inside && (series.signal == Signal::TxBytes || Rate::of(series.signal).is_some()) {
                    port.add_counter(key, sample, at, batch.device_time);
                }
            }
        }
    }

    /// The ports that had a sample in the window.
    pub(super) fn into_seen(mut self) -> BTreeMap<PortRef, Port> {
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
        (0..1000).for_each(|value| histogram.add(f64::from(value)));
        for (percent, exact) in [(50, 499.0), (95, 949.0), (99, 989.0)] {
            assert!((1.0..1.0051).contains(&(histogram.percentile(percent).unwrap() / exact)));
        }
        assert_eq!(Histogram::default().percentile(50), None);
    }

    #[test]
    fn a_reset_adds_nothing_and_a_drop_counted_twice_is_one() {
        let (mut writer, mut ports) = (BatchWriter::new("leaf1", Protocol::File), Ports::default());
        for (second, drops) in [(0, 100), (10, 130), (20, 5), (30, 15)] {
            writer.sample("Et1", Signal::TxDiscards, None, Value::counter(drops));
            writer.sample("Et1", Signal::QueueDrops, Some(3), Value::counter(drops));
            ports.add(Time::from_secs(second), &writer.take(None), true, &PortFilter::default());
        }
        let port = ports.into_seen().into_values().next().unwrap();
        let drops = port.growth(Rate::Drops).unwrap();
        assert_eq!((drops.amount, drops.seconds), (40.0, 20.0));
        assert!(port.growth(Rate::Errors).is_none());
    }
}
