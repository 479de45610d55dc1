//! Where records and incident changes go.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use fabricscope_model::{Incident, Record};
use fabricscope_recording::Lookback;
use parking_lot::Mutex;
use serde::Serialize;

use crate::Presences;

/// A destination. The pipeline's one thread calls it, so `record` and `incident` must queue and return:
/// an outlet that is slow or dead drops and counts, and never holds up detection.
pub trait Outlet: Send + Sync {
    /// Called before each record, with a way to get the engine's state at that point.
    fn between_records(&self, _save_engine: &dyn Fn() -> Vec<u8>) {}

    /// Takes each record, before the incident changes that it causes.
    fn record(&self, _record: &Record) {}

    /// Learns how many samples may wait for it, which grows with the fabric.
    fn set_room(&self, _samples: usize) {}

    /// Takes each change of an incident.
    fn incident(&self, _incident: &Incident) {}

    /// Takes every open incident and which devices are being read, every few seconds while the engine runs.
    fn still_open(&self, _open: &[Arc<Incident>], _devices: &Arc<Presences>) {}

    /// Learns that the next record goes to an engine that the earlier ones do not lead to.
    fn new_engine(&self, _save_engine: &dyn Fn() -> Vec<u8>) {}

    /// Learns that this correlator goes on where another stopped, which has announced the `open` incidents.
    fn inherit(&self, _open: &[&Incident]) {}

    /// Learns that another correlator goes on from here, and will announce the end of what is open.
    fn stand_by(&self) {}

    /// How each of its destinations is doing.
    fn status(&self) -> Vec<OutletStatus>;

    /// How far back its recording reaches, if it keeps one.
    fn lookback(&self) -> Option<Lookback> {
        None
    }

    /// Delivers what is queued, giving up at `deadline`.
    fn close(&self, _deadline: Instant) {}
}

/// What every destination reports.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct OutletStatus {
    /// Names the destination in metrics and logs.
    pub name: String,
    /// Messages that it has accepted.
    pub sent: u64,
    /// Messages lost for good.
    pub dropped: u64,
    /// Why it is failing; `None` while it works.
    pub error: Option<String>,
}

/// The status of a destination that has neither answered nor failed.
const CONNECTING: &str = "it has not answered yet";

/// Keeps an [`OutletStatus`] from any thread, and logs the start and the end of each outage once.
#[derive(Debug)]
pub struct OutletHealth {
    name: String,
    sent: AtomicU64,
    dropped: AtomicU64,
    error: Mutex<Option<String>>,
}

impl OutletHealth {
    /// A destination that has not failed yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            sent: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            error: Mutex::new(None),
        }
    }

    /// Makes it count as failing, with nothing logged, until it is seen to work.
    pub fn connecting(&self) {
        *self.error.lock() = Some(CONNECTING.into());
    }

    /// Counts a delivered message, which also ends an outage.
    pub fn sent(&self) {
        self.sent.fetch_add(1, Ordering::Relaxed);
        self.recovered();
    }

    /// Ends an outage.
    pub fn recovered(&self) {
        if self.error.lock().take().is_some_and(|reason| reason != CONNECTING) {
            tracing::info!("{} works again", self.name);
        }
    }

    /// Counts a message that is lost for good.
    pub fn dropped(&self, reason: &str) {
        self.lost(1);
        self.failing(reason);
    }

    /// Counts messages that were lost in an outage which is over.
    pub fn lost(&self, count: u64) {
        self.dropped.fetch_add(count, Ordering::Relaxed);
    }

    /// Starts an outage. Its first reason is kept, since later ones are usually its consequences.
    pub fn failing(&self, reason: &str) {
        self.fail(reason, |known| known == CONNECTING);
    }

    /// Starts an outage, or gives the one under way a reason that is known to be the present one.
    pub fn failing_anew(&self, reason: &str) {
        self.fail(reason, |known| known != reason);
    }

    fn fail(&self, reason: &str, replaces: impl FnOnce(&str) -> bool) {
        let error = &mut *self.error.lock();
        if error.as_deref().is_none_or(replaces) {
            tracing::warn!("{}: {reason}", self.name);
            *error = Some(reason.to_owned());
        }
    }

    /// The status as it stands.
    pub fn status(&self) -> OutletStatus {
        OutletStatus {
            name: self.name.clone(),
            sent: self.sent.load(Ordering::Relaxed),
            dropped: self.dropped.load(Ordering::Relaxed),
            error: self.error.lock().clone(),
        }
    }
}

/// An outlet that could not be started takes nothing, and only reports why.
impl Outlet for OutletHealth {
    fn status(&self) -> Vec<OutletStatus> {
        vec![self.status()]
    }
}
