//! One device's latest values, and the choice between sources that offer the same one.
//!
//! Each port's signal has one owner: the first writer, in [`Protocol`] order, that has a value for it under any
//! index. So a port total from SNMP never stands beside gNMI's priorities, and nothing is counted twice.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    Batch, Fact, FactKey, Layout, Name, Protocol, Quality, Series, SeriesId, Signal, Time, Value,
};
use hashbrown::HashSet;

/// A silent writer's values are kept this long, in case it is only slow.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ownership {
    Owner,
    /// Another writer owns the series.
    Shadowed,
    /// It has just become the owner. Its counter has another base, so its next sample starts a new baseline.
    Heir,
}

#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed(2))]
struct Cell {
    value: Value,
    quality: Quality,
    ownership: Ownership,
}

type FactSlot = (Option<Name>, FactKey, Option<u8>);

/// What one writer has said. It is copied on write, so a reader holds it as long as it likes without a lock.
#[derive(Debug, Clone)]
struct Writer {
    target: Name,
    protocol: Protocol,
    layout: Arc<Layout>,
    cells: Vec<Cell>,
    facts: Arc<BTreeMap<FactSlot, Name>>,
    heard_at: Time,
    read_at: Option<Time>,
    stale: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Device {
    /// The preferred writer first.
    writers: Vec<Arc<Writer>>,
}

impl Device {
    /// Stores a batch, and takes out of it what another writer owns.
    pub(crate) fn admit(&mut self, target: &Name, at: Time, batch: &mut Batch) {
        let position = self.position_of(target, at, batch);
        let contested = self.writers.iter().any(|other| other.target != *target && !other.stale);
        let writer = Arc::make_mut(&mut self.writers[position]);
        let mut changed = std::mem::take(&mut writer.stale);
        if changed && contested {
            writer.cells.iter_mut().for_each(|cell| cell.ownership = Ownership::Shadowed);
        }
        writer.store(at, batch, if contested { Ownership::Shadowed } else { Ownership::Owner }, &mut changed);
        if changed {
            self.settle();
        }

        let (preferred, rest) = self.writers.split_at_mut(position);
        let cells = &mut Arc::make_mut(&mut rest[0]).cells;
        batch.samples.retain_mut(|sample| {
            let ownership = &mut cells[sample.series.position()].ownership;
            if *ownership == Ownership::Heir && sample.quality == Quality::Good {
                (*ownership, sample.quality) = (Ownership::Owner, Quality::Restarted);
            }
            *ownership != Ownership::Shadowed
        });
        batch.facts.retain(|fact| {
            let slot = (fact.port.clone(), fact.key, fact.index);
            !preferred.iter().any(|other| !other.stale && other.facts.contains_key(&slot))
        });
    }

    fn position_of(&mut self, target: &Name, at: Time, batch: &Batch) -> usize {
        let known = self.writers.iter().position(|writer| writer.layout.lineage() == batch.layout.lineage());
        known.unwrap_or_else(|| {
            // Within one target, a new writer takes over from an old one at once.
            let before = |other: &Arc<Writer>| (other.protocol, &other.target) < (batch.protocol, target);
            let position = self.writers.partition_point(before);
            let writer = Writer {
                target: target.clone(),
                protocol: batch.protocol,
                layout: batch.layout.clone(),
                cells: Vec::new(),
                facts: Arc::default(),
                heard_at: at,
                read_at: None,
                stale: false,
            };
            self.writers.insert(position, Arc::new(writer));
            position
        })
    }

    /// Gives each port's signal to the first live writer that has it.
    fn settle(&mut self) {
        let mut owned = HashSet::new();
        let mut live = self.writers.iter_mut().filter(|writer| !writer.stale).peekable();
        while let Some(writer) = live.next() {
            let Writer { layout, cells, .. } = Arc::make_mut(writer);
            let mut claims = Vec::new();
            for (id, cell) in layout.ids().zip(cells).filter(|(_, cell)| cell.quality != Quality::Gone) {
                let Series { port, signal, .. } = layout.series(id);
                if !owned.is_empty() && owned.contains(&(port.clone(), signal)) {
                    cell.ownership = Ownership::Shadowed;
                } else if cell.ownership == Ownership::Shadowed {
                    cell.ownership = Ownership::Heir;
                }
                claims.extend(live.peek().map(|_| (port.clone(), signal)));
            }
            owned.extend(claims);
        }
    }

    /// Hides writers that have been silent for longer than `patience` gives their target, and drops those for
    /// which it gives `None`. Returns whether any writer is left.
    pub(crate) fn expire(&mut self, now: Time, patience: &impl Fn(&str) -> Option<Duration>) -> bool {
        let mut changed = false;
        self.writers.retain_mut(|writer| {
            let silence = now.since(writer.heard_at);
            let Some(patience) =
                patience(&writer.target).filter(|patience| silence < FORGET_AFTER + *patience)
            else {
                changed = true;
                return false;
            };
            if silence > patience && !writer.stale {
                Arc::make_mut(writer).stale = true;
                changed = true;
            }
            true
        });
        if changed {
            self.settle();
        }
        !self.writers.is_empty()
    }

    pub(crate) fn longest_silence(&self, now: Time) -> Duration {
        self.writers.iter().map(|writer| now.since(writer.heard_at)).max().unwrap_or(Duration::MAX)
    }

