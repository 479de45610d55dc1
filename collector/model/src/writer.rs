//! Builds one device's batches: names its series, and sends a fact only when it changes.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{HashMap, HashTable};

use crate::layout::{Entry, reserve_gently};
use crate::{Batch, Fact, FactKey, Layout, Name, Protocol, Quality, Sample, SeriesId, Signal, Time, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Absent,
    /// Written before the last [`BatchWriter::retire_unseen`], but not since.
    Unseen,
    Seen,
}

type FactSlot = (Option<u32>, FactKey, Option<u8>);

/// Collects samples and facts of one device. Keep one for as long as the device is read: its ids are stable.
#[derive(Debug)]
pub struct BatchWriter {
    device: Name,
    protocol: Protocol,
    layout: Arc<Layout>,
    ports: HashMap<Name, u32>,
    /// Sources repeat their order, so the series after the last one is tried first.
    next: usize,
    /// For when that fails, hashed by their entries in the layout. It is emptied while it is of no use.
    ids: HashTable<SeriesId>,
    /// The samples that have been sent since `ids` last found a series; `None` if it did for the batch in hand.
    sent_without_ids: Option<usize>,
    /// The next batch is likely to be as large as the last.
    last_length: usize,
    presence: Vec<Presence>,
    known_facts: HashMap<FactSlot, (Name, Presence)>,
    samples: Vec<Sample>,
    facts: Vec<Fact>,
}

impl BatchWriter {
    /// A writer with no series yet.
    pub fn new(device: impl Into<Name>, protocol: Protocol) -> Self {
        Self {
            device: device.into(),
            protocol,
            layout: Arc::new(Layout::new()),
            ports: HashMap::new(),
            next: 0,
            ids: HashTable::new(),
            sent_without_ids: Some(0),
            last_length: 0,
            presence: Vec::new(),
            known_facts: HashMap::new(),
            samples: Vec::new(),
            facts: Vec::new(),
        }
    }

    /// The device's name.
    pub fn device(&self) -> &Name {
        &self.device
    }

    /// The facts that the next batch will hold.
    pub fn pending_facts(&self) -> &[Fact] {
        &self.facts
    }

    /// The series named so far.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The id of a series. This compares the port's name, so a hot path keeps the id.
    pub fn series(&mut self, port: &str, signal: Signal, index: Option<u8>) -> SeriesId {
        let Layout { ports, entries, .. } = &*self.layout;
        let next = if self.next < entries.len() { self.next } else { 0 };
        let is_it = |entry: &Entry| {
            (entry.signal, entry.index, &*ports[entry.port as usize]) == (signal, index, port)
        };
        let id = match entries.get(next).is_some_and(is_it) {
            true => SeriesId(next as u32),
            false => self.look_up(port, signal, index),
        };
        self.next = id.position() + 1;
        id
    }

    fn look_up(&mut self, port: &str, signal: Signal, index: Option<u8>) -> SeriesId {
        let entry = Entry { port: self.port(port), signal, index };
        let (hasher, entries) = (self.ports.hasher(), &self.layout.entries);
        let hash_of = |id: &SeriesId| hasher.hash_one(entries[id.position()]);
        for id in self.layout.ids().skip(self.ids.len()) {
            self.ids.insert_unique(hash_of(&id), id, hash_of);
        }
        if let Some(&id) = self.ids.find(hasher.hash_one(entry), |id| entries[id.position()] == entry) {
            self.sent_without_ids = None;
            return id;
        }
        let entries = &mut Arc::make_mut(&mut self.layout).entries;
        let id = SeriesId(entries.len() as u32);
        reserve_gently(entries, 1);
        entries.push(entry);
        reserve_gently(&mut self.presence, 1);
        self.presence.push(Presence::Absent);
        id
    }

    fn port(&mut self, name: &str) -> u32 {
        if let Some(&port) = self.ports.get(name) {
            return port;
        }
        let (name, port) = (Name::from(name), self.ports.len() as u32);
        Arc::make_mut(&mut self.layout).ports.push(name.clone());
        self.ports.insert(name, port);
        port
    }

    /// Adds an ordinary reading.
    pub fn push(&mut self, series: SeriesId, value: Value) {
        self.push_with(series, value, Quality::Good);
    }

    /// Adds a reading of any quality.
    #[inline]
    pub fn push_with(&mut self, series: SeriesId, value: Value, quality: Quality) {
        self.presence[series.position()] =
            if quality == Quality::Gone { Presence::Absent } else { Presence::Seen };
        if self.samples.capacity() == 0 {
            self.samples.reserve_exact(self.last_length);
        }
        self.samples.push(Sample { series, quality, value });
    }

    /// Names a series and adds an ordinary reading of it.
    pub fn sample(&mut self, port: &str, signal: Signal, index: Option<u8>, value: Value) {
        let series = self.series(port, signal, index);
        self.push(series, value);
    }

    /// Says that a series no longer exists, unless that is known already.
    pub fn retire(&mut self, series: SeriesId) {
        if self.presence[series.position()] != Presence::Absent {
            self.push_with(series, Value::default(), Quality::Gone);
        }
    }

    /// States a fact; an empty value withdraws it. Repeating a fact adds nothing to the batch.
    pub fn fact(&mut self, port: Option<&str>, key: FactKey, index: Option<u8>, value: &str) {
        let slot = (port.map(|port| self.port(port)), key, index);
        let value = value.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        match self.known_facts.get_mut(&slot) {
            Some((known, presence)) if **known == *value => *presence = Presence::Seen,
            None if value.is_empty() => {}
            _ => self.change_fact(slot, value.into()),
        }
    }

