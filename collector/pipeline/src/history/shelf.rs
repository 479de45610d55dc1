//! Where a collector's pieces are: on the disk, or in memory while they cannot be.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_history::{Archive, Piece, Roller, Store};
use fabricscope_model::Time;
use parking_lot::Mutex;

use crate::OutletHealth;

/// Without a disk, this many finished pieces are kept.
const MOST_HELD: usize = 31;

pub(super) struct Shelf {
    pub store: Option<Store>,
    pub roller: Mutex<Roller>,
    pub health: OutletHealth,
    /// Finished, and not on the disk. Whoever holds the lock may write.
    held: Mutex<Vec<Arc<Piece>>>,
}

impl Shelf {
    pub fn new(store: Option<Store>, roller: Roller) -> Self {
        Self {
            store,
            roller: Mutex::new(roller),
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

    /// The piece that is being filled. With `save`, or when one has been finished, all are written; the second
    /// result says whether that was tried.
    pub fn current(&self, save: bool) -> (Option<Arc<Piece>>, bool) {
        let held = &mut *self.held.lock();
        let (finished, current) = {
            let roller = &mut *self.roller.lock();
            (roller.take_finished(), roller.current().map(Arc::new))
        };
        let saves = save || !finished.is_empty();
        if saves {
            held.extend(finished.into_iter().map(Arc::new));
            held.retain(|piece| !self.write(piece));
            let lost = held.drain(..held.len().saturating_sub(MOST_HELD)).count();
            self.health.lost(if self.store.is_some() { lost as u64 } else { 0 });
            current.iter().for_each(|piece| _ = self.write(piece));
        }
        (current, saves)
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
