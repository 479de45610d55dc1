//! The parts of a block's streams that both its decoder and its table read.

use std::ops::Range;

use fabricscope_model::{Fact, FactKey, Protocol, Quality, Signal, Time};

use super::wire::Cursor;

/// A word of a block, as each thing that this build knows it to be.
#[derive(Clone, Copy)]
pub(super) struct Word {
    pub(super) signal: Option<Signal>,
    pub(super) fact: Option<FactKey>,
    pub(super) protocol: Option<Protocol>,
    pub(super) quality: Option<Quality>,
}

impl Word {
    pub(super) fn new(text: &str) -> Self {
        fn find<T: Copy>(all: &[T], name: fn(T) -> &'static str, text: &str) -> Option<T> {
            all.iter().copied().find(|&word| name(word) == text)
        }
        Self {
            signal: find(Signal::ALL, Signal::name, text),
            fact: find(FactKey::ALL, FactKey::name, text),
            protocol: find(Protocol::ALL, Protocol::name, text),
            quality: find(Quality::ALL, Quality::name, text),
        }
    }
}

/// Calls `each` with the port, the signal's word and the index of every series of a stream.
pub(super) fn read_series(
    mut bytes: Cursor,
    mut each: impl FnMut(&str, usize, Option<u8>) -> Option<()>,
) -> Option<()> {
    let mut port = String::new();
    while !bytes.is_empty() {
        let code = bytes.count()?;
        if code & 1 != 0 {
            bytes.text()?.clone_into(&mut port);
        }
        each(&port, code >> 2, read_index(&mut bytes, code)?)?;
    }
    Some(())
}

fn read_index(bytes: &mut Cursor, code: usize) -> Option<Option<u8>> {
    Some(if code & 2 == 0 { None } else { Some(u8::try_from(bytes.number()?).ok()?) })
}

/// Reads a stream's batches, all but the values: [`Self::head`], then [`Self::run`] until it gives an empty one.
pub(super) struct Batches {
    pub(super) bytes: Cursor,
    last_at: i64,
    last_device_time: i64,
}

impl Batches {
    pub(super) fn new(bytes: Cursor) -> Self {
        Self { bytes, last_at: 0, last_device_time: 0 }
    }

    /// The arrival time, the device's time and the facts.
    pub(super) fn head(&mut self, words: &[Word]) -> Option<(Time, Option<Time>, Vec<Fact>)> {
        let bytes = &mut self.bytes;
        let at = Time::from_nanos(bytes.step(&mut self.last_at)?);
        let code = bytes.count()?;
        let device_time = if code & 1 == 0 { None } else { Some(bytes.step(&mut self.last_device_time)?) };
        let mut facts = Vec::new();
        for _ in 0..code >> 1 {
            let code = bytes.count()?;
            let port = if code & 1 == 0 { None } else { Some(bytes.text()?.into()) };
            let (index, value) = (read_index(bytes, code)?, bytes.text()?.into());
            facts.extend(words.get(code >> 2)?.fact.map(|key| Fact { port, key, index, value }));
        }
        Some((at, device_time.map(Time::from_nanos), facts))
    }

    /// Consecutive series that were sampled with one quality.
    pub(super) fn run(&mut self, words: &[Word]) -> Option<(Range<usize>, Quality)> {
        let code = self.bytes.count()?;
        if code == 0 {
            return Some((0..0, Quality::Good));
        }
        let start = self.bytes.count()?;
        let quality = if code & 1 == 0 { Quality::Good } else { words.get(self.bytes.count()?)?.quality? };
        Some((start..start + (code >> 1), quality))
    }
}
