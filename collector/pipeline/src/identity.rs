//! Keeps published incident ids when the engine that made them is gone: its saved state was of another version,
//! or it ran on another correlator.

use std::collections::HashMap;
use std::time::Duration;

use fabricscope_model::{Incident, State, Time};

/// How long a published incident waits for the new engine to find its fault again.
const ORPHAN_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Identities {
    /// Published as open, and not yet matched to an incident of this engine.
    orphans: Vec<Incident>,
    waiting_since: Option<Time>,
    /// The published incident that an incident of this engine continues, by the engine's id.
    continued: HashMap<String, Incident>,
}

impl Identities {
    pub(crate) fn new(orphans: Vec<Incident>) -> Self {
        Self { orphans, ..Self::default() }
    }

    /// The engine's incident as others know it.
    pub(crate) fn public(&mut self, mut incident: Incident) -> Incident {
        let same_fault = |orphan: &mut Incident| {
            (orphan.kind, &orphan.root.device, &orphan.root.port)
                == (incident.kind, &incident.root.device, &incident.root.port)
                && incident.ended_at.is_none_or(|end| end >= orphan.started_at)
        };
        if let Some(orphan) = self.orphans.extract_if(.., same_fault).next() {
            self.continued.insert(incident.id.clone(), orphan);
        }
        if let Some(earlier) = self.continued.get(&incident.id) {
            incident.id.clone_from(&earlier.id);
            (incident.started_at, incident.detected_at) = (earlier.started_at, earlier.detected_at);
            incident.severity = incident.severity.max(earlier.severity);
        }
        incident.merged_into =
            incident.merged_into.map(|id| self.continued.get(&id).map_or(id, |cause| cause.id.clone()));
        incident
    }

    pub(crate) fn orphans(&self) -> &[Incident] {
        &self.orphans
    }

    /// Resolves the orphans, once their faults have not been seen again for long enough.
    pub(crate) fn give_up(&mut self, now: Time) -> Vec<Incident> {
        let since = *self.waiting_since.get_or_insert(now);
        let expired = self.orphans.extract_if(.., |_| now.since(since) >= ORPHAN_WAIT);
        expired.map(|orphan| Incident { state: State::Resolved, ended_at: Some(since), ..orphan }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn storm(id: &str, device: &str, severity: &str, second: u32) -> Incident {
        let incident = serde_json::json!({
            "id": id, "fabric": "default", "kind": "pause_storm", "cause": "stuck_nic", "severity": severity,
            "state": "open", "title": "", "root": { "device": device, "port": "eth0" }, "action": "",
            "started_at": second.to_string(), "detected_at": second.to_string(),
            "affected": [], "evidence": [], "unobserved": [],
        });
        serde_json::from_value(incident).unwrap()
    }

    #[test]
    fn a_fault_found_again_keeps_its_id_start_and_severity() {
        let mut identities = Identities::new(vec![storm("old", "gpu1", "critical", 10)]);
        assert_eq!(identities.public(storm("other", "gpu2", "info", 900)).id, "other");
        for _ in 0..2 {
            assert_eq!(
                identities.public(storm("new", "gpu1", "info", 900)),
                storm("old", "gpu1", "critical", 10)
            );
        }
        assert!(identities.orphans().is_empty());
    }

    #[test]
    fn a_fault_not_found_again_is_resolved_after_five_minutes() {
        let mut identities = Identities::new(vec![storm("old", "gpu1", "critical", 10)]);
        assert!(identities.give_up(Time::from_secs(900)).is_empty());
        let resolved = identities.give_up(Time::from_secs(1200));
        assert_eq!((resolved[0].state, resolved[0].ended_at), (State::Resolved, Some(Time::from_secs(900))));
    }
}
