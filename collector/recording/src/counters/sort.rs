//! Samples in any order, to records in time order, in bounded memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fabricscope_model::{
    BatchWriter, Fact, Input, Name, Origin, Protocol, Quality, Record, SeriesId, Signal, Time, Value,
};
use hashbrown::HashMap;

use crate::Result;
use crate::error::InFile;

const ROWS_IN_MEMORY: usize = 1 << 20;
const ROWS_A_READ: u64 = 1024;
const ROW_BYTES: usize = 21;

/// A series that a [`Sorter`] has named.
#[derive(Debug, Clone, Copy)]
pub struct SeriesKey(u32);

#[derive(Clone, Copy)]
struct Row {
    at: Time,
    value: Value,
    series: u32,
    quality: Quality,
}

impl Row {
    fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.at.nanos().to_le_bytes())?;
        out.write_all(&self.value.as_counter().to_le_bytes())?;
        out.write_all(&self.series.to_le_bytes())?;
        out.write_all(&[self.quality as u8])
    }

    fn read(bytes: &[u8; ROW_BYTES]) -> Self {
        Self {
            at: Time::from_nanos(i64::from_le_bytes(std::array::from_fn(|n| bytes[n]))),
            value: Value::counter(u64::from_le_bytes(std::array::from_fn(|n| bytes[8 + n]))),
            series: u32::from_le_bytes(std::array::from_fn(|n| bytes[16 + n])),
            quality: Quality::ALL[usize::from(bytes[20])],
        }
    }
}

/// What the rows of one key are.
enum Subject {
    Series(SeriesId),
    Fact(Box<Fact>),
}

/// A stretch of rows in time order.
struct Run {
    /// The next rows, the earliest last.
    loaded: Vec<Row>,
    /// The rest, as row numbers of the temporary file.
    spilled: Range<u64>,
}

/// Collects samples. Past a million it sorts them into an unnamed temporary file.
#[derive(Default)]
pub struct Sorter {
    devices: HashMap<Name, usize>,
    /// Each device's writer, and the key of each of its series.
    writers: Vec<(BatchWriter, Vec<SeriesKey>)>,
    /// By key, each with its device.
    series: Vec<(usize, Subject)>,
    facts: BTreeMap<(usize, Fact), SeriesKey>,
    rows: Vec<Row>,
    runs: Vec<Run>,
    spill: Option<File>,
    span: Option<(Time, Time)>,
}

impl Sorter {
    fn device(&mut self, device: &str) -> usize {
        self.devices.get(device).copied().unwrap_or_else(|| {
            self.devices.insert(device.into(), self.writers.len());
            self.writers.push((BatchWriter::new(device, Protocol::File), Vec::new()));
            self.writers.len() - 1
        })
    }

    /// Names a series.
    pub fn series(&mut self, device: &str, port: &str, signal: Signal, index: Option<u8>) -> SeriesKey {
        let position = self.device(device);
        let (writer, keys) = &mut self.writers[position];
        let id = writer.series(port, signal, index);
        if id.position() == keys.len() {
            keys.push(SeriesKey(self.series.len() as u32));
            self.series.push((position, Subject::Series(id)));
        }
        keys[id.position()]
    }

    /// Adds a fact that is stated `at` a time.
    pub(super) fn push_fact(&mut self, at: Time, device: &str, fact: Fact) -> Result<()> {
        let position = self.device(device);
        let key = *self.facts.entry((position, fact)).or_insert_with_key(|(_, fact)| {
            self.series.push((position, Subject::Fact(Box::new(fact.clone()))));
            SeriesKey(self.series.len() as u32 - 1)
        });
        self.push(at, key, Value::default(), Quality::Good)
    }