    /// With what its silent writers last said.
    pub(crate) fn last_known(&self, name: &Name) -> DeviceSnapshot {
        let mut writers = self.writers.clone();
        writers.sort_by_key(|writer| writer.stale);
        DeviceSnapshot { name: name.clone(), writers }
    }

    pub(crate) fn snapshot(&self, name: &Name) -> Option<DeviceSnapshot> {
        let writers: Vec<_> = self.writers.iter().filter(|writer| !writer.stale).cloned().collect();
        (!writers.is_empty()).then(|| DeviceSnapshot { name: name.clone(), writers })
    }
}

impl Writer {
    fn reading(&self, id: SeriesId) -> Option<Reading<'_>> {
        let Cell { value, quality, ownership } = self.cells[id.position()];
        let reading = Reading { layout: &self.layout, id, value, saturated: quality == Quality::Saturated };
        (quality != Quality::Gone && ownership != Ownership::Shadowed).then_some(reading)
    }

    /// Whether it has a value that does not come from probes.
    fn has_counters(&self) -> bool {
        let is_counted = |id| self.reading(id).is_some_and(|reading| !reading.series().signal.is_of_mesh());
        self.layout.ids().any(is_counted)
    }

    /// Sets `changed` if a series appeared or went. A new series starts with the ownership `fresh`.
    fn store(&mut self, at: Time, batch: &Batch, fresh: Ownership, changed: &mut bool) {
        self.heard_at = at;
        let count = batch.layout.ids().len();
        if count > self.cells.len() {
            self.layout = batch.layout.clone();
            self.cells.reserve_exact(count - self.cells.len());
            self.cells
                .resize(count, Cell { value: Value::default(), quality: Quality::Gone, ownership: fresh });
        }
        for sample in &batch.samples {
            let cell = &mut self.cells[sample.series.position()];
            if cell.quality == Quality::Gone {
                cell.ownership = fresh;
            }
            *changed |= (cell.quality == Quality::Gone) != (sample.quality == Quality::Gone);
            (cell.value, cell.quality) = (sample.value, sample.quality);
        }
        if !batch.samples.is_empty() {
            self.read_at = Some(at);
        }
        for Fact { port, key, index, value } in batch.facts.iter().cloned() {
            let facts = Arc::make_mut(&mut self.facts);
            if value.is_empty() {
                facts.remove(&(port, key, index));
            } else {
                facts.insert((port, key, index), value);
            }
        }
    }
}

/// A series with its latest value.
#[derive(Debug, Clone, Copy)]
pub struct Reading<'a> {
    layout: &'a Layout,
    id: SeriesId,
    /// The value.
    pub value: Value,
    /// The counter is stuck at its maximum.
    pub saturated: bool,
}

impl<'a> Reading<'a> {
    /// The series' names.
    pub fn series(&self) -> Series<'a> {
        self.layout.series(self.id)
    }
}

/// A device's series in order of signal, at four bytes each.
#[derive(Debug)]
pub struct BySignal<'a>(Vec<(&'a Writer, Vec<SeriesId>)>);

impl<'a> BySignal<'a> {
    /// Each series of `signal` that has a value.
    pub fn readings(&self, signal: Signal) -> impl Iterator<Item = Reading<'a>> {
        self.0.iter().flat_map(move |&(writer, ref ids)| {
            let signal_of = move |id: &SeriesId| writer.layout.series(*id).signal;
            let from_first = ids[ids.partition_point(|id| signal_of(id) < signal)..].iter();
            from_first.take_while(move |id| signal_of(id) == signal).filter_map(|&id| writer.reading(id))
        })
    }
}

/// One device at one instant.
#[derive(Debug, Clone)]
pub struct DeviceSnapshot {
    /// The device's name.
    pub name: Name,
    writers: Vec<Arc<Writer>>,
}

impl DeviceSnapshot {
    /// When its newest counters were read; or its probes, if it has nothing else.
    ///
    /// A collector takes its rates from this time, and tells by it whether the counters are still being read.
    pub fn read_at(&self) -> Option<Time> {
        let newest = |is_chosen: fn(&Writer) -> bool| {
            self.writers.iter().filter(|writer| is_chosen(writer)).filter_map(|writer| writer.read_at).max()
        };
        newest(Writer::has_counters).or_else(|| newest(|_| true))
    }

    /// Each series that has a value, once.
    pub fn readings(&self) -> impl Iterator<Item = Reading<'_>> {
        self.writers.iter().flat_map(|writer| writer.layout.ids().filter_map(|id| writer.reading(id)))
    }

    /// The same, ready to be read one signal at a time.
    pub fn by_signal(&self) -> BySignal<'_> {
        let mut buckets = vec![Vec::new(); Signal::ALL.len()];
        let sorted = self.writers.iter().map(|writer| {
            writer.layout.ids().for_each(|id| buckets[writer.layout.series(id).signal as usize].push(id));
            let ids = buckets.concat();
            buckets.iter_mut().for_each(Vec::clear);
            (&**writer, ids)
        });
        BySignal(sorted.collect())
    }

    /// Each fact in force, once.
    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        self.writers.iter().enumerate().flat_map(|(position, writer)| {
            let preferred = &self.writers[..position];
            let own =
                writer.facts.iter().filter(|(slot, _)| !preferred.iter().any(|w| w.facts.contains_key(slot)));
            own.map(|((port, key, index), value)| Fact {
                port: port.clone(),
                key: *key,
                index: *index,
                value: value.clone(),
            })
        })
    }
}
