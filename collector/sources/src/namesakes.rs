//! Keeps apart the devices that report one name, and keeps together the targets of one device.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fabricscope_model::{Fact, FactKey, Name, Protocol, host_key, is_placeholder_name, short_host_name};
use hashbrown::HashMap;

use crate::{Address, Target};

/// What one target says of the device behind it.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    address: Address,
    /// The name as it was reported or given, with its domain.
    called: String,
    /// Whether the inventory gave it, so that it stands.
    is_given: bool,
    keeps_domain: bool,
    chassis: Option<Name>,
    /// Its ports' MAC addresses and GUIDs.
    port_ids: BTreeSet<Name>,
}

impl Claim {
    pub(crate) fn new(target: &Target, reported: &str) -> Self {
        Self {
            address: target.address.clone(),
            called: target.name.as_deref().unwrap_or(reported).trim().to_owned(),
            is_given: target.name.is_some(),
            keeps_domain: target.name.is_some(),
            chassis: None,
            port_ids: BTreeSet::new(),
        }
    }

    pub(crate) fn in_full(self) -> Self {
        Self { keeps_domain: true, ..self }
    }

    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        self.called == other.called
    }

    /// Takes what a batch's facts say of the hardware. Returns whether any of that is news.
    pub(crate) fn learn(&mut self, facts: &[Fact]) -> bool {
        let mut news = false;
        for Fact { key, value, .. } in facts.iter().filter(|fact| !fact.value.is_empty()) {
            news |= match key {
                FactKey::ChassisId => self.chassis.replace(value.clone()).as_ref() != Some(value),
                FactKey::Mac | FactKey::Guid => self.port_ids.insert(value.clone()),
                _ => false,
            };
        }
        news
    }

    /// The name that it has while no other device shares it.
    fn plain_name(&self) -> &str {
        if self.keeps_domain { &self.called } else { short_host_name(&self.called) }
    }

    fn domain(&self) -> Option<String> {
        Some(self.called[short_host_name(&self.called).len()..].to_lowercase())
            .filter(|rest| !rest.is_empty())
    }

    fn is_at_host_of(&self, other: &Self) -> bool {
        self.address.host() == other.address.host()
    }

    /// Whether the hardware's ids show one device or two, if both have the same kind of id.
    fn has_hardware_of(&self, other: &Self) -> Option<bool> {
        let by_chassis =
            self.chassis.as_ref().zip(other.chassis.as_ref()).map(|(a, b)| a.eq_ignore_ascii_case(b));
        let have_ports = !self.port_ids.is_empty() && !other.port_ids.is_empty();
        by_chassis.or(have_ports.then(|| !self.port_ids.is_disjoint(&other.port_ids)))
    }

    fn is_same_device(&self, other: &Self) -> bool {
        let protocols = [self, other].map(|claim| claim.address.protocol());
        // A host may have both an agent and a node_exporter; a switch has one server for each protocol.
        let two_ways = protocols[0] != protocols[1] || protocols[0] == Protocol::Scrape;
        let one_host = self.is_at_host_of(other);
        if (self.is_given && other.is_given) || (two_ways && one_host && !is_loopback(self.address.host())) {
            return true;
        }
        if let Some(same) = self.has_hardware_of(other) {
            return same;
        }
        if self.domain().zip(other.domain()).is_some_and(|(a, b)| a != b) {
            return false;
        }
        let name_suffices = protocols[0] != protocols[1] && !is_placeholder_name(&self.called);
        name_suffices || (two_ways && one_host)
    }
}

/// Tunnels and simulators put many devices there.
fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The name that a target's device is to have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) name: Name,
    /// Whether it is not its plain name, since another device has that too.
    pub(crate) is_changed: bool,
    /// Whether the inventory has given its name to other hardware too.
    pub(crate) is_merged: bool,
}

/// Every running target's claim and verdict, by the key of its name and then by its address.
#[derive(Default)]
pub(crate) struct Namesakes(HashMap<String, BTreeMap<Name, (Claim, Verdict)>>);

impl Namesakes {
    /// Takes a claim, and names anew all the devices that share its name. The order of claims does not matter.
    pub(crate) fn enter(&mut self, target: &Name, claim: &Claim) {
        let rivals = self.0.entry(host_key(&claim.called)).or_default();
        let verdict = Verdict { name: claim.plain_name().into(), is_changed: false, is_merged: false };
        rivals.insert(target.clone(), (claim.clone(), verdict));
        let claims: Vec<_> = rivals.values().map(|(claim, _)| claim).collect();
        let verdicts = verdicts(&claims);
        rivals.values_mut().zip(verdicts).for_each(|((_, old), new)| *old = new);
    }

    /// The others keep their names, since a target that is edited leaves for a moment.
    pub(crate) fn leave(&mut self, target: &Name, claim: &Claim) {
        let key = host_key(&claim.called);
        self.0.get_mut(&key).map(|rivals| rivals.remove(target));
        if self.0.get(&key).is_some_and(BTreeMap::is_empty) {
            self.0.remove(&key);
        }
    }