    /// Adds a sample. Those of one time keep their order.
    pub fn push(&mut self, at: Time, series: SeriesKey, value: Value, quality: Quality) -> Result<()> {
        if self.rows.len() == ROWS_IN_MEMORY {
            self.spill_rows().in_file(&std::env::temp_dir())?;
        }
        self.span = Some(self.span.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        self.rows.push(Row { at, value, series: series.0, quality });
        Ok(())
    }

    fn spill_rows(&mut self) -> io::Result<()> {
        let file = self.spill.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = BufWriter::new(self.spill.insert(file));
        let start = self.runs.last().map_or(0, |run| run.spilled.end);
        self.runs.push(Run { loaded: Vec::new(), spilled: start..start + self.rows.len() as u64 });
        self.rows.sort_by_key(|row| row.at);
        self.rows.drain(..).try_for_each(|row| row.write(&mut out))?;
        out.flush()
    }

    /// The samples as records of `fabric`; `None` if there are none.
    pub fn finish(mut self, fabric: &str) -> Option<Sorted> {
        let span = self.span.filter(|_| self.series.len() > self.facts.len())?;
        let mut loaded = std::mem::take(&mut self.rows);
        loaded.sort_by_key(|row| row.at);
        loaded.reverse();
        self.runs.push(Run { loaded, spilled: 0..0 });
        Some(Sorted {
            origin: Arc::new(Origin { fabric: fabric.into(), collector: "file".into(), epoch: span.0 }),
            span,
            // Each run is first visited at the first time, which finds its own first time.
            heads: (0..self.runs.len()).map(|run| Reverse((span.0, run))).collect(),
            sorter: self,
            sequence: 0,
            now: None,
            due: Vec::new(),
        })
    }
}

/// For each distinct time, one batch a device, by name, and then a tick.
pub struct Sorted {
    sorter: Sorter,
    origin: Arc<Origin>,
    span: (Time, Time),
    heads: BinaryHeap<Reverse<(Time, usize)>>,
    sequence: u64,
    /// The time whose tick is still to come.
    now: Option<Time>,
    /// The devices whose batch of `now` is still to come, the first last.
    due: Vec<usize>,
}

impl Sorted {
    /// The first and the last time.
    pub fn span(&self) -> (Time, Time) {
        self.span
    }

    /// Moves one run's rows of time `at` into their devices' writers.
    fn gather(&mut self, position: usize, at: Time) -> io::Result<()> {
        let Sorter { runs, spill, series, writers, .. } = &mut self.sorter;
        let run = &mut runs[position];
        loop {
            while let Some(row) = run.loaded.pop_if(|row| row.at == at) {
                let (device, ref subject) = series[row.series as usize];
                let writer = &mut writers[device].0;
                if writer.pending() == 0 {
                    self.due.push(device);
                }
                match subject {
                    Subject::Series(id) => writer.push_with(*id, row.value, row.quality),
                    Subject::Fact(fact) => writer.relay_fact(Fact::clone(fact)),
                }
            }
            if let Some(row) = run.loaded.last() {
                self.heads.push(Reverse((row.at, position)));
                return Ok(());
            }
            let count = ROWS_A_READ.min(run.spilled.end - run.spilled.start);
            let Some(file) = spill.as_ref().filter(|_| count > 0) else { return Ok(()) };
            let mut bytes = vec![0; count as usize * ROW_BYTES];
            file.read_exact_at(&mut bytes, run.spilled.start * ROW_BYTES as u64)?;
            run.spilled.start += count;
            run.loaded.extend(bytes.as_chunks().0.iter().rev().map(Row::read));
        }
    }
}

impl Iterator for Sorted {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        let at = self.now.or(self.heads.peek().map(|head| head.0.0))?;
        if self.now.replace(at).is_none() {
            while let Some(&Reverse((_, run))) = self.heads.peek().filter(|head| head.0.0 == at) {
                self.heads.pop();
                if let Err(error) = self.gather(run, at).in_file(&std::env::temp_dir()) {
                    return Some(Err(error));
                }
            }
            self.due.sort_unstable_by_key(|&device| Reverse(self.sorter.writers[device].0.device()));
        }
        let input = match self.due.pop() {
            Some(device) => Input::Batch(self.sorter.writers[device].0.take(None)),
            None => {
                self.now = None;
                Input::Tick
            }
        };
        self.sequence += 1;
        Some(Ok(Record { origin: self.origin.clone(), sequence: self.sequence - 1, at, input }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_runs_merge_in_time_order() {
        let mut sorter = Sorter::default();
        for device in ["c", "a", "b"] {
            let series = sorter.series(device, "eth0", Signal::RxBytes, None);
            for second in (0..3000).rev() {
                sorter
                    .push(Time::from_secs(second), series, Value::counter(second as u64), Quality::Good)
                    .unwrap();
            }
            if device != "b" {
                sorter.spill_rows().unwrap();
            }
        }
        let records: Vec<Record> = sorter.finish("default").unwrap().map(Result::unwrap).collect();
        assert_eq!(records.len(), 4 * 3000);
        for (n, record) in records.iter().enumerate() {
            assert_eq!((record.sequence, record.at), (n as u64, Time::from_secs(n as i64 / 4)));
            match &record.input {
                Input::Batch(batch) => {
                    assert_eq!(&*batch.device, ["a", "b", "c"][n % 4]);
                    assert_eq!(batch.samples[0].value, Value::counter(n as u64 / 4));
                }
                _ => assert_eq!(n % 4, 3),
            }
        }
    }
}
