//! Keeps published incident ids when the engine that made them is gone: its saved state was of another version,
//! or it ran on another correlator.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Kind, Member, Resolution, State, Time};

use crate::{Presences, RootView};

/// How long the new engine must have had a published incident's root in view, and not found its fault again.
const ORPHAN_WAIT: Duration = Duration::from_secs(300);

/// Published as open, and not yet matched to an incident of this engine.
struct Orphan {
    incident: Incident,
    /// The view of its roots, and since when that has held.
    view: (RootView, Time),
}

#[derive(Default)]
pub(crate) struct Identities {
    orphans: Vec<Orphan>,
    /// The published incident that an incident of this engine continues, by the engine's id.
    continued: HashMap<String, Incident>,
}

impl Identities {
    pub(crate) fn new(orphans: Vec<Incident>) -> Self {
        let orphan = |incident| Orphan { incident, view: (RootView::Blind, Time::default()) };
        Self { orphans: orphans.into_iter().map(orphan).collect(), ..Self::default() }
    }

    /// The engine's incident as others know it.
    pub(crate) fn public(&mut self, mut incident: Incident) -> Incident {
        let same_fault = |Orphan { incident: orphan, .. }: &mut Orphan| {
            (orphan.kind, &orphan.root.device, &orphan.root.port)
                == (incident.kind, &incident.root.device, &incident.root.port)
                && orphan.episodes.is_empty() == incident.episodes.is_empty()
                && incident.ended_at.is_none_or(|end| end >= orphan.started_at)
        };
        if let Some(orphan) = self.orphans.extract_if(.., same_fault).next() {
            self.continued.insert(incident.id.clone(), orphan.incident);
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

    /// The id under which the engine knows the incident that others know by `id`.
    pub(crate) fn engine_id<'a>(&'a self, id: &'a str) -> &'a str {
        self.continued.iter().find(|(_, earlier)| earlier.id == id).map_or(id, |(own, _)| own)
    }

    pub(crate) fn orphans(&self) -> impl Iterator<Item = &Incident> {
        self.orphans.iter().map(|orphan| &orphan.incident)
    }

    /// Resolves the orphans whose roots have been watched, or gone, for long enough. `open` are the engine's own.
    pub(crate) fn settle(&mut self, now: Time, devices: &Presences, open: &[Arc<Incident>]) -> Vec<Incident> {
        let is_due = |orphan: &mut Orphan| {
            let view = devices.view_of(&orphan.incident);
            if view != orphan.view.0 {
                orphan.view = (view, now);
            }
            view != RootView::Blind && now.since(orphan.view.1) >= ORPHAN_WAIT
        };
        self.orphans.extract_if(.., is_due).map(|orphan| orphan.resolve(open)).collect()
    }
}

impl Orphan {
    fn resolve(self, open: &[Arc<Incident>]) -> Incident {
        let Self { mut incident, view: (view, since) } = self;
        let heir = open.iter().find(|other| tells_the_same_fault(&incident, other));
        incident.resolution = Some(match (heir, view) {
            (Some(_), _) => Resolution::Merged,
            (None, RootView::Removed) => Resolution::Removed,
            (None, _) => Resolution::Recovered,
        });
        incident.merged_into = heir.map(|heir| heir.id.clone());
        incident.members.iter_mut().for_each(|member| member.ended_at = member.ended_at.or(Some(since)));
        Incident { state: State::Resolved, ended_at: Some(since), ..incident }
    }
}

/// Another engine may group a fault otherwise, name the other end of its link, or call its flaps an outage.
fn tells_the_same_fault(orphan: &Incident, other: &Incident) -> bool {
    let is_outage = |kind| matches!(kind, Kind::LinkFlap | Kind::LinkDown);
    if orphan.kind != other.kind && !(is_outage(orphan.kind) && is_outage(other.kind)) {
        return false;
    }
    let [ours, theirs] = [orphan, other].map(Incident::roots);
    let lasts = |root: &&Member| root.ended_at.is_none();
    let places: HashSet<_> = ours.iter().filter(lasts).flat_map(Member::ends).collect();
    theirs.iter().filter(lasts).flat_map(Member::ends).any(|place| places.contains(&place))
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Reach;

    use super::*;
    use crate::presence::PresenceLog;
    use crate::presence::tests::target;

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
        assert!(identities.orphans().next().is_none());
    }

    /// A collector that has restarted with a storm at gpu1 open.
    struct Restart {
        identities: Identities,
        log: PresenceLog,
        open: Vec<Arc<Incident>>,
    }

    impl Restart {
        fn new() -> Self {
            let mut log = PresenceLog::default();
            log.follow_target(&target("gpu1"));
            Self {
                identities: Identities::new(vec![storm("old", "gpu1", "critical", 10)]),
                log,
                open: Vec::new(),
            }
        }

        /// The resolution and the end of what is resolved at `second`, with gpu1 being read or not.
        fn at(&mut self, second: i64, read: bool) -> Option<(Resolution, f64)> {
            if read {
                self.log.hear(second, "gpu1");
            }
            let now = Time::from_secs(second);
            let resolved = self.identities.settle(now, &self.log.at(now), &self.open).pop()?;
            assert_eq!(resolved.state, State::Resolved);
            Some((resolved.resolution.unwrap(), resolved.ended_at.unwrap().seconds()))
        }
    }

    #[test]
    fn a_fault_not_found_again_is_resolved_after_five_minutes() {
        let mut restart = Restart::new();
        assert_eq!(restart.at(900, true), None);
        assert_eq!(restart.at(1200, true), Some((Resolution::Recovered, 900.0)));
    }

    #[test]
    fn time_in_which_the_root_is_not_read_resolves_nothing() {
        let mut restart = Restart::new();
        for (second, read) in
            [(900, false), (9000, false), (9005, true), (9200, false), (9400, true), (9695, true)]
        {
            assert_eq!(restart.at(second, read), None, "{second}");
        }
        assert_eq!(restart.at(9700, true), Some((Resolution::Recovered, 9400.0)));
    }

    #[test]
    fn an_inventory_that_is_briefly_empty_resolves_nothing_and_a_lasting_removal_is_no_recovery() {
        let mut restart = Restart::new();
        for (second, removed) in [(900, true), (960, false), (1300, false), (1400, true)] {
            restart.log.follow_target(&Reach { removed, ..target("gpu1") });
            assert_eq!(restart.at(second, false), None, "{second}");
        }
        assert_eq!(restart.at(1700, false), Some((Resolution::Removed, 1400.0)));
    }

    #[test]
    fn a_fault_found_again_as_a_member_of_a_group_has_not_recovered() {
        let (mut restart, mut group) = (Restart::new(), storm("group", "gpu2", "critical", 900));
        group.members = [group.roots(), storm("", "gpu1", "critical", 900).roots()].concat();
        restart.open.push(Arc::new(group));
        assert_eq!(restart.at(900, true), None);
        assert_eq!(restart.at(1200, true), Some((Resolution::Merged, 900.0)));
    }
}
