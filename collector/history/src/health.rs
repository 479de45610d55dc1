//! One look at the history: what pages, the API and the metrics show until the next.

use std::sync::Arc;

use fabricscope_model::{Note, PortRef, Time};
use parking_lot::Mutex;

use crate::archive::Archive;
use crate::digest::{Digests, Stay};
use crate::repairs::RepairList;
use crate::{Roller, Rollup};

/// The repair list, with what it was made from.
#[derive(Default)]
pub struct Health {
    /// The links to service, and those that have been.
    pub list: RepairList,
    /// Every stay of every module.
    pub stays: Vec<Stay>,
    /// The finished rollups.
    pub archive: Archive,
    /// What those come to.
    pub finished: Arc<Digests>,
    /// What has the later rollups, in a running collector.
    pub roller: Option<Arc<Mutex<Roller>>>,
}

impl Health {
    /// Each port's past up to `now`. That is large, so it is made when it is needed.
    pub fn digests(&self, now: Time, notes: &[Note]) -> Arc<Digests> {
        let Some(roller) = &self.roller else { return self.finished.clone() };
        let mut digests = Digests::clone(&self.finished);
        digests.prepare(now, notes);
        roller.lock().untaken_rollups().for_each(|rollup| digests.add(&rollup));
        Arc::new(digests)
    }

    /// The rollups of some ports that end after `from`, each port's in order of time.
    pub fn rollups(&self, ports: &[PortRef], from: Time) -> Vec<Rollup> {
        let mut rollups = self.archive.rollups(ports, from);
        rollups.extend(self.roller.iter().flat_map(|roller| roller.lock().untaken_rollups_of(ports)));
        rollups
    }

    /// Each module that has been in one of these ports, with its stays there and elsewhere, oldest first.
    pub fn modules_of(&self, ports: &[PortRef]) -> Vec<Stay> {
        let own: Vec<_> = self.stays.iter().filter(|stay| ports.contains(&stay.port)).collect();
        let is_of_one = |stay: &&Stay| own.iter().any(|one| one.serial == stay.serial);
        let mut stays: Vec<_> = self.stays.iter().filter(is_of_one).cloned().collect();
        stays.sort_by_key(|stay| (stay.span, stay.port.clone()));
        stays
    }
}
