//! How much each counter of a perfect input grew since its device's last reading.

use std::collections::BTreeMap;

use fabricscope_model::{Batch, Name, Quality, Signal, Time};

/// The bytes that go unsent for each tick of InfiniBand's wait counter.
const WAIT_TICK_BYTES: f64 = 8.0;

/// One port between two readings. Growth is in the signal's published unit, summed over priorities and queues.
pub struct PortGrowth {
    pub seconds: f64,
    pub speed_bps: f64,
    grown: [f64; Signal::ALL.len()],
}

impl PortGrowth {
    pub fn of(&self, signal: Signal) -> f64 {
        self.grown[signal as usize]
    }

    /// The share of the time for which its peer held it, by pause or for lack of credits.
    pub fn held_share(&self) -> f64 {
        let waited = self.of(Signal::IbXmitWaitTicks) * WAIT_TICK_BYTES * 8.0 / self.speed_bps;
        ((self.of(Signal::PfcRxPauseSeconds) + waited) / self.seconds).min(1.0)
    }
}

#[derive(Default)]
struct Device {
    read_at: Option<Time>,
    counts: Vec<Option<f64>>,
    speeds: BTreeMap<Name, f64>,
}

#[derive(Default)]
pub struct Growth {
    devices: BTreeMap<Name, Device>,
}

impl Growth {
    /// Each port of the batch; none at a device's first reading.
    pub fn take(&mut self, at: Time, batch: &Batch) -> BTreeMap<Name, PortGrowth> {
        let device = self.devices.entry(batch.device.clone()).or_default();
        let seconds = device.read_at.replace(at).map_or(0.0, |last| at.since(last).as_secs_f64());
        device.counts.resize(batch.layout.ids().len(), None);
        let mut ports = BTreeMap::new();
        let port_of = |sample: &fabricscope_model::Sample| batch.layout.series(sample.series).port;
        for samples in batch.samples.chunk_by(|a, b| port_of(a) == port_of(b)) {
            let name = port_of(&samples[0]);
            let port = ports.entry(name.clone()).or_insert_with(|| PortGrowth {
                seconds,
                speed_bps: device.speeds.get(name).copied().unwrap_or(f64::INFINITY),
                grown: [0.0; _],
            });
            for sample in samples {
                let signal = batch.layout.series(sample.series).signal;
                let value = sample.value.to_f64(signal.kind());
                if signal == Signal::SpeedBps && value > 0.0 {
                    device.speeds.insert(name.clone(), value);
                } else if signal.is_cumulative() {
                    let last = device.counts[sample.series.position()].replace(value);
                    let last = last.filter(|_| sample.quality == Quality::Good);
                    port.grown[signal as usize] += last.map_or(0.0, |last| (value - last).max(0.0));
                }
            }
        }
        ports.retain(|_, port| port.seconds > 0.0);
        ports
    }
}
