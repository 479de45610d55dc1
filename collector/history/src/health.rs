//! One look at the history: what pages, the API and the metrics show until the next.

use std::sync::Arc;

use fabricscope_model::{PortRef, Time};
use parking_lot::Mutex;

use crate::archive::Archive;
use crate::digest::Digests;
use crate::repairs::RepairList;
use crate::{Roller, Rollup};

/// The repair list, with what it was made from.
#[derive(Default)]
pub struct Health {
    /// The links to service, and those that have been.
    pub list: RepairList,
    /// Each port's past.
    pub digests: Digests,
    /// The finished rollups.
    pub archive: Archive,
    /// What has the later ones, in a running collector.
    pub roller: Option<Arc<Mutex<Roller>>>,
}

impl Health {
    /// The rollups of some ports that end after `from`, each port's in order of time.
    pub fn rollups(&self, ports: &[PortRef], from: Time) -> Vec<Rollup> {
        let mut rollups = self.archive.rollups(ports, from);
        rollups.extend(self.roller.iter().flat_map(|roller| roller.lock().untaken_rollups_of(ports)));
        rollups
    }
}
