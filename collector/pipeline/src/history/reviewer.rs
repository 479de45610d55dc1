//! Saves the history now and then, and renews the repair list.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fabricscope_history::repairs::{Evidence, assess};
use fabricscope_history::{Archive, Digests, Health, Options};
use fabricscope_model::Time;

use super::shelf::Shelf;
use crate::Fabric;

/// A crash loses this much of the history at most, and the next start redoes it from the recording.
const SAVE_EVERY: Duration = Duration::from_secs(300);
/// The list is renewed this often, unless that would take more than 0.4% of a core.
const RENEW_EVERY: Duration = Duration::from_secs(3);
const REST_FACTOR: u32 = 250;

pub(super) enum Wake {
    NewNote,
    NewPiece,
}

pub(super) struct Reviewer {
    fabric: Arc<Fabric>,
    shelf: Arc<Shelf>,
    options: Options,
    /// The finished pieces, and what they come to.
    archive: Archive,
    digests: Arc<Digests>,
    saved_at: Time,
}

impl Reviewer {
    pub fn new(fabric: Arc<Fabric>, shelf: Arc<Shelf>, options: Options) -> Self {
        let saved_at = fabric.clock.now();
        Self { fabric, shelf, options, archive: Archive::default(), digests: Arc::default(), saved_at }
    }

    pub fn run(mut self, woken: &Receiver<Wake>) {
        let mut has_new_pieces = true;
        loop {
            let work = self.renew(has_new_pieces).inspect(|_| has_new_pieces = false);
            let first =
                woken.recv_timeout(RENEW_EVERY.max(REST_FACTOR * work.unwrap_or_default()).min(SAVE_EVERY));
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            first
                .into_iter()
                .chain(woken.try_iter())
                .for_each(|wake| has_new_pieces |= matches!(wake, Wake::NewPiece));
        }
    }

    /// Returns how long the part took that is done each time; `None` if the engine does not answer.
    fn renew(&mut self, has_new_pieces: bool) -> Option<Duration> {
        let links = self.fabric.links()?;
        let (now, notes) = (self.fabric.clock.now(), self.fabric.notes());
        self.shelf.roller.lock().set_links(&links);
        let (current, has_saved) = self.shelf.save(now.since(self.saved_at) >= SAVE_EVERY);
        if has_saved {
            self.saved_at = now;
        }
        // A save is also when pieces are noticed that somebody has imported.
        if has_saved || has_new_pieces {
            let archive = self.shelf.archive(current.map(|span| span.from), now, self.options.max_age);
            if archive.spans() != self.archive.spans() {
                self.digests = Arc::new(archive.digest(now, &notes));
            }
            self.archive = archive;
        }

        let started = Instant::now();
        let (archive, finished) = (self.archive.clone(), self.digests.clone());
        let health =
            Health { archive, finished, roller: Some(self.shelf.roller.clone()), ..Health::default() };
        let digests = health.digests(now, &notes);
        let (incidents, traffic) = (self.fabric.incidents(), self.shelf.roller.lock().traffic());
        let list = assess(&Evidence {
            now,
            since: self.archive.begins().into_iter().chain(current.map(|span| span.from)).min(),
            links: &links,
            digests: &digests,
            traffic: &traffic,
            incidents: &incidents.iter().map(|incident| &**incident).collect::<Vec<_>>(),
            notes: &notes,
            probation: self.options.probation,
        });
        self.fabric.set_health(Health { list, stays: digests.stays().cloned().collect(), ..health });
        Some(started.elapsed())
    }
}
