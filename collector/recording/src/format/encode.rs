//! Records to a block. A block names everything that it uses, so it can be read alone.

use std::io;
use std::sync::Arc;

use fabricscope_model::{
    Batch, Cable, Input, Name, Note, Origin, Protocol, Quality, Reach, Record, Series, Signal, Silence, Time,
};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::frame::Extent;
use super::wire::Put;

/// The tags of the order section. A tag from `FIRST_STREAM` up is the next batch of that stream.
pub(super) const JUMP: usize = 0;
pub(super) const TICK: usize = 1;
pub(super) const SETTING: usize = 2;
pub(super) const FIRST_STREAM: usize = 3;

/// The rare inputs, stored as JSON so that they can gain fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Setting {
    Reach(Reach),
    Cabling(Arc<[Cable]>),
    Rules(Arc<str>),
    Silences(Arc<[Silence]>),
    Note(Arc<Note>),
}

/// The published words that a block uses, which it then refers to by number.
#[derive(Default)]
pub(super) struct Words {
    pub(super) list: Vec<&'static str>,
    /// Spares a search for each series.
    of_signal: Vec<Option<u64>>,
}

impl Words {
    fn number(&mut self, word: &'static str) -> u64 {
        let known = self.list.iter().position(|&known| known == word);
        known.unwrap_or_else(|| {
            self.list.push(word);
            self.list.len() - 1
        }) as u64
    }

    fn signal(&mut self, signal: Signal) -> u64 {
        self.of_signal.resize(Signal::ALL.len(), None);
        let number = self.of_signal[signal as usize].unwrap_or_else(|| self.number(signal.name()));
        *self.of_signal[signal as usize].insert(number)
    }
}

/// The batches of one writer.
pub(super) struct Stream {
    pub(super) device: Name,
    protocol: u64,
    pub(super) series: Vec<u8>,
    pub(super) batches: Vec<u8>,
    pub(super) values: Vec<u8>,
    /// By position in the layout: one more than the series' number in this block, or 0.
    numbers: Vec<u32>,
    last_values: Vec<i64>,
    last_port: Option<Name>,
    last_at: i64,
    last_device_time: i64,
}

impl Stream {
    fn name_series(&mut self, series: Series, words: &mut Words) {
        let new_port = !self.last_port.as_ref().is_some_and(|last| Arc::ptr_eq(last, series.port));
        self.series.number(
            words.signal(series.signal) << 2 | u64::from(series.index.is_some()) << 1 | u64::from(new_port),
        );
        if new_port {
            self.series.bytes(self.last_port.insert(series.port.clone()).as_bytes());
        }
        series.index.into_iter().for_each(|index| self.series.number(index.into()));
        self.last_values.push(0);
    }

    fn add(&mut self, at: Time, batch: &Batch, words: &mut Words) {
        self.batches.step(&mut self.last_at, at.nanos());
        self.batches.number((batch.facts.len() as u64) << 1 | u64::from(batch.device_time.is_some()));
        if let Some(time) = batch.device_time {
            self.batches.step(&mut self.last_device_time, time.nanos());
        }
        for fact in &batch.facts {
            let flags = u64::from(fact.index.is_some()) << 1 | u64::from(fact.port.is_some());
            self.batches.number(words.number(fact.key.name()) << 2 | flags);
            fact.port.iter().for_each(|port| self.batches.bytes(port.as_bytes()));
            fact.index.into_iter().for_each(|index| self.batches.number(index.into()));
            self.batches.bytes(fact.value.as_bytes());
        }
        self.numbers.resize(self.numbers.len().max(batch.layout.ids().len()), 0);
        self.last_values.reserve(batch.samples.len().min(self.numbers.len() - self.last_values.len()));
        self.values.reserve(2 * batch.samples.len());
        // Series are numbered as they first come, so a batch is mostly one run of consecutive numbers.
        let (mut run, mut quality) = (0..0, Quality::Good);
        for sample in &batch.samples {
            let position = sample.series.position();
            if self.numbers[position] == 0 {
                self.name_series(batch.layout.series(sample.series), words);
                self.numbers[position] = self.last_values.len() as u32;
            }
            let number = self.numbers[position] - 1;
            if number != run.end || sample.quality != quality {
                self.add_run(&run, quality, words);
                (run, quality) = (number..number, sample.quality);
            }
            run.end += 1;
            if sample.quality != Quality::Gone {
                self.values.step(&mut self.last_values[number as usize], sample.value.as_counter() as i64);
            }
        }
        self.add_run(&run, quality, words);
        self.batches.number(0);
    }

