//! Where a fault that probes found meets a footprint.
//!
//! Its victims are the NICs whose probes crossed it. They probe all over the fabric, so their jobs need not cross it.

use fabricscope_model::{Incident, Kind, Member, Name, host_key};
use hashbrown::{HashMap, HashSet};

use crate::{Footprint, Host};

/// The engine's causes for a whole switch, and for the paths between two leaves.
const SWITCH: &str = "shared_switch";
const PAIR_OF_LEAVES: &str = "shared_leaves";

/// Whether probes alone show this incident.
pub fn is_found_by_probes(incident: &Incident) -> bool {
    matches!(incident.kind, Kind::SilentLoss | Kind::HighLatency)
}

/// Whether the suffering paths share nothing, so that the root is only the NIC that suffers most.
pub fn is_unlocated(incident: &Incident) -> bool {
    is_found_by_probes(incident) && incident.cause == "unknown"
}

/// How the hosts bear on a root that the cabling does not place.
pub(crate) enum Bearing {
    /// The root is the leaf of these hosts, by their places in the footprint.
    Under(Vec<usize>),
    Across,
    Apart,
}

impl Footprint {
    /// Whether the cabling says if the hosts' traffic meets this root.
    pub(crate) fn places(&self, incident: &Incident, root: &Member) -> bool {
        let wiring = &self.wiring;
        let is_whole_link =
            |port: &Name| wiring.link(&root.device, port).is_some_and(|link| wiring.ends(link).count() > 1);
        let is_cabled_spine = || {
            let has_switches =
                wiring.device(&root.device).is_some_and(|id| wiring.switches_at(id).next().is_some());
            has_switches && !wiring.is_leaf(&root.device)
        };
        let is_cabled = root.port.as_ref().map_or_else(is_cabled_spine, is_whole_link);
        let are_paths_known = self.hosts.iter().all(|host| !host.cut_off);
        let is_on_known_paths = is_cabled && are_paths_known && incident.cause != PAIR_OF_LEAVES;
        !is_unlocated(incident) && (wiring.is_at_a_host(root) || is_on_known_paths)
    }

    /// Goes by the leaves of the NICs that suffered.
    pub(crate) fn bearing(&self, incident: &Incident, root: &Member) -> Bearing {
        let root_key = host_key(&root.device);
        let leaves: Vec<_> = self.hosts.iter().map(|host| self.leaves_of(host)).collect();
        let under: Vec<_> = (0..leaves.len()).filter(|&host| leaves[host].contains(&root_key)).collect();
        if incident.cause == SWITCH && !under.is_empty() {
            return Bearing::Under(under);
        }
        let mut hosts_under = HashMap::<&str, usize>::new();
        leaves.iter().flatten().for_each(|leaf| *hosts_under.entry(leaf).or_default() += 1);
        // Hosts that all share a leaf send each other nothing through its uplinks.
        let is_left = |leaf: &str| hosts_under.get(leaf).is_some_and(|&count| count < self.hosts.len());

        let (mut leaves_a_suffering_leaf, mut has_unplaced_victim) = (false, false);
        for victim in &incident.affected {
            let leaf =
                self.wiring.link(&victim.device, &victim.port).and_then(|link| self.wiring.leaf_of(link));
            match leaf.map(|leaf| host_key(leaf)) {
                Some(leaf) => leaves_a_suffering_leaf |= leaf != root_key && is_left(&leaf),
                None => has_unplaced_victim |= self.host_at(&victim.device, Some(&victim.port)).is_some(),
            }
        }
        let is_crossed = match (self.wiring.is_leaf(&root.device), incident.cause.as_str()) {
            (true, PAIR_OF_LEAVES) => is_left(&root_key) && leaves_a_suffering_leaf,
            (true, _) => is_left(&root_key),
            (false, _) => leaves_a_suffering_leaf,
        };
        if is_crossed || (has_unplaced_victim && self.hosts.len() > 1) {
            Bearing::Across
        } else {
            Bearing::Apart
        }
    }

