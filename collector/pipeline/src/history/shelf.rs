//! Where a collector's pieces are: on the disk, or in memory while they cannot be.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_history::{Archive, Piece, Roller, Span, Store};
use fabricscope_model::Time;
use parking_lot::Mutex;

use crate::OutletHealth;

/// Without a disk, this many finished pieces are kept.
const MOST_HELD: usize = 31;

pub(super) struct Shelf {
    pub store: Option<Store>,
    pub roller: Arc<Mutex<Roller>>,
    pub health: OutletHealth,
    /// Finished, and not on the disk. Whoever holds the lock may write.
    held: Mutex<Vec<Arc<Piece>>>,
}

impl Shelf {
    pub fn new(store: Option<Store>, roller: Roller) -> Self {
        Self {
            store,
            roller: Arc::new(Mutex::new(roller)),
            health: OutletHealth::new("history"),
            held: Mutex::default(),
        }
    }

    /// Returns whether the piece is now on the disk.
    pub fn write(&self, piece: &Piece) -> bool {
        let Some(store) = &self.store else { return false };
        let written = store.write(piece).inspect_err(|error| self.health.failing(&error.to_string()));
        written.map(|_| self.health.sent()).is_ok()
    }

    /// Writes all pieces, the one that is being filled too, if that `is_due` or one has been finished. Returns the time
    /// that the unfinished one covers, and whether it tried to write.
    pub fn save(&self, is_due: bool) -> (Option<Span>, bool) {
        let held = &mut *self.held.lock();
        let (finished, current) = {
            let roller = &mut *self.roller.lock();
            let finished = roller.take_finished();
            if !is_due && finished.is_empty() {
                return (roller.current_span(), false);
            }
            (finished, roller.current())
        };
        held.extend(finished.into_iter().map(Arc::new));
        held.retain(|piece| !self.write(piece));
        let lost = held.drain(..held.len().saturating_sub(MOST_HELD)).count();
        self.health.lost(if self.store.is_some() { lost as u64 } else { 0 });
        current.iter().for_each(|piece| _ = self.write(piece));
        (current.map(|piece| piece.span), true)
    }

    /// Every piece but the one that starts at `except`, once those older than `max_age` are removed.
    pub fn archive(&self, except: Option<Time>, now: Time, max_age: Duration) -> Archive {
        let held = self.held.lock().clone();
        let listed = self
            .store
            .iter()
            .map(|store| store.remove_before(now - max_age).and_then(|()| store.list()))
            .next();
        let listed = listed.transpose().inspect_err(|error| self.health.failing(&error.to_string()));
        let mut stored = listed.ok().flatten().unwrap_or_default();
        stored.retain(|piece| {
            Some(piece.span.from) != except && held.iter().all(|own| own.span.from != piece.span.from)
        });
        Archive { stored, held }
    }
}
