//! How an incident touches a footprint.

use std::collections::BTreeMap;

use fabricscope_model::{
    Culprit, Incident, Kind, MEMBERS_LISTED, Member, Time, VICTIMS_LISTED, host_key, port_key,
};

use crate::Footprint;
use crate::probed::{Bearing, is_found_by_probes};
use crate::wiring::{DeviceId, LinkId};

fabricscope_model::words! {
    /// A host's part in an incident.
    pub enum Part as "part" {
        Root = "root", "The fault is in the host or on one of its links.";
        Victim = "victim", "The host suffered from a fault elsewhere, or from the traffic.";
    }
}

fabricscope_model::words! {
    /// Where an incident meets some hosts, the farthest first.
    pub enum Way as "way" {
        Elsewhere = "elsewhere", "It is on no known path between them.";
        Path = "path", "It is on a path between them.";
        Spread = "spread", "It spread to their own links.";
        Own = "own", "It is in one of them, on one of their links, or in a switch that they are cabled to.";
    }
}

/// How one incident touches one footprint.
#[derive(Debug)]
pub struct Touch {
    /// The closest way in which it does.
    pub way: Way,
    /// The root that is closest to the hosts, with its own start and end.
    pub root: Member,
    /// The hosts that it reaches, by their places in [`Footprint::hosts`].
    pub hosts: BTreeMap<usize, Part>,
}

/// Whether the fault may be the host's, where it is on the host's link. A congested link is sound, and so is one
/// that a faulty switch feeds.
fn is_local(incident: &Incident) -> bool {
    match incident.at_fault {
        Culprit::Unknown => incident.kind != Kind::Congestion,
        Culprit::Host | Culprit::Link => true,
        Culprit::Switch | Culprit::Traffic => false,
    }
}

impl Footprint {
    /// How `incident` touches the footprint between two times. `None` if it had no fault then.
    pub fn touch(&self, incident: &Incident, from: Time, to: Time) -> Option<Touch> {
        let (mut hosts, mut closest) = (BTreeMap::new(), None::<(Way, Member)>);
        for root in incident.roots().into_iter().filter(|root| root.overlaps(from, to)) {
            let way = self.meet_root(incident, &root, &mut hosts);
            if closest.as_ref().is_none_or(|(best, _)| way > *best) {
                closest = Some((way, root));
            }
        }
        let (mut way, root) = closest?;
        let only_probed_it = is_found_by_probes(incident) && way == Way::Elsewhere;
        for victim in incident.affected.iter().filter(|_| !only_probed_it) {
            if let Some(host) = self.host_at(&victim.device, Some(&victim.port)) {
                hosts.entry(host).or_insert(Part::Victim);
                // Such a fault stays where it is, and only probes went to it.
                way = if is_found_by_probes(incident) { way } else { way.max(Way::Spread) };
            } else if self.is_on_path(self.wiring.link(&victim.device, &victim.port)) {
                way = way.max(Way::Path);
            }
        }
        // Two swapped cables are one incident, which names the second only in its evidence.
        let mut others = incident.evidence.iter().filter(|_| incident.kind == Kind::Miscabled);
        if others.any(|one| {
            one.port
                .as_ref()
                .and_then(|port| self.wiring.link(&one.device, port))
                .is_some_and(|link| self.has_link(link))
        }) {
            way = way.max(Way::Path);
        }
        Some(Touch { way, root, hosts })
    }

    fn meet_root(&self, incident: &Incident, root: &Member, hosts: &mut BTreeMap<usize, Part>) -> Way {
        if is_found_by_probes(incident) && !self.places(incident, root) {
            return self.meet_unplaced_root(incident, root, hosts);
        }
        let mut way = Way::Elsewhere;
        for (device, port) in root.ends() {
            if let Some(host) = self.host_at(device, port.map(|port| &**port)) {
                let part = if is_local(incident) { Part::Root } else { Part::Victim };
                hosts.entry(host).and_modify(|known| *known = part.min(*known)).or_insert(part);
                way = Way::Own;
            } else if self.is_on_path(port.and_then(|port| self.wiring.link(device, port))) {
                way = way.max(Way::Path);
            }
        }
        // The port that is named for a switch which does not mark is only its deepest queue.
        let is_whole_switch = root.port.is_none() || incident.kind == Kind::EcnNotMarking;
        let switch = self.wiring.device(&root.device).filter(|switch| self.switches.contains(switch));
        if let Some(switch) = switch.filter(|_| is_whole_switch) {
            way = way.max(Way::Path);
            for host in self.hosts_under(switch) {
                hosts.entry(host).or_insert(Part::Victim);
                way = Way::Own;
            }
        }
        way
    }

