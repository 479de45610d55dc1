//! The thread that appends to the log and to the journal of incidents.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Record, State, Time};

use super::keeper::Chore;
use super::shared::{Message, Shared, samples};
use crate::format::{Encoder, Extent, Kind, LOG_BLOCK_WEIGHT, write_frame, write_head};
use crate::{InForce, Raised, folder, journal, provisional};

/// The longest that a record waits in memory.
const ROUND: Duration = Duration::from_millis(400);

enum Log {
    /// The next record begins a segment, with this checkpoint if there is one.
    Due(Option<Vec<u8>>),
    Open(Arc<File>, PathBuf),
    /// A write failed. Records are dropped until the next checkpoint.
    Failed,
}

pub(super) struct Writer {
    shared: Arc<Shared>,
    chores: Sender<Chore>,
    log: Log,
    /// The number of the next segment.
    number: u64,
    block: Encoder,
    block_samples: u64,
    in_force: InForce,
    now: Time,
    /// Changes that are not yet in the journal, by id.
    unwritten: BTreeMap<String, Incident>,
    /// The open incidents, with which a new journal begins if this one is deleted.
    open: BTreeMap<String, Incident>,
    journal_failed: bool,
    upkeep: journal::Upkeep,
    /// When each recorded incident started and ended.
    marks: BTreeMap<String, (Time, Option<Time>)>,
    /// The first segment's checkpoint is still to come, and this is the head that its log has meanwhile.
    awaits_checkpoint: bool,
    provisional: Option<provisional::Head>,
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, number: u64, journal_share: u64, chores: Sender<Chore>) -> Self {
        Self {
            upkeep: journal::Upkeep::new(&shared.dir, journal_share),
            shared,
            chores,
            log: Log::Due(None),
            number,
            block: Encoder::default(),
            block_samples: 0,
            in_force: InForce::default(),
            now: Time::default(),
            unwritten: BTreeMap::new(),
            open: BTreeMap::new(),
            journal_failed: false,
            marks: BTreeMap::new(),
            awaits_checkpoint: false,
            provisional: None,
        }
    }

    fn recall_incidents(&mut self) {
        let (raised, damage) = Raised::in_folder(&self.shared.dir).unwrap_or_else(|error| {
            self.shared.report("cannot read the list of incidents", error);
            Default::default()
        });
        damage.iter().for_each(|damage| tracing::warn!("{damage}"));
        let open = raised.read(|past| past.state == State::Open);
        self.open = open.into_iter().map(|past| (past.id.clone(), past)).collect();
        self.marks =
            raised.summaries().map(|past| (past.id.clone(), (past.started_at, past.ended_at))).collect();
    }

    pub(super) fn run(mut self) {
        self.recall_incidents();
        loop {
            let (messages, closed) = {
                let mut queue = self.shared.queue.lock();
                if !queue.urgent && queue.closed.is_none() {
                    self.shared.wake.wait_for(&mut queue, ROUND);
                }
                (queue.weight, queue.urgent) = (0, false);
                (std::mem::take(&mut queue.messages), queue.closed.is_some())
            };
            self.notice_deletion();
            messages.into_iter().for_each(|message| self.take(message));
            self.write_all();
            if closed {
                return;
            }
        }
    }

    /// Gives up a log that nobody could read any more, and asks for a checkpoint to begin the next with.
    fn notice_deletion(&mut self) {
        if matches!(&self.log, Log::Open(file, path) if folder::has_left(file, path)) {
            self.stop();
            self.start_afresh("a new one begins now");
            self.shared.queue.lock().segment_start = None;
        }
    }

    fn start_afresh(&mut self, remedy: &str) {
        self.shared.report("the recording was deleted or moved away", remedy);
        *self.shared.counts.deleted_at.lock() = Some(Instant::now());
        self.unwritten.extend(self.open.clone());
    }

    fn retake_folder(&mut self) -> io::Result<()> {
        let dir = &self.shared.dir;
        let lock = folder::lock(dir)?;
        // A copy may have been put back in its place.
        let next = folder::check_format(dir).and_then(|_| folder::next_number(dir));
        self.number = self.number.max(next.map_err(io::Error::other)?);
        *self.shared.lock.lock() = lock;
        self.start_afresh("the data folder has been made again");
        Ok(())
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Record(record) => self.record(&record),
            Message::Dropped(count, first, last) => {
                let cause = format!(
                    "{count} records from {first} to {last} were dropped, as the disk did not keep up"
                );
                tracing::warn!("{}: {cause}", self.shared.dir.display());
                self.write_block();
                self.append(Kind::Loss, Extent { first, last, next_sequence: 0 }, cause.as_bytes());
            }
            Message::Incident(incident) => {
                self.marks.insert(incident.id.clone(), (incident.started_at, incident.ended_at));
                match incident.state {
                    State::Open => self.open.insert(incident.id.clone(), Incident::clone(&incident)),
                    State::Resolved => self.open.remove(&incident.id),
                };
                self.unwritten.insert(incident.id.clone(), *incident);
            }
            Message::Checkpoint(state) => {
                // A checkpoint knows of these incidents, so a restart from it would not raise them again.
                self.write_all();
                self.log = Log::Due(Some(state).filter(|state| !state.is_empty()));
                self.shared.log_bytes.store(0, Relaxed);
                self.shared.queue.lock().checkpoint_waits = false;
            }
            Message::CheckpointPostponed => self.awaits_checkpoint = true,
            Message::CheckpointSupplied(state) => self.complete_head(&state),
            Message::Inherit(in_force) => self.in_force = *in_force,
            Message::Flushed(done) => {
                self.write_all();
                let _caller_gave_up = done.send(());
            }
        }
    }

    fn record(&mut self, record: &Record) {
        self.now = record.at;
        if let Log::Due(checkpoint) = &mut self.log {
            let checkpoint = checkpoint.take();
            match self.begin_segment(record, checkpoint.as_deref()) {
                Ok(log) => self.log = log,
                Err(error) => self.fail(&error),
            }
            self.delegate();
        }
        self.in_force.observe(record);
        self.block_samples += samples(record);
        if let Err(error) = self.block.add(record) {
            self.fail(&error);
        }
        if self.block.weight() >= LOG_BLOCK_WEIGHT {
            self.write_block();
        }
    }

    fn begin_segment(&mut self, first: &Record, checkpoint: Option<&[u8]>) -> io::Result<Log> {
        if !self.shared.holds_folder() {
            self.retake_folder()?;
        }
        folder::prepare(&self.shared.dir)?;
        let path = folder::segment_path(&self.shared.dir, self.number, &[first.at], "log");
        let file = File::create_new(&path)?;
        let mut out = BufWriter::new(&file);
        let written = match self.awaits_checkpoint {
            true => provisional::Head::write(&mut out, first).map(|head| self.provisional = Some(head)),
            false => write_head(&mut out, first, checkpoint, &self.in_force),
        };
        let written = written.and_then(|()| out.flush());
        drop(out);
        written.or_else(|error| fs::remove_file(&path).and(Err(error)))?;
        self.number += 1;
        Ok(Log::Open(Arc::new(file), path))
    }

    fn complete_head(&mut self, checkpoint: &[u8]) {
        // A restart from the checkpoint would not raise these incidents again.
        self.write_all();
        self.awaits_checkpoint = false;
        match (self.provisional.take(), &mut self.log) {
            (Some(head), Log::Open(file, path)) => match head.replace(path, checkpoint) {
                Ok(replaced) => *file = Arc::new(replaced),
                Err(error) => self.fail(&error),
            },
            (_, Log::Due(due)) => *due = Some(checkpoint.to_vec()),
            _ => {}
        }
        self.delegate();
    }

    fn incident_cutoff(&self) -> Time {
        self.now - self.shared.retention.incident_max_age.max(self.shared.retention.max_age)
    }

    fn compact_journal(&mut self) {
        match self.upkeep.compact(&self.shared.dir, self.now, self.incident_cutoff()) {
            Ok(removed) => self.marks.retain(|id, _| !removed.contains(id)),
            Err(error) => self.shared.report("cannot shorten the list of incidents", error),
        }
    }

    /// Tells the keeper that earlier logs are finished, and what retention must know.
    fn delegate(&mut self) {
        if !self.shared.holds_folder() {
            return;
        }
        if self.awaits_checkpoint {
            // This chore only has the log synced.
            let log = if let Log::Open(file, _) = &self.log { Some(file.clone()) } else { None };
            return drop(self.chores.send(Chore { log, ..Chore::default() }));
        }
        let (cutoff, known) = (self.incident_cutoff(), self.marks.len());
        self.marks.retain(|_, (_, end)| end.is_none_or(|end| end >= cutoff));
        self.upkeep.has_waste |= self.marks.len() < known;
        if self.upkeep.is_due(&self.shared.dir, self.now) {
            self.compact_journal();
        }
        let marks = self.marks.values().flat_map(|&(start, end)| [Some(start), end]).flatten().collect();
        let log = if let Log::Open(file, _) = &self.log { Some(file.clone()) } else { None };
        let finished_below = self.number - u64::from(log.is_some());
        let _keeper_has_panicked = self.chores.send(Chore { log, finished_below, now: self.now, marks });
    }

    fn stop(&mut self) {
        self.log = Log::Failed;
        self.shared.counts.stopped.store(true, Relaxed);
        self.shared.log_bytes.store(0, Relaxed);
    }

    fn fail(&mut self, error: &io::Error) {
        self.stop();
        self.shared
            .report("recording has stopped, and will be tried again; detection and paging go on", error);
    }

    /// Appends a frame with one write, and says whether it is in the log.
    fn append(&mut self, kind: Kind, extent: Extent, payload: &[u8]) -> bool {
        let Log::Open(file, _) = &self.log else { return false };
        let mut frame = Vec::with_capacity(payload.len() + 64);
        let written =
            write_frame(&mut frame, kind, extent, payload).and_then(|()| file.as_ref().write_all(&frame));
        if let Err(error) = &written {
            self.fail(error);
        } else {
            self.shared.log_bytes.fetch_add(frame.len() as u64, Relaxed);
        }
        written.is_ok()
    }

    fn write_block(&mut self) {
        let Some(extent) = self.block.extent() else { return };
        let (block, samples) = (std::mem::take(&mut self.block), std::mem::take(&mut self.block_samples));
        let written = self.append(Kind::Records, extent, &block.into_bytes());
        let counts = &self.shared.counts;
        if written { &counts.samples } else { &counts.dropped_samples }.fetch_add(samples, Relaxed);
        if written && counts.stopped.swap(false, Relaxed) {
            tracing::info!("{}: recording has resumed", self.shared.dir.display());
        }
    }

    /// Writes the records, and only then the incidents that they caused.
    fn write_all(&mut self) {
        self.write_block();
        if self.unwritten.is_empty() || !self.shared.holds_folder() {
            return;
        }
        if let Log::Open(file, _) = &self.log
            && let Err(error) = file.sync_data()
        {
            self.fail(&error);
        }
        match journal::append(&self.shared.dir, self.unwritten.values()) {
            Ok(()) => {
                (self.unwritten, self.upkeep.has_waste, self.journal_failed) = (BTreeMap::new(), true, false);
                if self.upkeep.is_overdue(&self.shared.dir) {
                    self.compact_journal();
                }
            }
            Err(_) if self.journal_failed => {}
            Err(error) => {
                self.journal_failed = true;
                self.shared.report("cannot record incidents; they are held in memory until it works", error);
            }
        }
    }
}