    fn leaves_of(&self, host: &Host) -> HashSet<String> {
        host.links.iter().filter_map(|&link| self.wiring.leaf_of(link)).map(|leaf| host_key(leaf)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fabricscope_engine::{LinkView, PathView, PortView};
    use fabricscope_model::{Affected, PortRef};

    use super::*;
    use crate::fixture::{at, footprint, incident, job, links_of_three_tiers, three_tiers};
    use crate::{Jobs, Part, Way, Wiring};

    /// Loss at a root, from which the hosts of these numbers suffer.
    fn loss(cause: &str, device: &str, port: Option<&str>, victims: &[usize]) -> Incident {
        let victim = |&host: &usize| Affected {
            device: format!("gpu{host}").into(),
            port: format!("to-leaf{}", host.div_ceil(2)).into(),
            hops: 1,
            paused_by: None,
            host: true,
        };
        let affected = victims.iter().map(victim).collect();
        Incident { cause: cause.into(), affected, ..incident("silent_loss", "link", device, port) }
    }

    fn ways<const N: usize>(wiring: &Arc<Wiring>, incident: &Incident, jobs: [&str; N]) -> [Way; N] {
        jobs.map(|hosts| footprint(wiring.clone(), hosts).touch(incident, at(0), at(100)).unwrap().way)
    }

    #[test]
    fn a_bad_nic_does_not_touch_the_jobs_that_only_probe_it() {
        let nic = loss("shared_link", "gpu1", Some("to-leaf1"), &[2, 3, 5]);
        assert_eq!(ways(&three_tiers(), &nic, ["gpu[2-5]", "gpu[1,8]"]), [Way::Elsewhere, Way::Own]);
        let parts = footprint(three_tiers(), "gpu[1,3]").touch(&nic, at(0), at(100)).unwrap().hosts;
        assert_eq!(Vec::from_iter(parts), [(0, Part::Root), (1, Part::Victim)]);
    }

    #[test]
    fn an_uplink_touches_the_jobs_that_leave_its_leaf_whether_or_not_its_port_is_known() {
        for port in [Some("to-spine1"), None] {
            let uplink = loss("shared_link", "leaf1", port, &[1, 2, 3, 5]);
            let jobs = ["gpu[1,4]", "gpu[1-2]", "gpu[3,5]"];
            assert_eq!(ways(&three_tiers(), &uplink, jobs), [Way::Path, Way::Elsewhere, Way::Elsewhere]);
        }
    }

    #[test]
    fn a_leaf_touches_its_own_hosts_and_a_pair_only_the_jobs_under_both() {
        let leaf = loss(SWITCH, "leaf1", None, &[1, 2, 3, 5]);
        assert_eq!(ways(&three_tiers(), &leaf, ["gpu[1-2]", "gpu[3,5]"]), [Way::Own, Way::Elsewhere]);
        let pair = loss(PAIR_OF_LEAVES, "leaf1", None, &[1, 3]);
        let jobs = ["gpu[2,4]", "gpu[1-2]", "gpu[1,5]", "gpu[3,5]"];
        assert_eq!(
            ways(&three_tiers(), &pair, jobs),
            [Way::Path, Way::Elsewhere, Way::Elsewhere, Way::Elsewhere]
        );
    }

    #[test]
    fn loss_that_is_not_located_is_not_put_down_to_the_nic_that_stands_for_it() {
        let everywhere = loss("unknown", "gpu1", Some("to-leaf1"), &[1, 2, 3, 5]);
        assert_eq!(ways(&three_tiers(), &everywhere, ["gpu[3,5]", "gpu[1-2]"]), [Way::Path, Way::Elsewhere]);
    }

    #[test]
    fn a_spine_in_no_cabling_is_named_in_the_jobs_that_leave_a_suffering_leaf() {
        let jobs = Jobs::default();
        let runs = [("across", "gpu[2,4]"), ("one-leaf", "gpu[1-2]"), ("other-pod", "gpu[5,7]")];
        jobs.update(runs.map(|(id, hosts)| job(id, hosts, 0, None)));
        jobs.place((at(0), at(100)), || Some(Wiring::new(&links_of_three_tiers())));
        for spine in ["10.0.0.9", "spine1"] {
            let mut incident = loss(SWITCH, spine, None, &[1, 3]);
            jobs.name_in(&mut incident);
            assert_eq!(Vec::from_iter(incident.jobs.iter().map(|job| &*job.id)), ["across"], "{spine}");
        }
    }

    #[test]
    fn with_no_cabling_first_hops_stand_for_leaves_and_with_none_of_those_the_victims_decide() {
        let wiring = |knows_hops: bool| {
            let nic = |host: usize| {
                let port = PortRef::new(format!("gpu{host}"), format!("to-leaf{}", host.div_ceil(2)));
                let leaf = knows_hops.then(|| format!("10.0.{}.1", host.div_ceil(2)).into());
                let path = PathView {
                    peer: port.clone(),
                    leaf,
                    peer_leaf: None,
                    probes: 30.0,
                    lost: 0.0,
                    rtt_seconds: None,
                    lossy_ratio: 0.005,
                    slow_seconds: 0.0005,
                };
                LinkView::new(PortView { probes: Some([path].into()), ..PortView::new(port, 0) }, None)
            };
            Arc::new(Wiring::new(&Vec::from_iter((1..=8).map(nic))))
        };
        let (spine, jobs) = (loss(SWITCH, "10.0.0.9", None, &[1, 3]), ["gpu[2,4]", "gpu[1-2]", "gpu1"]);
        assert_eq!(ways(&wiring(true), &spine, jobs), [Way::Path, Way::Elsewhere, Way::Elsewhere]);
        assert_eq!(ways(&wiring(false), &spine, jobs), [Way::Elsewhere, Way::Path, Way::Elsewhere]);
        assert_eq!(ways(&wiring(true), &loss(SWITCH, "10.0.1.1", None, &[1, 3]), ["gpu2"]), [Way::Own]);
    }
}