    fn add_run(&mut self, run: &std::ops::Range<u32>, quality: Quality, words: &mut Words) {
        if !run.is_empty() {
            self.batches.number((run.len() as u64) << 1 | u64::from(quality != Quality::Good));
            self.batches.number(run.start.into());
            if quality != Quality::Good {
                self.batches.number(words.number(quality.name()));
            }
        }
    }
}

/// Builds one block.
#[derive(Default)]
pub(crate) struct Encoder {
    pub(super) words: Words,
    pub(super) streams: Vec<Stream>,
    by_writer: HashMap<(u64, Name, Protocol), usize>,
    order: Vec<u8>,
    origin: Option<Arc<Origin>>,
    extent: Option<Extent>,
    last_at: i64,
    weight: usize,
    series: usize,
}

/// A record's rough cost, in samples.
pub(crate) fn weight(record: &Record) -> usize {
    match &record.input {
        Input::Batch(batch) => 4 + batch.samples.len() + 8 * batch.facts.len(),
        Input::Tick => 4,
        _ => 64,
    }
}

impl Encoder {
    pub(crate) fn add(&mut self, record: &Record) -> io::Result<()> {
        let follows = self.extent.is_some_and(|extent| extent.next_sequence == record.sequence);
        let same_origin = self.origin.as_ref() == Some(&record.origin);
        if !follows || !same_origin {
            self.order.number(JUMP as u64);
            self.order.number(record.sequence);
            self.order.bytes(&if same_origin { Vec::new() } else { serde_json::to_vec(&record.origin)? });
            self.origin = Some(record.origin.clone());
        }
        let own =
            Extent { first: record.at, last: record.at, next_sequence: record.sequence.wrapping_add(1) };
        self.extent = Some(self.extent.map_or(own, |extent| extent.then(own)));
        self.weight += weight(record);
        let setting = match &record.input {
            Input::Batch(batch) => {
                self.add_batch(record.at, batch);
                return Ok(());
            }
            Input::Tick => None,
            Input::Reach(reach) => Some(Setting::Reach(reach.clone())),
            Input::Cabling(cables) => Some(Setting::Cabling(cables.clone())),
            Input::Rules(text) => Some(Setting::Rules(text.clone())),
            Input::Silences(silences) => Some(Setting::Silences(silences.clone())),
            Input::Note(note) => Some(Setting::Note(note.clone())),
        };
        self.order.number(if setting.is_some() { SETTING } else { TICK } as u64);
        self.order.step(&mut self.last_at, record.at.nanos());
        if let Some(setting) = setting {
            self.order.bytes(&serde_json::to_vec(&setting)?);
        }
        Ok(())
    }

    fn add_batch(&mut self, at: Time, batch: &Batch) {
        let writer = (batch.layout.lineage(), batch.device.clone(), batch.protocol);
        let position = *self.by_writer.entry(writer).or_insert_with(|| {
            self.streams.push(Stream {
                device: batch.device.clone(),
                protocol: self.words.number(batch.protocol.name()),
                series: Vec::new(),
                batches: Vec::new(),
                values: Vec::new(),
                numbers: Vec::new(),
                last_values: Vec::new(),
                last_port: None,
                last_at: 0,
                last_device_time: 0,
            });
            self.streams.len() - 1
        });
        self.order.number((FIRST_STREAM + position) as u64);
        let stream = &mut self.streams[position];
        let known = stream.last_values.len();
        stream.add(at, batch, &mut self.words);
        self.series += stream.last_values.len() - known;
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn series(&self) -> usize {
        self.series
    }

    /// `None` while the block is empty.
    pub(crate) fn extent(&self) -> Option<Extent> {
        self.extent
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        let length = |stream: &Stream| stream.series.len() + stream.batches.len() + stream.values.len();
        let roughly = self.streams.iter().map(length).sum::<usize>() * 9 / 8;
        let (mut words, mut bytes) = (Vec::new(), Vec::with_capacity(roughly));
        self.words.list.iter().for_each(|word| words.bytes(word.as_bytes()));
        bytes.bytes(&words);
        bytes.bytes(&self.order);
        for stream in self.streams {
            bytes.bytes(stream.device.as_bytes());
            bytes.number(stream.protocol);
            [stream.series, stream.batches, stream.values].iter().for_each(|section| bytes.bytes(section));
        }
        bytes
    }
}
