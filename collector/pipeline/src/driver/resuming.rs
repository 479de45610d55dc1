//! The pipeline's thread from a restart until its engine has caught up.

use std::sync::Arc;

use fabricscope_model::{Input, Note, Reach, Time};

use super::{Driver, TICK};
use crate::inlet::reach;
use crate::restart::Feed;
use crate::restart::handover::{Handover, Targets};

/// What waits for an engine that is catching up after a restart.
pub(super) struct Restart {
    pub(super) feed: Feed,
    /// Notes on incidents, whose ids only the engine can tell.
    pub(super) notes: Vec<Arc<Note>>,
}

impl Driver {
    /// Leaves each record to `feed`, until an engine is handed over.
    pub(crate) fn await_engine(&mut self, feed: Feed) {
        tracing::info!("catching up with the last run; collecting has begun, and verdicts follow");
        self.restart = Some(Restart { feed, notes: Vec::new() });
        self.fabric.set_catching_up(true);
    }

    pub(super) fn take_over(&mut self, mut handover: Handover) {
        let Some(Restart { notes, .. }) = self.restart.take() else { return };
        handover.work_off(&self.fabric);
        let Handover { engine, checkpoint, known, published, missed, changes, recorder, .. } = handover;
        missed.into_iter().for_each(|change| self.announce(change));
        self.reconcile(known, published);
        for change in changes {
            let change = self.identities.public(change);
            self.announce(change);
        }
        recorder.supply_checkpoint(checkpoint);
        self.engine = Some(engine);
        self.show_open();
        notes.into_iter().for_each(|note| self.input(self.last_tick(), Input::Note(note)));
        self.fabric.set_catching_up(false);
        let taken = self.fabric.clock.now().since(self.origin.epoch).as_secs_f64();
        tracing::info!("caught up after {taken:.1} s");
    }

    fn last_tick(&self) -> Time {
        (self.next.tick - TICK).max(self.origin.epoch)
    }

    pub(super) fn inherit(&mut self, targets: Targets) {
        targets.values().for_each(|target| self.presence.follow_target(target));
        // What this run has found since is newer.
        for input in self.fabric.targets().iter().filter_map(|status| reach(status, false)) {
            self.presence.observe(self.last_tick(), &input);
        }
        self.inherited = Some(targets);
        self.forget_absent_targets();
    }

    pub(super) fn forget_absent_targets(&mut self) {
        let inherited = self.inherited.as_mut().filter(|_| self.inventory_is_complete).map(std::mem::take);
        for (target, reach) in inherited.into_iter().flatten() {
            if !self.fabric.targets.lock().contains_key(&target) {
                self.input(self.last_tick(), Input::Reach(Reach { removed: true, ..reach }));
            }
        }
    }
}
