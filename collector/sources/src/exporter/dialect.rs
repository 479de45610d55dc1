//! The exporter part of a profile. `docs/profiles.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::Role;
use serde::Deserialize;

use crate::profile::{Mapping, Output};

/// For each thing, the labels that may hold it. The first that a point has is used.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LabelNames {
    pub(super) device: Vec<String>,
    pub(super) name: Vec<String>,
    pub(super) port: Vec<String>,
    pub(super) peer: Vec<String>,
    pub(super) peer_name: Vec<String>,
    pub(super) peer_port: Vec<String>,
}

/// The keys that only an exporter's mappings have.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Extras {
    /// The label that holds the priority or the queue.
    pub(super) index: Option<String>,
    /// Of the metrics for one series, those of the lowest rank that a device has are added up.
    pub(super) rank: u8,
    /// The value at which the counter sticks instead of wrapping.
    pub(super) stops_at: Option<u64>,
}

/// This family's part of a profile.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    /// The program's name.
    pub(super) collector: String,
    /// Devices are told apart by GUID, and named by their node descriptions.
    #[serde(default)]
    pub(super) infiniband: bool,
    pub(super) role: Option<Role>,
    /// What stands before every name.
    #[serde(default)]
    pub(super) prefix: String,
    pub(super) labels: LabelNames,
    /// The metrics that have only labels to give.
    #[serde(default)]
    pub(super) info: Vec<String>,
    pub(super) metrics: BTreeMap<String, Mapping<Extras>>,
}

impl crate::profile::Dialect for Dialect {
    const FOLDER: &'static str = "exporter";

    fn outputs(&self) -> Vec<Output> {
        Vec::from_iter(self.metrics.values().map(|mapping| mapping.to).collect::<BTreeSet<_>>())
    }
}
