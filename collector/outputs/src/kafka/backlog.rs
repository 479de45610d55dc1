//! The records that Kafka has yet to take, in order: the newest from memory, older ones from the recording.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Record, Time};
use fabricscope_pipeline::{OutletHealth, weight};
use fabricscope_recording::{Entries, Entry, Recording};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

/// Past this many samples (16 MB) memory lets go of the oldest records; the recording still has them.
const MAX_WEIGHT: usize = 1 << 20;
/// The recorder writes within a second, so a record that is not on disk after this long never will be.
const DISK_WAIT: Duration = Duration::from_secs(2);

/// A record's place among all that one data folder has seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) epoch: Time,
    pub(super) sequence: u64,
}

impl Position {
    pub(super) fn of(record: &Record) -> Self {
        Self { epoch: record.origin.epoch, sequence: record.sequence }
    }

    pub(super) fn next(self) -> Self {
        Self { sequence: self.sequence + 1, ..self }
    }
}

#[derive(Default)]
struct Window {
    records: VecDeque<Record>,
    weight: usize,
    closed: bool,
}

/// The newest records. Adding one never waits.
#[derive(Default)]
pub(super) struct Recent {
    window: Mutex<Window>,
    grown: Condvar,
}

impl Recent {
    pub(super) fn push(&self, record: &Record) {
        let mut window = self.window.lock();
        window.weight += weight(&record.input);
        window.records.push_back(record.clone());
        while window.weight > MAX_WEIGHT {
            window.pop();
        }
        self.grown.notify_one();
    }

    pub(super) fn close(&self) {
        self.window.lock().closed = true;
        self.grown.notify_one();
    }
}

impl Window {
    fn pop(&mut self) -> Option<Record> {
        self.records.pop_front().inspect(|record| self.weight -= weight(&record.input))
    }
}

/// Gives every record from a position on, and ends when [`Recent`] is closed and empty.
pub(super) struct Backlog {
    recent: Arc<Recent>,
    folder: Option<PathBuf>,
    /// `None` starts with the first record in memory.
    wanted: Option<Position>,
    disk: Option<Entries>,
    health: Arc<OutletHealth>,
}

impl Backlog {
    pub(super) fn new(
        recent: Arc<Recent>,
        folder: Option<PathBuf>,
        wanted: Option<Position>,
        health: Arc<OutletHealth>,
    ) -> Self {
        Self { recent, folder, wanted, disk: None, health }
    }

    /// The first record on disk from `wanted` on.
    fn read(&mut self, wanted: Position) -> Option<Record> {
        let first = |entries: &mut Entries| {
            entries.flatten().find_map(|entry| match entry {
                Entry::Record(record) if Position::of(&record) >= wanted => Some(record),
                _ => None,
            })
        };
        self.disk.as_mut().and_then(first).or_else(|| {
            let recording = Recording::open(self.folder.as_ref()?);
            self.disk =
                recording.and_then(|recording| recording.entries_from(wanted.epoch, wanted.sequence)).ok();
            self.disk.as_mut().and_then(first)
        })
    }

    fn fetch(&mut self) -> Option<Record> {
        let mut waited = false;
        loop {
            let mut window = self.recent.window.lock();
            self.recent.grown.wait_while(&mut window, |window| window.records.is_empty() && !window.closed);
            let oldest = Position::of(window.records.front()?);
            let wanted = self.wanted.unwrap_or(oldest);
            // A place in an epoch later than ours comes from a clock that has since been set back.
            if oldest == wanted || oldest.epoch < wanted.epoch {
                self.disk = None;
                return window.pop();
            }
            if oldest < wanted {
                window.pop();
                continue;
            }
            drop(window);
            if let Some(record) = self.read(wanted).filter(|record| Position::of(record) < oldest) {
                return Some(record);
            }
            if self.folder.is_none() || oldest.sequence == 0 || std::mem::replace(&mut waited, true) {
                self.disk = None;
                return self.recent.window.lock().pop();
            }
            std::thread::sleep(DISK_WAIT);
        }
    }
}

impl Iterator for Backlog {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let record = self.fetch()?;
        let found = Position::of(&record);
        let expected =
            self.wanted.filter(|wanted| wanted.epoch == found.epoch).map_or(0, |wanted| wanted.sequence);
        if found.sequence > expected {
            let lost = found.sequence - expected;
            tracing::warn!(
                "{lost} records before {} never reached Kafka, and the recording does not have them",
                record.at
            );
            self.health.lost(lost);
        }
        self.wanted = Some(found.next());
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Input, Origin, Protocol, Signal, Value};
    use fabricscope_recording::{Recorder, Retention};

    use super::*;

    /// Records of which memory holds only three.
    fn records(epoch: i64, count: u64) -> Vec<Record> {
        let origin =
            Arc::new(Origin { fabric: "pod1".into(), collector: "c1".into(), epoch: Time::from_secs(epoch) });
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(1));
        let mut batch = writer.take(None);
        batch.samples = batch.samples.repeat(MAX_WEIGHT / 4);
        let record = |sequence| Record {
            origin: origin.clone(),
            sequence,
            at: origin.epoch,
            input: Input::Batch(batch.clone()),
        };
        (0..count).map(record).collect()
    }

    fn drain(live: &[Record], folder: Option<PathBuf>, wanted: Position) -> (Vec<Position>, u64) {
        let (recent, health) = (Arc::new(Recent::default()), Arc::new(OutletHealth::new("kafka")));
        live.iter().for_each(|record| recent.push(record));
        recent.close();
        let backlog = Backlog::new(recent, folder, Some(wanted), health.clone());
        (backlog.map(|record| Position::of(&record)).collect(), health.status().dropped)
    }

    #[test]
    fn what_memory_has_let_go_comes_from_disk_across_a_restart() {
        let (folder, runs) =
            (tempfile::tempdir().unwrap(), [records(1_790_000_000, 2), records(1_790_000_100, 5)]);
        for run in &runs {
            let (recorder, _) = Recorder::open(folder.path(), Retention::default()).unwrap();
            recorder.checkpoint(Vec::new());
            run.iter().for_each(|record| recorder.record(record));
        }
        let all: Vec<_> = runs.iter().flatten().map(Position::of).collect();
        assert_eq!(drain(&runs[1], Some(folder.path().into()), all[1]), (all[1..].to_vec(), 0));
    }

    #[test]
    fn with_no_recording_the_oldest_are_lost_and_counted() {
        let live = records(1, 5);
        let all: Vec<_> = live.iter().map(Position::of).collect();
        assert_eq!(drain(&live, None, all[0]), (all[2..].to_vec(), 2));
    }
}
