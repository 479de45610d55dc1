//! The thread that does the slow work: it syncs the log, seals finished ones and applies retention.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fabricscope_model::Time;

use super::seal::seal;
use super::shared::Shared;
use crate::error::InFile;
use crate::{Result, folder};

/// What a power cut may lose.
const SYNC_EVERY: Duration = Duration::from_secs(5);

/// The state of the recording when a segment begins, or fails to.
#[derive(Default)]
pub(super) struct Chore {
    pub(super) log: Option<Arc<File>>,
    /// Logs with a lower number will not grow.
    pub(super) finished_below: u64,
    pub(super) now: Time,
    /// The times at which incidents started or ended.
    pub(super) marks: Vec<Time>,
}

pub(super) struct Keeper {
    shared: Arc<Shared>,
    chore: Chore,
    finished_bytes: u64,
}

impl Keeper {
    pub(super) fn new(shared: Arc<Shared>, first_number: u64) -> Self {
        Self { shared, chore: Chore { finished_below: first_number, ..Chore::default() }, finished_bytes: 0 }
    }

    /// Works until the writer has gone.
    pub(super) fn run(mut self, inbox: &Receiver<Chore>) {
        loop {
            match inbox.recv_timeout(SYNC_EVERY) {
                Ok(chore) => {
                    self.chore = inbox.try_iter().last().unwrap_or(chore);
                    self.tidy();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    self.chore.finished_below = u64::MAX;
                    return self.tidy();
                }
            }
            let Some(log) = &self.chore.log else { continue };
            match log.sync_data().and_then(|()| log.metadata()) {
                Ok(log) => self.shared.counts.disk_bytes.store(self.finished_bytes + log.len(), Relaxed),
                Err(error) => self.shared.report("cannot sync the log", error),
            }
        }
    }

    fn tidy(&mut self) {
        if !self.shared.holds_folder() {
            return;
        }
        // A log is several times its sealed size, so retention judges it only after sealing has had its turn.
        let sealed = self.seal_logs();
        let removed = self.remove_expired();
        for (what, result) in
            [("cannot seal a log, so it stays one", sealed), ("cannot apply retention", removed)]
        {
            if let Err(error) = result {
                self.shared.report(what, error);
            }
        }
    }

    fn seal_logs(&self) -> Result<()> {
        let out_of_time =
            || self.shared.queue.lock().closed.is_some_and(|deadline| Instant::now() >= deadline);
        let mut result = Ok(());
        for segment in folder::segments(&self.shared.dir)? {
            let log = segment.files.iter().find(|file| file.extension().is_some_and(|end| end == "log"));
            let Some(log) = log.filter(|_| segment.number < self.chore.finished_below) else { continue };
            let sealed =
                if segment.sealed { Ok(true) } else { seal(&self.shared.dir, &segment, out_of_time) };
            result = result
                .and(sealed.and_then(|done| if done { fs::remove_file(log) } else { Ok(()) }).in_file(log));
        }
        result
    }

    fn remove_expired(&mut self) -> Result<()> {
        let segments = folder::segments(&self.shared.dir)?;
        let finished = segments.iter().filter(|segment| segment.number < self.chore.finished_below);
        self.finished_bytes = finished.map(|segment| segment.bytes).sum();
        if self.chore.now == Time::default() {
            return Ok(());
        }
        for segment in self.shared.retention.expired(&segments, self.chore.now, &self.chore.marks) {
            if segment.number < self.chore.finished_below {
                // The segment's own file goes last, so that a crash leaves nothing that is not listed.
                let others = segment.files.iter().filter(|file| **file != segment.path);
                others.chain([&segment.path]).try_for_each(|file| fs::remove_file(file).in_file(file))?;
                self.finished_bytes -= segment.bytes;
            }
        }
        self.shared.counts.disk_bytes.store(self.finished_bytes, Relaxed);
        Ok(())
    }
}
