//! Which devices are being read, so that a fault that cannot be seen is never taken to have ended.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    Batch, Cable, Culprit, Incident, Input, Kind, Name, Protocol, Quality, Reach, Time, host_key,
};
use hashbrown::{HashMap, HashSet};

/// How long a target that is due every `interval` may be silent before it no longer counts as read.
pub(crate) fn patience(interval: Duration) -> Duration {
    3 * interval + Duration::from_secs(20)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Read,
    /// It should be read, and is not.
    Silent,
    /// It has left both the inventory and the cabling plan.
    Removed,
}

/// Whether a fault at some place would show, from the best case to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootView {
    /// The place has left both the inventory and the cabling plan.
    Removed,
    /// One end of its link is being read, and neither has fallen silent.
    Watched,
    /// It would not show.
    Blind,
}

/// Every device that is or was monitored, at one moment.
#[derive(Debug, Default)]
pub struct Presences {
    counters: HashMap<Name, Presence>,
    /// The hosts that have reported probes, and whether they still do.
    probes: HashMap<Name, bool>,
}

impl Presences {
    /// The view of a place on `device`, whose link leads to `peer`.
    pub fn view_of_place(&self, device: &str, peer: Option<&str>) -> RootView {
        use Presence::{Read, Removed, Silent};
        match (self.counters.get(device), peer.and_then(|peer| self.counters.get(peer))) {
            (Some(Removed), _) | (None, Some(Removed)) => RootView::Removed,
            (Some(Silent), _) | (_, Some(Silent)) | (None, None) => RootView::Blind,
            (Some(Read), _) | (_, Some(Read)) => RootView::Watched,
        }
    }

    /// The worst view of the incident's roots that have not ended, or of them all if all have.
    pub fn view_of(&self, incident: &Incident) -> RootView {
        if matches!(incident.kind, Kind::SilentLoss | Kind::HighLatency) {
            return self.view_by_probes(incident);
        }
        let roots = incident.roots();
        let all_ended = roots.iter().all(|root| root.ended_at.is_some());
        let lasting = roots.iter().filter(|root| all_ended || root.ended_at.is_none());
        let views = lasting
            .map(|root| self.view_of_place(&root.device, root.peer.as_ref().map(|peer| &*peer.device)));
        views.max().unwrap_or(RootView::Blind)
    }

    /// Only probes show such a fault, and its root may be a switch that nothing reads. So it is in view while most of
    /// the hosts that suffered from it still probe.
    fn view_by_probes(&self, incident: &Incident) -> RootView {
        let is_removed = |device: &Name| self.counters.get(device) == Some(&Presence::Removed);
        let mut hosts: HashSet<_> = incident.affected.iter().map(|nic| &nic.device).collect();
        let root = &incident.root.device;
        if is_removed(root) || !hosts.is_empty() && hosts.iter().all(|host| is_removed(host)) {
            return RootView::Removed;
        }
        hosts.retain(|host| !is_removed(host));
        let probing = hosts.iter().filter(|host| self.probes.get(**host) == Some(&true)).count();
        let is_nic = incident.at_fault == Culprit::Host || hosts.contains(root);
        match self.probes.get(root) {
            Some(true) => RootView::Watched,
            None if !is_nic && 2 * probing > hosts.len() => RootView::Watched,
            _ => RootView::Blind,
        }
    }
}

#[derive(Default)]
struct Device {
    /// When it last gave anything but probes, which say nothing of its counters.
    heard_at: Option<Time>,
    probed_at: Option<Time>,
    /// The addresses in the inventory that go by its name.
    targets: usize,
    /// How often its slowest target is due; `None` if it has never had one of its own, as in an InfiniBand fabric.
    interval: Option<Duration>,
}

impl Device {
    fn hear(&mut self, at: Time, batch: &Batch) {
        let values = || batch.named().filter(|(_, sample)| sample.quality != Quality::Gone);
        // Most samples come from switches, and need no look.
        let may_have_probes = matches!(batch.protocol, Protocol::Mesh | Protocol::Scrape | Protocol::File);
        let has_probes = may_have_probes && values().any(|(series, _)| series.signal.is_of_mesh());
        let has_only_probes = has_probes && values().all(|(series, _)| series.signal.is_of_mesh());
        if has_probes {
            self.probed_at = Some(at);
        }
        if !has_only_probes && batch.protocol != Protocol::Mesh {
            self.heard_at = Some(at);
        }
    }
}

/// Follows the records, to tell the [`Presences`].
#[derive(Default)]
pub(crate) struct PresenceLog {
    devices: HashMap<Name, Device>,
    /// The names that each target has gone by since it last answered. One that does not answer after a restart
    /// goes by its address, and is still the device that it was.
    names: HashMap<Name, Vec<Name>>,
    cabling: Arc<[Cable]>,
    longest_interval: Duration,
}

impl PresenceLog {
    pub(crate) fn observe(&mut self, at: Time, input: &Input) {
        match input {
            Input::Batch(batch) => self.devices.entry(batch.device.clone()).or_default().hear(at, batch),
            Input::Reach(reach) => self.follow_target(reach),
            Input::Cabling(cabling) => self.cabling = cabling.clone(),
            Input::Tick | Input::Rules(_) | Input::Silences(_) | Input::Note(_) => {}
        }
    }

    pub(crate) fn follow_target(&mut self, reach: &Reach) {
        self.longest_interval = self.longest_interval.max(reach.interval);
        let names = self.names.entry(reach.target.clone()).or_default();
        if !names.contains(&reach.device) {
            names.push(reach.device.clone());
            let device = self.devices.entry(reach.device.clone()).or_default();
            device.targets += 1;
            device.interval = device.interval.max(Some(reach.interval));
        }
        let outdated = |name: &mut Name| reach.removed || reach.error.is_none() && *name != reach.device;
        for name in names.extract_if(.., outdated) {
            self.devices.entry(name).and_modify(|device| device.targets -= 1);
        }
        if reach.removed {
            self.names.remove(&reach.target);
        }
    }

