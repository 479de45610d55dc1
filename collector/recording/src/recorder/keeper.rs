//! The thread that does the slow work: it syncs the log, seals finished ones, and thins and removes old segments.

use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fabricscope_model::Time;

use super::seal::seal;
use super::shared::Shared;
use crate::error::InFile;
use crate::folder::{self, Segment};
use crate::pressure::Relief;
use crate::thin::incidents::{self, Mark};
use crate::thin::thin_segment;
use crate::{Lookback, Result};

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
    /// The incidents' marks, while the segments take more than their room.
    pressed: Option<Vec<Mark>>,
    has_fallen_short: bool,
}

impl Keeper {
    pub(super) fn new(shared: Arc<Shared>, first_number: u64) -> Self {
        let chore = Chore { finished_below: first_number, ..Chore::default() };
        let mut keeper = Self { shared, chore, finished_bytes: 0, pressed: None, has_fallen_short: false };
        let _reported_by_the_first_chore = keeper.survey();
        keeper
    }

    /// Works until the writer has gone. Room is made a segment at a time, so that the log is synced and sealed between.
    pub(super) fn run(mut self, inbox: &Receiver<Chore>) {
        loop {
            match inbox.recv_timeout(if self.pressed.is_some() { Duration::ZERO } else { SYNC_EVERY }) {
                Ok(chore) => {
                    self.chore = inbox.try_iter().last().unwrap_or(chore);
                    self.tidy();
                }
                Err(RecvTimeoutError::Timeout) => self.make_room(),
                Err(RecvTimeoutError::Disconnected) => {
                    self.chore.finished_below = u64::MAX;
                    self.tidy();
                    while self.pressed.is_some() {
                        self.make_room();
                    }
                    return;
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

    fn is_out_of_time(&self) -> bool {
        self.shared.queue.lock().closed.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn seal_logs(&self) -> Result<()> {
        let out_of_time = || self.is_out_of_time();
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

    /// Publishes the recording's reach and size, and gives the segments that may be thinned or removed.
    fn survey(&mut self) -> Result<Vec<Segment>> {
        let mut segments = folder::segments(&self.shared.dir)?;
        let lookback = Lookback::of(&segments);
        *self.shared.counts.lookback.lock() = lookback;
        self.shared.counts.disk_bytes.store(lookback.bytes, Relaxed);
        let is_finished = |segment: &Segment| segment.number < self.chore.finished_below;
        self.finished_bytes = segments.iter().filter(|one| is_finished(one)).map(|one| one.bytes).sum();
        // The newest stays, for a restart.
        segments.pop();
        segments.retain(is_finished);
        Ok(segments)
    }

    fn remove_expired(&mut self) -> Result<()> {
        let segments = self.survey()?;
        let Chore { now, marks, .. } = &self.chore;
        if *now == Time::default() {
            return Ok(());
        }
        segments
            .iter()
            .filter(|one| self.shared.retention.is_expired(one, *now, marks))
            .try_for_each(remove)?;
        self.survey()?;
        if self.finished_bytes > self.shared.retention.room() {
            // Room must be made even if the incidents cannot be read.
            self.pressed = Some(Vec::new());
            self.pressed = Some(incidents::marks(&self.shared.dir)?);
        }
        Ok(())
    }

    /// Thins or removes one segment, if they take more than their room.
    fn make_room(&mut self) {
        let Some(marks) = self.pressed.take().filter(|_| self.shared.holds_folder()) else { return };
        match self.relieve(&marks) {
            Ok(may_need_more) => self.pressed = may_need_more.then_some(marks),
            Err(error) => self.shared.report("cannot apply retention", error),
        }
    }

    /// A collector that is stopping leaves the work to its next start, unless the folder would stay too large.
    fn should_stop(&self) -> bool {
        let is_closed = self.shared.queue.lock().closed.is_some();
        is_closed && (self.finished_bytes <= self.shared.retention.max_size || self.is_out_of_time())
    }

    fn relieve(&mut self, marks: &[Mark]) -> Result<bool> {
        let segments = self.survey()?;
        let relief = self.shared.retention.relief(&segments, self.chore.now, marks);
        let Some(Relief { segment, step, falls_short }) = relief.filter(|_| !self.should_stop()) else {
            return Ok(false);
        };
        if falls_short && !std::mem::replace(&mut self.has_fallen_short, true) {
            tracing::warn!(
                "{}: recording.max_size is too small for max_age at a step of a minute, so the oldest readings are \
                 thinned to ten minutes, and then removed. {}",
                self.shared.dir.display(),
                self.shared.counts.lookback().describe(self.chore.now)
            );
        }
        match step.map(|step| thin_segment(&self.shared.dir, segment, step, &|| self.should_stop())) {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                self.shared.report("cannot thin a segment, so it is removed to keep within max_size", error);
                remove(segment)?;
            }
            None => remove(segment)?,
        }
        Ok(true)
    }
}

fn remove(segment: &Segment) -> Result<()> {
    segment.files_with_own_last().try_for_each(|file| fs::remove_file(file).in_file(file))
}
