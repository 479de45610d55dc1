//! A block to records. Every function gives `None` for malformed bytes.

use std::sync::Arc;

use bytes::Bytes;
use fabricscope_model::{
    Batch, BatchWriter, Input, Name, Origin, Protocol, Quality, Record, Sample, SeriesId, Signal, SignalKind,
    Time, Value,
};
use hashbrown::HashMap;

use super::encode::{FIRST_STREAM, JUMP, SETTING, Setting, TICK};
use super::frame::Kind;
use super::stream::{Batches, Word, read_series};
use super::table::{Pages, first_rows};
use super::wire::{Cursor, decompress};

const MAX_BATCH_SAMPLES: usize = 1 << 26;

/// Chooses the devices whose batches are decoded.
pub(crate) type DeviceFilter = dyn Fn(&str) -> bool + Send;

enum Values {
    /// In a log: each value is a step from its series' last.
    Steps { bytes: Cursor, last: Vec<i64> },
    /// In a sealed file: the stream's rows of the table, and each series' next row.
    Rows { rows: Vec<Value>, next: Vec<usize> },
}

struct Stream {
    /// The device, protocol and layout of every batch.
    empty: Batch,
    /// `None` for a signal that only a later release knows.
    ids: Vec<Option<SeriesId>>,
    batches: Batches,
    values: Values,
}

impl Stream {
    fn next_batch(&mut self, words: &[Word]) -> Option<(Time, Batch)> {
        let (at, device_time, facts) = self.batches.head(words)?;
        let mut samples = Vec::new();
        loop {
            let (run, quality) = self.batches.run(words)?;
            if run.is_empty() {
                return Some((at, Batch { device_time, samples, facts, ..self.empty.clone() }));
            }
            let ids = self.ids.get(run.clone()).filter(|_| samples.len() < MAX_BATCH_SAMPLES)?;
            samples.reserve(ids.len());
            for (number, id) in run.zip(ids) {
                let value = match &mut self.values {
                    _ if quality == Quality::Gone => Value::default(),
                    Values::Steps { bytes, last } => Value::counter(bytes.step(&mut last[number])? as u64),
                    Values::Rows { rows, next } => {
                        next[number] += 1;
                        *rows.get(next[number] - 1)?
                    }
                };
                samples.extend(id.map(|series| Sample { series, quality, value }));
            }
        }
    }
}

/// Keeps each device's layout from block to block, so that consumers resolve a series once.
#[derive(Default)]
pub(crate) struct Names {
    writers: HashMap<(Name, Protocol), BatchWriter>,
    words: HashMap<String, Word>,
    /// Signals and facts that only a later release knows, not yet reported. Their values are passed over.
    pub(crate) unknown: Vec<String>,
}

impl Names {
    pub(super) fn writer(&mut self, device: Name, protocol: Protocol) -> &mut BatchWriter {
        self.writers.entry((device.clone(), protocol)).or_insert_with(|| BatchWriter::new(device, protocol))
    }

    pub(super) fn word(&mut self, text: &str) -> Word {
        *self.words.entry_ref(text).or_insert_with(|| {
            let word = Word::new(text);
            if matches!(word, Word { signal: None, fact: None, protocol: None, quality: None }) {
                self.unknown.push(text.to_owned());
            }
            word
        })
    }
}

/// The records of one frame, decoded as they are asked for.
pub(crate) struct Block {
    words: Vec<Word>,
    order: Cursor,
    /// `None` for a device that was not asked for.
    streams: Vec<Option<Stream>>,
    origin: Option<Arc<Origin>>,
    sequence: u64,
    last_at: i64,
}

impl Block {
    /// Opens the payload of a `Records`, `Rows`, `InForce` or `Changes` frame.
    pub(crate) fn open(
        kind: Kind,
        payload: Bytes,
        names: &mut Names,
        wanted: Option<&DeviceFilter>,
    ) -> Option<Self> {
        let (mut bytes, mut pages) = match kind {
            Kind::Records => (Cursor::new(payload), None),
            Kind::Rows => Pages::open(payload).map(|(block, pages)| (block, Some(pages)))?,
            _ => (Cursor::new(decompress(&payload)?), None),
        };
        let (mut list, mut words) = (bytes.section()?, Vec::new());
        while !list.is_empty() {
            words.push(names.word(list.text()?));
        }
        let (order, mut streams) = (bytes.section()?, Vec::new());
        while !bytes.is_empty() {
            let device = Name::from(bytes.text()?);
            let protocol = words.get(bytes.count()?)?.protocol.unwrap_or(Protocol::File);
            let (series, batches, mut values) = (bytes.section()?, bytes.section()?, bytes.section()?);
            if wanted.is_some_and(|wanted| !wanted(&device)) {
                streams.push(None);
                continue;
            }
            let writer = names.writer(device, protocol);
            let (mut ids, mut signals) = (Vec::new(), Vec::new());
            read_series(series, |port, word, index| {
                ids.push(words.get(word)?.signal.map(|signal| writer.series(port, signal, index)));
                signals.push(word);
                Some(())
            })?;
            let values = match &mut pages {
                None => Values::Steps { bytes: values, last: vec![0; ids.len()] },
                Some(pages) => {
                    let (page, first) = (values.count()?, values.count()?);
                    let counts = ids.iter().map(|_| values.count()).collect::<Option<Vec<_>>>()?;
                    let next = first_rows(&signals, &counts);
                    let kinds = signals
                        .iter()
                        .map(|&word| words[word].signal.map_or(SignalKind::Gauge, Signal::kind));
                    let series =
                        kinds.zip(&next).zip(&counts).map(|((kind, &row), count)| (kind, row..row + count));
                    let rows = pages.values(page, first..first + counts.iter().sum::<usize>(), series)?;
                    Values::Rows { rows, next }
                }
            };
            streams.push(Some(Stream {
                empty: writer.take(None),
                ids,
                batches: Batches::new(batches),
                values,
            }));
        }
        Some(Self { words, order, streams, origin: None, sequence: 0, last_at: 0 })
    }

    /// The next record; `Some(None)` after the last.
    pub(crate) fn next_record(&mut self) -> Option<Option<Record>> {
        while !self.order.is_empty() {
            let tag = self.order.count()?;
            if tag == JUMP {
                self.sequence = self.order.number()?;
                match self.order.text()? {
                    "" => {}
                    origin => self.origin = Some(serde_json::from_str(origin).ok()?),
                }
                continue;
            }
            let sequence = self.sequence;
            self.sequence = sequence.wrapping_add(1);
            let (at, input) = match tag {
                TICK => (Time::from_nanos(self.order.step(&mut self.last_at)?), Input::Tick),
                SETTING => (Time::from_nanos(self.order.step(&mut self.last_at)?), self.setting()?),
                _ => match self.streams.get_mut(tag - FIRST_STREAM)? {
                    Some(stream) => {
                        stream.next_batch(&self.words).map(|(at, batch)| (at, Input::Batch(batch)))?
                    }
                    None => continue,
                },
            };
            return Some(Some(Record { origin: self.origin.clone()?, sequence, at, input }));
        }
        Some(None)
    }

    fn setting(&mut self) -> Option<Input> {
        Some(match serde_json::from_str(self.order.text()?).ok()? {
            Setting::Reach(reach) => Input::Reach(reach),
            Setting::Cabling(cables) => Input::Cabling(cables),
            Setting::Rules(text) => Input::Rules(text),
            Setting::Silences(silences) => Input::Silences(silences),
            Setting::Note(note) => Input::Note(note),
        })
    }
}