    pub(crate) fn at(&self, now: Time) -> Presences {
        let mut cabled: Option<HashSet<String>> = None;
        let mut is_cabled = |name: &str| {
            let ends = self.cabling.iter().flat_map(|cable| [&cable.end, &cable.peer]);
            cabled
                .get_or_insert_with(|| ends.map(|end| host_key(&end.device)).collect())
                .contains(&host_key(name))
        };
        let is_recent = |device: &Device, at: Time| {
            now.since(at) <= patience(device.interval.unwrap_or(self.longest_interval))
        };
        let probes = (self.devices.iter())
            .filter_map(|(name, device)| Some((name.clone(), is_recent(device, device.probed_at?))));
        let counters = self.devices.iter().filter_map(|(name, device)| {
            let presence = if device.heard_at.is_some_and(|at| is_recent(device, at)) {
                Presence::Read
            } else if device.targets > 0 || device.interval.is_none() {
                Presence::Silent
            } else if is_cabled(name) {
                // It is like any device that runs no agent: its peers tell of its links.
                return None;
            } else {
                Presence::Removed
            };
            Some((name.clone(), presence))
        });
        Presences { counters: counters.collect(), probes: probes.collect() }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use fabricscope_model::{BatchWriter, PortRef, Signal, Value};
    use serde_json::json;

    use super::*;

    impl PresenceLog {
        pub(crate) fn hear(&mut self, second: i64, device: &str) {
            let batch = BatchWriter::new(device, Protocol::Gnmi).take(None);
            self.observe(Time::from_secs(second), &Input::Batch(batch));
        }

        fn hear_probes(&mut self, second: i64, device: &str) {
            let mut writer = BatchWriter::new(device, Protocol::Scrape);
            writer.sample("eth0", Signal::MeshSent, None, Value::counter(16));
            self.observe(Time::from_secs(second), &Input::Batch(writer.take(None)));
        }

        fn view(&self, second: i64) -> RootView {
            self.at(Time::from_secs(second)).view_of_place("gpu1", Some("leaf1"))
        }
    }

    pub(crate) fn target(device: &str) -> Reach {
        let (target, interval) = (format!("gnmi://{device}").into(), Duration::from_secs(1));
        Reach {
            target,
            device: device.into(),
            error: None,
            removed: false,
            interval,
            labels: Default::default(),
        }
    }

    #[test]
    fn a_host_with_no_agent_is_watched_while_its_switch_is_read() {
        let mut log = PresenceLog::default();
        assert_eq!(log.view(0), RootView::Blind);
        log.hear(0, "leaf1");
        assert_eq!([log.view(10), log.view(60)], [RootView::Watched, RootView::Blind]);
    }

    #[test]
    fn a_host_whose_agent_is_silent_since_a_restart_is_not_watched() {
        let mut log = PresenceLog::default();
        log.follow_target(&target("gpu1"));
        log.follow_target(&Reach {
            device: "10.0.0.1".into(),
            error: Some("timeout".into()),
            ..target("gpu1")
        });
        log.hear(0, "leaf1");
        assert_eq!(log.view(0), RootView::Blind);
    }

    #[test]
    fn a_device_is_removed_only_once_it_has_left_the_cabling_plan_too() {
        let mut log = PresenceLog::default();
        let (end, peer) = (PortRef::new("GPU1.example.net", "eth0"), PortRef::new("leaf1", "Et1"));
        log.observe(Time::default(), &Input::Cabling([Cable::between(end, peer)].into()));
        for removed in [false, true] {
            ["gpu1", "leaf1"]
                .iter()
                .for_each(|device| log.follow_target(&Reach { removed, ..target(device) }));
        }
        assert_eq!(log.view(0), RootView::Blind);
        log.observe(Time::default(), &Input::Cabling([].into()));
        assert_eq!(log.view(0), RootView::Removed);
    }

    #[test]
    fn probes_do_not_vouch_for_counters() {
        let mut log = PresenceLog::default();
        log.hear(0, "gpu1");
        log.hear_probes(60, "gpu1");
        assert_eq!(log.view(60), RootView::Blind);
    }

    #[test]
    fn silent_loss_is_in_view_while_its_victims_probe_whoever_reads_its_root() {
        let hosts = ["gpu1", "gpu2", "gpu3"];
        let view = |log: &PresenceLog, root: &str| {
            let affected =
                hosts.map(|host| json!({ "device": host, "port": "eth0", "hops": 1, "host": true }));
            let incident = json!({
                "id": "loss", "fabric": "default", "kind": "silent_loss", "cause": "shared_switch", "title": "",
                "severity": "warning", "state": "open", "root": { "device": root }, "action": "",
                "started_at": "0", "detected_at": "0", "affected": affected, "evidence": [], "unobserved": [],
            });
            log.at(Time::from_secs(60)).view_of(&serde_json::from_value(incident).unwrap())
        };
        let mut log = PresenceLog::default();
        hosts.iter().chain(&["spine1"]).for_each(|device| log.hear(60, device));
        log.hear_probes(60, "gpu1");
        log.hear_probes(0, "gpu2");
        assert_eq!(view(&log, "spine1"), RootView::Blind);
        log.hear_probes(60, "gpu3");
        assert_eq!([view(&log, "10.0.0.9"), view(&log, "gpu2")], [RootView::Watched, RootView::Blind]);
    }
}
