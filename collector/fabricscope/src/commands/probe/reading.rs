//! What one probe read: the last value of each series and fact.

use std::collections::BTreeMap;

use fabricscope_model::{
    Batch, BatchWriter, Cost, FactKey, Name, Quality, Signal, Sink, TargetCounts, TargetStatus, Time, Value,
};
use fabricscope_pipeline::Clock;
use fabricscope_sources::Probed;
use fabricscope_sources::import::Recognised;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;

#[derive(Default)]
pub(super) struct Device {
    pub(super) samples: BTreeMap<(Name, Signal, Option<u8>), (Value, Quality)>,
    pub(super) facts: BTreeMap<(Option<Name>, FactKey, Option<u8>), Name>,
}

pub(super) struct Gatherer {
    clock: Clock,
    devices: Mutex<BTreeMap<Name, Device>>,
}

impl Gatherer {
    pub(super) fn new() -> Self {
        Self { clock: Clock::start(), devices: Mutex::default() }
    }

    pub(super) fn finish(&self, Probed { status, recognised }: Probed) -> Reading {
        let at = status.last_sample_at.unwrap_or(self.now()).floor(std::time::Duration::from_millis(1));
        Reading { at, status, recognised, devices: std::mem::take(&mut self.devices.lock()) }
    }
}

impl Sink for Gatherer {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn deliver(&self, _: &Name, _: Time, batch: Batch) -> bool {
        let mut devices = self.devices.lock();
        let device = devices.entry(batch.device.clone()).or_default();
        for (series, sample) in batch.named() {
            let key = (series.port.clone(), series.signal, series.index);
            match sample.quality {
                Quality::Gone => device.samples.remove(&key),
                quality => device.samples.insert(key, (sample.value, quality)),
            };
        }
        for fact in batch.facts {
            let key = (fact.port, fact.key, fact.index);
            if fact.value.is_empty() {
                device.facts.remove(&key);
            } else {
                device.facts.insert(key, fact.value);
            }
        }
        true
    }

    fn report(&self, _: &TargetStatus) {}

    fn forget(&self, _: &str) {}
}

pub(super) struct Reading {
    pub(super) at: Time,
    pub(super) status: TargetStatus,
    pub(super) recognised: Vec<Recognised>,
    pub(super) devices: BTreeMap<Name, Device>,
}

#[derive(Serialize)]
struct Json<'a> {
    target: &'a str,
    device: &'a str,
    platform: Option<&'a str>,
    notes: &'a [String],
    counts: TargetCounts,
    cost: Option<Cost>,
    recognised: &'a [Recognised],
    samples: Vec<JsonSample<'a>>,
    facts: Vec<JsonFact<'a>>,
}

#[derive(Serialize)]
struct JsonSample<'a> {
    device: &'a str,
    port: &'a str,
    signal: Signal,
    index: Option<u8>,
    value: Box<RawValue>,
    quality: Quality,
}

#[derive(Serialize)]
struct JsonFact<'a> {
    device: &'a str,
    port: Option<&'a str>,
    key: FactKey,
    index: Option<u8>,
    value: &'a str,
}

impl Reading {
    /// The samples, as one batch a device.
    pub(super) fn batches(&self) -> impl Iterator<Item = Batch> {
        self.devices.iter().map(|(name, device)| {
            let mut writer = BatchWriter::new(name.clone(), self.status.protocol);
            for ((port, signal, index), &(value, quality)) in &device.samples {
                let series = writer.series(port, *signal, *index);
                writer.push_with(series, value, quality);
            }
            writer.take(None)
        })
    }

    pub(super) fn json(&self) -> serde_json::Result<String> {
        let (mut samples, mut facts) = (Vec::new(), Vec::new());
        for (device, read) in &self.devices {
            for (&(ref port, signal, index), &(value, quality)) in &read.samples {
                let value = RawValue::from_string(value.display(signal.kind()).to_string())?;
                samples.push(JsonSample { device, port, signal, index, value, quality });
            }
            for (&(ref port, key, index), value) in &read.facts {
                facts.push(JsonFact { device, port: port.as_deref(), key, index, value });
            }
        }
        let TargetStatus { target, device, platform, notes, counts, cost, .. } = &self.status;
        let platform = platform.as_deref();
        serde_json::to_string(&Json {
            target,
            device,
            platform,
            notes,
            counts: *counts,
            cost: *cost,
            recognised: &self.recognised,
            samples,
            facts,
        })
    }
}
