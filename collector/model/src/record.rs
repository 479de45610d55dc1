//! The engine's input stream. The same records in the same order give the same incidents.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Batch, Cable, Labels, Name, Note, Silence, Time};

/// One life of one collector.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The fabric: the unit of correlation.
    pub fabric: Name,
    /// The collector's id, stable across restarts.
    pub collector: Name,
    /// When the collector started. Sequence numbers restart with it.
    pub epoch: Time,
}

/// One input, stamped. Collector, epoch and sequence number identify it, so that a repeat can be dropped.
#[derive(Debug, Clone)]
pub struct Record {
    /// Who stamped it.
    pub origin: Arc<Origin>,
    /// Counts from 0 in each epoch, with no holes.
    pub sequence: u64,
    /// When it arrived, by the collector's clock. Batches of different devices may be a little out of order.
    pub at: Time,
    /// What arrived.
    pub input: Input,
}

/// Everything that can change a verdict.
#[derive(Debug, Clone)]
pub enum Input {
    /// Samples and facts.
    Batch(Batch),
    /// The record's time has come. Only ticks move the engine's clock.
    Tick,
    /// A target started or stopped answering, or joined or left the inventory.
    Reach(Reach),
    /// The whole cabling plan, in place of the last.
    Cabling(Arc<[Cable]>),
    /// The text of the user's rules file, in place of the last. Empty means the defaults.
    Rules(Arc<str>),
    /// Every maintenance window, in place of the last.
    Silences(Arc<[Silence]>),
    /// A person's note. One that has been given before changes nothing.
    Note(Arc<Note>),
}

/// Whether a target answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// The target's address. One device may have several.
    pub target: Name,
    /// The device's name, or its address until the name is known.
    pub device: Name,
    /// Why the target does not answer; `None` while it does.
    pub error: Option<String>,
    /// The target has left the inventory, so its silence is no fault.
    pub removed: bool,
    /// How often samples are due.
    pub interval: Duration,
    /// The target's labels, which rules and silences can match.
    pub labels: Labels,
}
