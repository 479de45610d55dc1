//! One look at the history: what pages, the API and the metrics show until the next.

use crate::archive::Archive;
use crate::digest::Digests;
use crate::repairs::RepairList;

/// The repair list, with what it was made from.
#[derive(Debug, Default)]
pub struct Health {
    /// The links to service, and those that have been.
    pub list: RepairList,
    /// Each port's past.
    pub digests: Digests,
    /// The rollups.
    pub archive: Archive,
}
