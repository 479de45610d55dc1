//! The order in which incidents deserve a look.

use std::cmp::Reverse;
use std::sync::Arc;

use fabricscope_model::{Incident, Severity};

/// The most severe first and `info` last, without those that were another's symptom. On a `live` fabric the open
/// ones lead, and then those that ended last.
pub fn ranked(mut incidents: Vec<Arc<Incident>>, live: bool) -> Vec<Arc<Incident>> {
    incidents.retain(|incident| incident.merged_into.is_none());
    incidents.sort_by_key(|incident| {
        let ended = incident.ended_at.filter(|_| live);
        Reverse((
            incident.severity > Severity::Info,
            ended.is_none(),
            ended,
            incident.severity,
            incident.affected.len(),
        ))
    });
    incidents
}
