//! What the recorder's caller and its two threads share.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Input, Record, Time};
use parking_lot::{Condvar, Mutex};

use crate::{InForce, Lookback, Retention, folder};

/// The samples that may always wait: about 64 MB.
const LEAST_ROOM: usize = 1 << 22;
/// Recording resumes at once after a deletion. It is reported for this long, so that scrapes and alerts see it.
const DELETION_SHOWN: Duration = Duration::from_secs(600);

/// The recorder's own numbers, for self-metrics.
#[derive(Debug, Default)]
pub struct RecorderCounts {
    /// Samples written to the log.
    pub samples: AtomicU64,
    /// Samples not recorded, because the queue was full or the disk refused them.
    pub dropped_samples: AtomicU64,
    /// Failures to write, seal or remove a file.
    pub errors: AtomicU64,
    /// The size of all segments.
    pub disk_bytes: AtomicU64,
    /// Whether recording has stopped, as on a full disk. It starts again by itself.
    pub stopped: AtomicBool,
    pub(super) deleted_at: Mutex<Option<Instant>>,
    pub(super) lookback: Mutex<Lookback>,
}

impl RecorderCounts {
    /// How far back the recording reaches, and its size.
    pub fn lookback(&self) -> Lookback {
        Lookback { bytes: self.disk_bytes.load(Relaxed), ..*self.lookback.lock() }
    }

    /// What is wrong with the recording, if anything.
    pub fn trouble(&self) -> Option<&'static str> {
        if self.stopped.load(Relaxed) {
            return Some("recording has stopped; the log says why");
        }
        let is_recent = self.deleted_at.lock().is_some_and(|at| at.elapsed() < DELETION_SHOWN);
        is_recent.then_some("the recording was deleted or moved away, and has begun again")
    }
}

pub(super) enum Message {
    Record(Record),
    /// So many records found the queue full, from the first time to the second.
    Dropped(u64, Time, Time),
    Incident(Box<Incident>),
    Checkpoint(Vec<u8>),
    CheckpointPostponed,
    CheckpointSupplied(Vec<u8>),
    Inherit(Box<InForce>),
    Flushed(SyncSender<()>),
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) messages: Vec<Message>,
    pub(super) weight: usize,
    pub(super) wanted_room: usize,
    /// Something waits that should not wait for the next round.
    pub(super) urgent: bool,
    /// Set on closing: until when logs may be sealed.
    pub(super) closed: Option<Instant>,
    pub(super) now: Time,
    /// `None` until the first checkpoint, then the time of the first record after the last one.
    pub(super) segment_start: Option<Option<Time>>,
    pub(super) checkpoint_waits: bool,
}

impl Queue {
    /// Its bound, in samples. Records other than batches may use as much again.
    pub(super) fn room(&self) -> usize {
        self.wanted_room.max(LEAST_ROOM)
    }
}

/// What the three threads share.
pub(super) struct Shared {
    pub(super) dir: PathBuf,
    pub(super) lock: Mutex<File>,
    pub(super) retention: Retention,
    pub(super) counts: Arc<RecorderCounts>,
    pub(super) queue: Mutex<Queue>,
    pub(super) wake: Condvar,
    pub(super) log_bytes: AtomicU64,
}

impl Shared {
    /// False once the locked folder is gone. Whatever has its name then may be another collector's.
    pub(super) fn holds_folder(&self) -> bool {
        !folder::has_left(&self.lock.lock(), &self.dir)
    }

    pub(super) fn report(&self, what: &str, error: impl std::fmt::Display) {
        self.counts.errors.fetch_add(1, Relaxed);
        tracing::error!("{}: {what}: {error}", self.dir.display());
    }
}

pub(super) fn samples(record: &Record) -> u64 {
    if let Input::Batch(batch) = &record.input { batch.samples.len() as u64 } else { 0 }
}
