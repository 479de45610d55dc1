//! What the thread that catches up gives the pipeline's thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Name, Reach};

use super::backlog::Backlog;
use crate::Fabric;
use crate::memory::RecorderOutlet;

/// The targets that the engine expects to hear from.
pub(crate) type Targets = BTreeMap<Name, Reach>;

/// An engine that has all but caught up, and what it has found on the way.
pub(crate) struct Handover {
    pub(crate) engine: Engine,
    /// Its state where the last run stopped, and its incidents there.
    pub(crate) checkpoint: Vec<u8>,
    pub(crate) known: Vec<Incident>,
    /// The last recorded state of those, of the open ones and of the latest resolved ones.
    pub(crate) published: Vec<Incident>,
    /// The changes of incidents that came and went while an earlier run was catching up, and that it never raised.
    pub(crate) missed: Vec<Incident>,
    /// The changes that this run's records have caused.
    pub(crate) changes: Vec<Incident>,
    pub(crate) recorder: Arc<RecorderOutlet>,
    pub(super) backlog: Backlog,
}

impl Handover {
    /// Judges the records that wait, and returns the number of their samples.
    pub(crate) fn work_off(&mut self, fabric: &Fabric) -> usize {
        let round = self.backlog.work_off(|record| self.changes.extend(self.engine.apply(record)));
        if round.lost > 0 {
            tracing::warn!("{} samples were not judged, as the recording does not have them", round.lost);
            fabric.counts.lock().dropped_samples += round.lost as u64;
        }
        round.given
    }
}
