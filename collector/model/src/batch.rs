//! What one device said at one moment.

use std::sync::Arc;

use crate::{Fact, Layout, Name, Series, SeriesId, Time, Value};

crate::words! {
    /// How a batch was read. Where two protocols offer one series, the one listed first is used.
    pub enum Protocol as "protocol" {
        Gnmi = "gnmi", "A gNMI subscription.";
        Host = "host", "This host's kernel.";
        Mesh = "mesh", "This host's own probes.";
        Scrape = "scrape", "Another agent's `/metrics`.";
        Snmp = "snmp", "SNMP polls and traps.";
        Infiniband = "infiniband", "InfiniBand management datagrams.";
        Stream = "stream", "Another collector's Kafka topic, or OTLP that a switch sends.";
        File = "file", "A counter file, or another store of past samples.";
    }
}

crate::words! {
    /// How far a sample's value can be trusted. Unknown is never written as zero.
    pub enum Quality as "quality" {
        Good = "good", "An ordinary reading.";
        Restarted = "restarted", "A good reading that starts a new baseline: take no difference from the last one.";
        Saturated = "saturated", "The counter is stuck at its maximum, so its growth is unknown.";
        Gone = "gone", "The series no longer exists; the value means nothing.";
    }
}

/// One reading. Its time is its batch's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    /// A position in the batch's layout.
    pub series: SeriesId,
    /// Whether the value can be used.
    pub quality: Quality,
    /// The reading.
    pub value: Value,
}

/// Samples and facts of one device that arrived together.
#[derive(Debug, Clone)]
pub struct Batch {
    /// The device's name.
    pub device: Name,
    /// How it was read.
    pub protocol: Protocol,
    /// The device's own stamp. It may be days old or minutes off, so freshness goes by the record's time.
    pub device_time: Option<Time>,
    /// The names behind the samples' ids.
    pub layout: Arc<Layout>,
    /// In order of arrival. A series may repeat, as when a link falls and returns within one batch.
    pub samples: Vec<Sample>,
    /// Facts that are new, changed, withdrawn or being repeated.
    pub facts: Vec<Fact>,
}

impl Batch {
    /// Each sample with its series' names.
    pub fn named(&self) -> impl Iterator<Item = (Series<'_>, Sample)> {
        self.samples.iter().map(|sample| (self.layout.series(sample.series), *sample))
    }

    /// Whether the batch is only a sign of life.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.facts.is_empty()
    }
}
