//! The meeting point of sources and the pipeline.

use std::time::Duration;

use serde::Serialize;

use crate::{Batch, Labels, Name, Protocol, Time};

/// Running totals that every source keeps for each target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct TargetCounts {
    /// Samples read.
    pub samples: u64,
    /// Values or replies that could not be read, and were left out.
    pub bad_values: u64,
    /// Values that no profile maps to a signal, or that belong to no known port.
    pub unmapped: u64,
    /// Sessions that ended in failure.
    pub failures: u64,
}

/// What being read asks of a switch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Cost {
    /// gNMI calls held open, or SNMP requests in each poll.
    pub calls: usize,
    /// gNMI paths, or the SNMP columns that are polled.
    pub paths: usize,
    /// The values that it sends, of use or not.
    pub values_per_second: f64,
}

/// How one target is doing.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TargetStatus {
    /// The target's address, without secrets.
    pub target: Name,
    /// The device's name, or its address until the name is known.
    pub device: Name,
    /// How it is read.
    pub protocol: Protocol,
    /// The profile in use, once it is known.
    pub platform: Option<String>,
    /// Whether it answers.
    pub up: bool,
    /// Why it does not answer; `None` while it is up, and before the first attempt ends.
    pub error: Option<String>,
    /// What cannot be read although the target is up, and what to do about it.
    pub notes: Vec<String>,
    /// When its last sample arrived.
    pub last_sample_at: Option<Time>,
    /// How often samples are due.
    #[serde(skip)]
    pub interval: Duration,
    /// Labels from the inventory.
    pub labels: Labels,
    /// Running totals.
    pub counts: TargetCounts,
    /// What a switch's first reading showed it to cost.
    #[serde(skip)]
    pub cost: Option<Cost>,
}

/// Where sources deliver. No method may block.
pub trait Sink: Send + Sync {
    /// The collector's clock.
    fn now(&self) -> Time;

    /// Takes a batch read from `target` at time `at`. Returns false if the queue was full and it is lost.
    fn deliver(&self, target: &Name, at: Time, batch: Batch) -> bool;

    /// Takes a target's latest status.
    fn report(&self, status: &TargetStatus);

    /// Learns that a target has left the inventory.
    fn forget(&self, target: &str);
}
