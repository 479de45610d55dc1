//! The flight recorder. Its caller only fills a queue; one thread writes the log and another seals and removes.

mod keeper;
mod log;
mod seal;
mod shared;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Input, Record, Time};
use parking_lot::{Condvar, Mutex};

pub use self::shared::RecorderCounts;
use self::shared::{Message, Queue, Shared, samples};
use crate::error::InFile;
use crate::format::{LOG_BLOCK_WEIGHT, weight};
use crate::{InForce, Past, Result, Retention, folder, journal};

/// How often a recorder that cannot write tries a new segment.
const RETRY: Duration = Duration::from_secs(30);

/// Owns a data folder. Only [`Recorder::flush`] and [`Recorder::close`] ever wait for the disk.
pub struct Recorder {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Recorder {
    /// Takes the folder, which is created if need be. It fails if another process has it.
    pub fn open(dir: &Path, retention: Retention) -> Result<(Self, Past)> {
        let lock = folder::lock(dir).in_file(dir)?;
        folder::check_format(dir)?;
        folder::remove_drafts(dir).in_file(dir)?;
        let past = Past::in_folder(dir)?;
        // The segments get what the journal's share leaves.
        let journal_share = journal::share(retention.max_size);
        let retention = Retention { max_size: retention.max_size - journal_share, ..retention };
        let number = folder::next_number(dir)?;

        let shared = Arc::new(Shared {
            dir: dir.to_owned(),
            lock: Mutex::new(lock),
            retention,
            counts: Arc::default(),
            queue: Mutex::default(),
            wake: Condvar::new(),
            log_bytes: AtomicU64::new(0),
        });
        let (chores, inbox) = mpsc::channel();
        let writer = log::Writer::new(shared.clone(), number, journal_share, chores);
        let keeper = keeper::Keeper::new(shared.clone(), number);
        let threads = vec![
            thread::Builder::new().name("sealer".into()).spawn(move || keeper.run(&inbox)).in_file(dir)?,
            thread::Builder::new().name("recorder".into()).spawn(move || writer.run()).in_file(dir)?,
        ];
        Ok((Self { shared, threads }, past))
    }

    /// The counters, which stay readable from any thread.
    pub fn counts(&self) -> Arc<RecorderCounts> {
        self.shared.counts.clone()
    }

    /// Says what held before the first record, for a recording that starts in the middle of a stream.
    pub fn inherit(&self, in_force: InForce) {
        self.shared.queue.lock().messages.push(Message::Inherit(Box::new(in_force)));
    }

    /// Lets so many samples wait, if that is more than always may.
    pub fn set_room(&self, samples: usize) {
        self.shared.queue.lock().wanted_room = samples;
    }

    /// Queues a record. If the queue is full it is dropped and counted, and the recording says so.
    pub fn record(&self, record: &Record) {
        let copy = record.clone();
        let mut queue = self.shared.queue.lock();
        let bound = if matches!(record.input, Input::Batch(_)) { queue.room() } else { 2 * queue.room() };
        queue.now = record.at;
        queue.segment_start = queue.segment_start.map(|start| start.or(Some(record.at)));
        if queue.weight < bound {
            queue.weight += weight(record);
            queue.messages.push(Message::Record(copy));
            if queue.weight >= LOG_BLOCK_WEIGHT && !std::mem::replace(&mut queue.urgent, true) {
                self.shared.wake.notify_one();
            }
            return;
        }
        self.shared.counts.dropped_samples.fetch_add(samples(record), Relaxed);
        match queue.messages.last_mut() {
            Some(Message::Dropped(count, _, last)) => (*count, *last) = (*count + 1, record.at),
            _ => queue.messages.push(Message::Dropped(1, record.at, record.at)),
        }
    }

    /// Queues a change of an incident. It is written at once, after the records queued before it.
    pub fn incident(&self, incident: &Incident) {
        let mut queue = self.shared.queue.lock();
        if queue.weight >= 2 * queue.room() {
            queue
                .messages
                .retain(|message| !matches!(message, Message::Incident(older) if older.id == incident.id));
        }
        queue.weight += 64 + 8 * incident.affected.len();
        self.send_now(&mut queue, Message::Incident(Box::new(incident.clone())));
    }

    fn send_now(&self, queue: &mut Queue, message: Message) {
        queue.messages.push(message);
        queue.urgent = true;
        self.shared.wake.notify_one();
    }

    /// Whether a segment is due to begin. It is true after opening, so ask before the first record too.
    pub fn wants_checkpoint(&self) -> bool {
        let Shared { retention, counts, log_bytes, .. } = &*self.shared;
        let queue = self.shared.queue.lock();
        let length =
            if counts.stopped.load(Relaxed) { RETRY.min(retention.segment) } else { retention.segment };
        let due = |start: Time| {
            // A clock that steps far back ends a segment too.
            queue.now.since(start).max(start.since(queue.now)) >= length
                || log_bytes.load(Relaxed) >= retention.max_log_bytes()
        };
        !queue.checkpoint_waits && queue.segment_start.is_none_or(|start| start.is_some_and(due))
    }

    /// Begins a segment with the engine's state after every record so far and before the next.
    /// An empty state begins one with no checkpoint.
    pub fn checkpoint(&self, engine_state: Vec<u8>) {
        let mut queue = self.shared.queue.lock();
        (queue.segment_start, queue.checkpoint_waits) = (Some(None), true);
        self.send_now(&mut queue, Message::Checkpoint(engine_state));
    }

    /// Begins the first segment before the engine's state is known. Until [`Self::supply_checkpoint`], begin no
    /// other; nothing is sealed or removed meanwhile, since that state is still being read from the older ones.
    pub fn postpone_checkpoint(&self) {
        let mut queue = self.shared.queue.lock();
        queue.segment_start = Some(None);
        queue.messages.push(Message::CheckpointPostponed);
    }

    /// Gives that segment the engine's state before its first record. Queue the incidents of its records first.
    pub fn supply_checkpoint(&self, engine_state: Vec<u8>) {
        self.send_now(&mut self.shared.queue.lock(), Message::CheckpointSupplied(engine_state));
    }

    /// Waits until what has been queued is written, or `patience` is over. Returns whether it was in time.
    pub fn flush(&self, patience: Duration) -> bool {
        let (done, wait) = mpsc::sync_channel(1);
        self.send_now(&mut self.shared.queue.lock(), Message::Flushed(done));
        wait.recv_timeout(patience).is_ok()
    }

    /// Writes what is queued and gives up the folder. A log not sealed within `patience` is left to the next start.
    pub fn close(mut self, patience: Duration) {
        self.stop(patience);
    }

    fn stop(&mut self, patience: Duration) {
        self.shared.queue.lock().closed.get_or_insert_with(|| Instant::now() + patience);
        self.shared.wake.notify_one();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                self.shared.report("recording failed", "its thread panicked");
            }
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}