    pub(crate) fn verdict(&self, target: &Name, claim: &Claim) -> Option<&Verdict> {
        Some(&self.0.get(&host_key(&claim.called))?.get(target)?.1)
    }
}

/// The claims of each device, and for each claim the position of its device.
fn devices<'c>(claims: &[&'c Claim]) -> (Vec<Vec<&'c Claim>>, Vec<usize>) {
    let mut devices = Vec::<Vec<&Claim>>::new();
    let place = |&claim: &&'c Claim| {
        let fitting =
            (0..devices.len()).filter(|&at| devices[at].iter().all(|known| known.is_same_device(claim)));
        let at = fitting.min_by_key(|&at| !devices[at][0].is_at_host_of(claim)).unwrap_or(devices.len());
        devices.resize_with(devices.len().max(at + 1), Vec::new);
        devices[at].push(claim);
        at
    };
    let places = claims.iter().map(place).collect();
    (devices, places)
}

fn verdicts(claims: &[&Claim]) -> Vec<Verdict> {
    let (devices, places) = devices(claims);
    let mut domains = HashMap::<_, usize>::new();
    let domain_of = |device: &[&Claim]| device.iter().find_map(|claim| claim.domain());
    devices.iter().for_each(|device| *domains.entry(domain_of(device)).or_default() += 1);
    let verdict = |(claim, at): (&&Claim, usize)| {
        let device = &devices[at];
        let is_changed = devices.len() > 1 && device.iter().all(|claim| !claim.is_given);
        let short = short_host_name(&device[0].called);
        let name = match domain_of(device) {
            _ if !is_changed => claim.plain_name().to_owned(),
            Some(domain) if domains[&Some(domain.clone())] == 1 => format!("{short}{domain}"),
            _ => format!("{short}@{}", device[0].address.device_name()),
        };
        let other_chassis =
            |other: &&Claim| other.chassis.is_some() && claim.has_hardware_of(other) == Some(false);
        let is_merged = claim.is_given && claim.chassis.is_some() && device.iter().any(other_chassis);
        Verdict { name: name.into(), is_changed, is_merged }
    };
    claims.iter().zip(places).map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is an address, the name (`=` before one that the inventory gives) and perhaps a chassis id.
    fn names(lines: &[&str]) -> Vec<String> {
        let claim = |line: &&str| {
            let words: Vec<_> = line.split(' ').collect();
            let name = words[1].strip_prefix('=').map(Into::into);
            let claim = Claim::new(&Target { name, ..Target::new(words[0].parse().unwrap()) }, words[1]);
            (Name::from(words[0]), Claim { chassis: words.get(2).map(|&id| id.into()), ..claim })
        };
        let claims: Vec<_> = lines.iter().map(claim).collect();
        let [forwards, backwards] = [claims.clone(), claims.iter().rev().cloned().collect()].map(|order| {
            let mut namesakes = Namesakes::default();
            order.iter().for_each(|(target, claim)| namesakes.enter(target, claim));
            let name =
                |(target, claim): &(Name, Claim)| namesakes.verdict(target, claim).unwrap().name.to_string();
            claims.iter().map(name).collect::<Vec<_>>()
        });
        assert_eq!(forwards, backwards);
        forwards
    }

    #[test]
    fn namesakes_are_told_apart_by_domain_or_else_by_address() {
        assert_eq!(names(&["gnmi://a leaf01.pod1", "snmp://b leaf01.pod2"]), ["leaf01.pod1", "leaf01.pod2"]);
        assert_eq!(names(&["gnmi://a sonic", "gnmi://b sonic"]), ["sonic@a:9339", "sonic@b:9339"]);
        assert_eq!(names(&["gnmi://a leaf01 A", "snmp://b leaf01 B"]), ["leaf01@a:9339", "leaf01@b:161"]);
        assert_eq!(
            names(&["http://a:1 localhost", "http://b:1 localhost"]),
            ["localhost@a:1", "localhost@b:1"]
        );
    }

    #[test]
    fn one_device_that_is_read_in_two_ways_stays_one() {
        for pair in [
            ["gnmi://a leaf01", "snmp://192.0.2.1 leaf01.pod1"],
            ["gnmi://a leaf01 A", "gnmi://b leaf01 A"],
            ["gnmi://a leaf01 A", "snmp://a leaf01 B"],
            ["http://a:9100 leaf01", "http://a:9780 leaf01"],
            ["gnmi://a =leaf01 A", "gnmi://b =leaf01 B"],
        ] {
            assert_eq!(names(&pair), ["leaf01"; 2], "{pair:?}");
        }
        let both_twice = ["gnmi://a sonic", "gnmi://b sonic", "snmp://a sonic", "snmp://b sonic"];
        assert_eq!(names(&both_twice), ["sonic@a:9339", "sonic@b:9339"].repeat(2));
    }

    #[test]
    fn the_inventorys_name_stands_and_the_namesake_gives_way() {
        assert_eq!(names(&["gnmi://a =leaf01", "gnmi://b leaf01"]), ["leaf01", "leaf01@b:9339"]);
    }
}