    fn change_fact(&mut self, slot: FactSlot, value: Name) {
        if value.is_empty() {
            self.known_facts.remove(&slot);
        } else {
            self.known_facts.insert(slot, (value.clone(), Presence::Seen));
        }
        self.facts.push(fact_at(&self.layout, slot, value));
    }

    /// Adds a fact as it stands, changed or not: for readers of a stream that a writer has already thinned.
    pub fn relay_fact(&mut self, fact: Fact) {
        self.facts.push(fact);
    }

    /// Adds every fact in force again, for consumers that joined late or lost a batch.
    pub fn repeat_facts(&mut self) {
        let start = self.facts.len();
        let in_force =
            self.known_facts.iter().map(|(&slot, (value, _))| fact_at(&self.layout, slot, value.clone()));
        self.facts.extend(in_force);
        self.facts[start..].sort_unstable();
    }

    /// Retires every series and withdraws every fact that was not written since the last call.
    /// A poller calls it after it has read everything once.
    pub fn retire_unseen(&mut self) {
        for series in self.layout.ids() {
            match self.presence[series.position()] {
                Presence::Unseen => self.retire(series),
                Presence::Seen => self.presence[series.position()] = Presence::Unseen,
                Presence::Absent => {}
            }
        }
        self.withdraw_unseen_facts();
    }

    /// The same for facts alone.
    pub fn withdraw_unseen_facts(&mut self) {
        let mut unseen = Vec::new();
        for (&slot, (_, presence)) in &mut self.known_facts {
            if std::mem::replace(presence, Presence::Unseen) == Presence::Unseen {
                unseen.push(slot);
            }
        }
        unseen.sort_unstable();
        for slot in unseen {
            self.change_fact(slot, "".into());
        }
    }

    /// How many samples and facts wait for [`BatchWriter::take`].
    pub fn pending(&self) -> usize {
        self.samples.len() + self.facts.len()
    }

    /// Everything added since the last call.
    pub fn take(&mut self, device_time: Option<Time>) -> Batch {
        self.last_length = self.samples.len();
        self.sent_without_ids = Some(self.sent_without_ids.map_or(0, |sent| sent + self.last_length));
        if self.sent_without_ids >= Some(self.ids.len()) {
            self.ids = HashTable::new();
        }
        Batch {
            device: self.device.clone(),
            protocol: self.protocol,
            device_time,
            layout: self.layout.clone(),
            samples: std::mem::take(&mut self.samples),
            facts: std::mem::take(&mut self.facts),
        }
    }
}

fn fact_at(layout: &Layout, (port, key, index): FactSlot, value: Name) -> Fact {
    Fact { port: port.map(|port| layout.ports[port as usize].clone()), key, index, value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LayoutMap;

    fn leaf() -> BatchWriter {
        BatchWriter::new("leaf01", Protocol::Gnmi)
    }

    #[test]
    fn a_batch_keeps_its_names_when_an_earlier_one_is_lost() {
        let mut writer = leaf();
        let first = writer.series("Ethernet1", Signal::RxBytes, None);
        writer.push(first, Value::counter(1));
        drop(writer.take(None));
        writer.push(first, Value::counter(2));
        writer.sample("Ethernet2", Signal::PfcRxFrames, Some(3), Value::counter(7));

        let batch = writer.take(None);
        let names: Vec<_> =
            batch.named().map(|(series, _)| (&**series.port, series.signal, series.index)).collect();
        assert_eq!(
            names,
            [("Ethernet1", Signal::RxBytes, None), ("Ethernet2", Signal::PfcRxFrames, Some(3))]
        );
    }

    #[test]
    fn a_series_keeps_its_id_in_any_order() {
        let mut writer = leaf();
        let mut round = |queues: &[u8]| {
            queues
                .iter()
                .for_each(|&queue| writer.sample("e1", Signal::QueueDrops, Some(queue), Value::counter(0)));
            writer.take(None).samples.iter().map(|sample| sample.series.position() as u8).collect::<Vec<_>>()
        };
        for queues in [&[0, 1, 2][..], &[0, 1, 2], &[0, 1, 2], &[2, 0, 3, 1], &[2, 3, 0, 1], &[4, 4, 0]] {
            assert_eq!(round(queues), queues);
        }
    }

    #[test]
    fn a_consumer_resolves_each_series_once() {
        let (mut writer, mut map, mut calls) = (leaf(), LayoutMap::default(), 0);
        for port in ["Ethernet1", "Ethernet1", "Ethernet2", "Ethernet1"] {
            writer.sample(port, Signal::RxBytes, None, Value::counter(0));
            map.resolve(&writer.take(None).layout, |_| calls += 1);
        }
        assert_eq!(calls, 2);
    }

    #[test]
    fn a_fact_travels_when_it_changes_or_is_asked_for() {
        let mut writer = leaf();
        for serial in ["A1", "A1  ", "B2"] {
            writer.fact(Some("Ethernet1"), FactKey::ModuleSerial, None, serial);
        }
        writer.repeat_facts();
        let values: Vec<_> = writer.take(None).facts.iter().map(|fact| fact.value.to_string()).collect();
        assert_eq!(values, ["A1", "B2", "B2"]);
    }

    #[test]
    fn what_a_whole_round_missed_is_retired_once() {
        let mut writer = leaf();
        writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(1));
        writer.fact(Some("Ethernet1"), FactKey::NeighborName, None, "gpu001");
        writer.retire_unseen();
        writer.take(None);

        writer.retire_unseen();
        let batch = writer.take(None);
        assert_eq!((batch.samples[0].quality, &*batch.facts[0].value), (Quality::Gone, ""));
        writer.retire_unseen();
        assert!(writer.take(None).is_empty());
    }
}
