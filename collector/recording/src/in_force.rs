//! What was said once and still holds. Each segment repeats it, so that it can be replayed with no checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::{
    Batch, BatchWriter, Fact, FactKey, Input, Layout, Name, Protocol, Quality, Reach, Record, Sample,
    SeriesId, Value,
};
use hashbrown::HashMap;

#[derive(Default)]
struct Device {
    /// The writer that last sent samples.
    layout: Option<Arc<Layout>>,
    gauges: BTreeMap<SeriesId, Value>,
    facts: BTreeMap<(Option<Name>, FactKey, Option<u8>), Name>,
}

impl Device {
    fn observe(&mut self, batch: &Batch) {
        for fact in &batch.facts {
            let slot = (fact.port.clone(), fact.key, fact.index);
            if fact.value.is_empty() {
                self.facts.remove(&slot);
            } else {
                self.facts.insert(slot, fact.value.clone());
            }
        }
        if batch.samples.is_empty() {
            return;
        }
        if self
            .layout
            .replace(batch.layout.clone())
            .is_some_and(|old| old.lineage() != batch.layout.lineage())
        {
            self.gauges.clear();
        }
        for (_, sample) in batch.named().filter(|(series, _)| !series.signal.is_cumulative()) {
            if sample.quality == Quality::Gone {
                self.gauges.remove(&sample.series);
            } else {
                self.gauges.insert(sample.series, sample.value);
            }
        }
    }

    fn batch(&self, device: &Name, protocol: Protocol) -> Batch {
        let mut batch = BatchWriter::new(device.clone(), protocol).take(None);
        batch.layout = self.layout.clone().unwrap_or(batch.layout);
        batch.samples = self
            .gauges
            .iter()
            .map(|(&series, &value)| Sample { series, quality: Quality::Good, value })
            .collect();
        let facts = self.facts.clone().into_iter();
        batch.facts = facts.map(|((port, key, index), value)| Fact { port, key, index, value }).collect();
        batch
    }
}

/// The rules, cabling, silences, reach, facts and gauges that the records so far have left in force.
#[derive(Default)]
pub struct InForce {
    /// Rules, cabling and silences.
    settings: [Option<Input>; 3],
    targets: BTreeMap<Name, Reach>,
    devices: HashMap<(Name, Protocol), Device>,
}

impl InForce {
    /// Takes the next record.
    pub fn observe(&mut self, record: &Record) {
        match &record.input {
            Input::Batch(batch) => {
                self.devices.entry((batch.device.clone(), batch.protocol)).or_default().observe(batch)
            }
            Input::Tick | Input::Note(_) => {}
            Input::Rules(_) => self.settings[0] = Some(record.input.clone()),
            Input::Cabling(_) => self.settings[1] = Some(record.input.clone()),
            Input::Silences(_) => self.settings[2] = Some(record.input.clone()),
            Input::Reach(reach) if reach.removed => {
                self.targets.remove(&reach.target);
                if self.targets.values().all(|other| other.device != reach.device) {
                    self.devices.retain(|(device, _), _| *device != reach.device);
                }
            }
            Input::Reach(reach) => drop(self.targets.insert(reach.target.clone(), reach.clone())),
        }
    }

    /// Inputs that tell it all to a new engine.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        let mut devices: Vec<_> = self.devices.iter().collect();
        devices.sort_unstable_by_key(|&(key, _)| key);
        let batches = devices.into_iter().map(|((name, protocol), device)| device.batch(name, *protocol));
        let batches = batches.filter(|batch| !batch.is_empty()).map(Input::Batch);
        self.settings
            .iter()
            .flatten()
            .cloned()
            .chain(batches)
            .chain(self.targets.values().cloned().map(Input::Reach))
    }
}
