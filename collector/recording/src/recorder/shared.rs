//! What the recorder's caller and its two threads share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::time::Instant;

use fabricscope_model::{Incident, Input, Record, Time};
use parking_lot::{Condvar, Mutex};

use crate::{InForce, Retention};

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
}

pub(super) enum Message {
    Record(Record),
    /// So many records found the queue full, from the first time to the second.
    Dropped(u64, Time, Time),
    Incident(Box<Incident>),
    Checkpoint(Vec<u8>),
    Inherit(Box<InForce>),
    Flushed(SyncSender<()>),
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) messages: Vec<Message>,
    pub(super) weight: usize,
    /// Something waits that should not wait for the next round.
    pub(super) urgent: bool,
    /// Set on closing: until when logs may be sealed.
    pub(super) closed: Option<Instant>,
    pub(super) now: Time,
    /// `None` until the first checkpoint, then the time of the first record after the last one.
    pub(super) segment_start: Option<Option<Time>>,
    pub(super) checkpoint_waits: bool,
}

/// What the three threads share.
pub(super) struct Shared {
    pub(super) dir: PathBuf,
    pub(super) retention: Retention,
    pub(super) counts: Arc<RecorderCounts>,
    pub(super) queue: Mutex<Queue>,
    pub(super) wake: Condvar,
    pub(super) log_bytes: AtomicU64,
}

impl Shared {
    pub(super) fn report(&self, what: &str, error: impl std::fmt::Display) {
        self.counts.errors.fetch_add(1, Relaxed);
        tracing::error!("{}: {what}: {error}", self.dir.display());
    }
}

pub(super) fn samples(record: &Record) -> u64 {
    if let Input::Batch(batch) = &record.input { batch.samples.len() as u64 } else { 0 }
}