    fn meet_unplaced_root(
        &self,
        incident: &Incident,
        root: &Member,
        hosts: &mut BTreeMap<usize, Part>,
    ) -> Way {
        match self.bearing(incident, root) {
            Bearing::Under(under) => {
                under.into_iter().for_each(|host| _ = hosts.entry(host).or_insert(Part::Victim));
                Way::Own
            }
            Bearing::Across => Way::Path,
            Bearing::Apart => Way::Elsewhere,
        }
    }

    fn is_on_path(&self, link: Option<LinkId>) -> bool {
        link.is_some_and(|link| self.path_links.contains(&link))
    }

    fn hosts_under(&self, switch: DeviceId) -> impl Iterator<Item = usize> {
        self.wiring.links_of(switch).iter().filter_map(|link| self.host_by_link.get(link).copied())
    }

    /// The host that has this port, or faces it. An incident may name a host that the wiring has since lost.
    pub(crate) fn host_at(&self, device: &str, port: Option<&str>) -> Option<usize> {
        let by_link = port.and_then(|port| self.host_by_link.get(&self.wiring.link(device, port)?));
        let by_name = || {
            let &position = self.host_by_key.get(&host_key(device))?;
            let host = &self.hosts[position];
            let is_namesake =
                host.device.zip(self.wiring.device(device)).is_some_and(|(ours, its)| ours != its);
            let is_other_nic = host
                .seat
                .port
                .as_deref()
                .zip(port)
                .is_some_and(|(ours, its)| port_key(ours) != port_key(its));
            (!is_namesake && !is_other_nic).then_some(position)
        };
        by_link.copied().or_else(by_name)
    }
}

impl Touch {
    /// Which of an incident's lists is cut short, so that hosts that are missing from it are not cleared.
    pub fn cut_list(incident: &Incident) -> Option<&'static str> {
        let victims = (incident.affected.len() >= VICTIMS_LISTED).then_some("victims");
        victims.or((incident.members.len() >= MEMBERS_LISTED).then_some("roots"))
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Affected;

    use super::*;
    use crate::Seat;
    use crate::fixture::{at, footprint, incident, rails, three_tiers};

    fn touch(footprint: &Footprint, incident: &Incident) -> (Way, Vec<(usize, Part)>) {
        let touch = footprint.touch(incident, at(0), at(100)).unwrap();
        (touch.way, touch.hosts.into_iter().collect())
    }

    #[test]
    fn a_spine_link_touches_only_hosts_whose_paths_cross_it() {
        let errors = incident("link_errors", "link", "spine1", Some("to-leaf1"));
        assert_eq!(touch(&footprint(three_tiers(), "gpu[1,3]"), &errors), (Way::Path, vec![]));
        assert_eq!(touch(&footprint(three_tiers(), "gpu[1-2]"), &errors).0, Way::Elsewhere);
        assert_eq!(touch(&footprint(three_tiers(), "gpu[5,7]"), &errors).0, Way::Elsewhere);
    }

    #[test]
    fn the_hosts_of_a_faulty_switch_are_its_victims() {
        let hosts = footprint(three_tiers(), "gpu[1-3]");
        let whole = incident("device_down", "switch", "leaf1", None);
        assert_eq!(touch(&hosts, &whole), (Way::Own, vec![(0, Part::Victim), (1, Part::Victim)]));
        let one_port = incident("pause_storm", "switch", "leaf1", Some("to-gpu2"));
        assert_eq!(touch(&hosts, &one_port), (Way::Own, vec![(1, Part::Victim)]));
        let cable = incident("link_flap", "link", "leaf1", Some("to-gpu2"));
        assert_eq!(touch(&hosts, &cable), (Way::Own, vec![(1, Part::Root)]));
    }

    #[test]
    fn a_storm_elsewhere_touches_the_paths_that_it_holds() {
        let mut storm = incident("pause_storm", "host", "gpu4", Some("to-leaf2"));
        let (device, port) = ("spine1".into(), "to-leaf2".into());
        storm.affected.push(Affected { device, port, hops: 2, paused_by: None, host: false });
        assert_eq!(touch(&footprint(three_tiers(), "gpu[1,3]"), &storm).0, Way::Path);
    }

    #[test]
    fn one_nic_is_not_touched_by_the_fault_of_another() {
        let seat = Seat { host: "gpu1".into(), port: Some("to-leaf1".into()) };
        let one = Footprint::new(rails(), vec![seat]);
        assert_eq!(touch(&one, &incident("link_flap", "link", "gpu1", Some("to-leaf2"))).0, Way::Elsewhere);
        assert_eq!(touch(&one, &incident("link_flap", "link", "gpu1", Some("to-leaf1"))).0, Way::Own);
    }
}
