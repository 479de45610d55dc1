//! "Which hosts are themselves at fault?", for a scheduler that will act on the answer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use fabricscope_jobs::{DeviceId, Effect, Footprint, Seat, Wiring};
use fabricscope_model::{
    Culprit, HostList, Incident, Kind, Member, Name, Severity, Time, natural_order, port_key, printable,
};
use serde::{Deserialize, Serialize};

use crate::Observed;
use crate::why::{Sight, Unseen};

/// By default the list is refused past this many hosts, or this share of them if that is more.
const MOST_HOSTS: usize = 8;
const MOST_HOSTS_RATIO: f64 = 0.05;
/// Links to this many hosts that are faulty at once point to the switch or the rail that they share.
const FEWEST_SHARING: usize = 3;

/// What is asked.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// Only these hosts, which are then named as they are here. The cap still counts all.
    pub hosts: Option<HostList>,
    /// The cap, in place of the default.
    pub max: Option<usize>,
    /// The instant; by default the last that is known.
    pub to: Option<Time>,
}

/// A host and its fault. The JSON form of these types is published.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    /// The host.
    pub host: String,
    /// What is wrong with it, on one line.
    pub reason: String,
    /// The incident's id.
    pub incident: String,
}

/// The answer.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DrainList {
    /// The hosts to drain.
    pub hosts: Vec<Drain>,
    /// Hosts that have a fault and are not listed, each with the reason for that. They are not known to be sound.
    pub withheld: Vec<Drain>,
    /// The hosts that were asked for and are not being observed.
    pub unobserved: Vec<Unseen>,
    /// Why no list is given at all.
    pub refusal: Option<String>,
}

/// A fault at a host, or on its link.
struct Fault {
    incident: Arc<Incident>,
    root: Member,
    host: Name,
    nic: Option<Name>,
    switch: Option<DeviceId>,
}

impl Fault {
    fn of(wiring: &Wiring, incident: &Arc<Incident>, root: Member) -> Option<Self> {
        let is_switch = |name: &Name| wiring.device(name).map(|device| wiring.is_switch(device));
        let (host, nic) = root.ends().find(|(device, _)| is_switch(device) == Some(false))?;
        // Between two hosts, a fault of the link could be either's.
        if incident.at_fault == Culprit::Link
            && root.ends().filter(|end| is_switch(end.0) == Some(false)).count() > 1
        {
            return None;
        }
        let switch = root
            .ends()
            .filter_map(|(device, _)| wiring.device(device))
            .find(|&device| wiring.is_switch(device));
        Some(Self { incident: incident.clone(), host: host.clone(), nic: nic.cloned(), switch, root })
    }

    fn reason(&self) -> String {
        let Incident { kind, cause, .. } = &*self.incident;
        let cause = if cause == "unknown" { String::new() } else { format!(" ({cause})") };
        let nic = self.nic.as_ref().map(|nic| format!(" on {nic}")).unwrap_or_default();
        let far = self.root.ends().find(|(device, _)| **device != self.host);
        let far = far
            .and_then(|(device, port)| Some(format!(", cabled to {device} {}", port?)))
            .unwrap_or_default();
        printable(&format!("{kind}{cause}{nic}{far}"))
    }
}

/// Whether the incident is a ticket that does harm, and that mending a host or its cable would end.
fn is_worth_a_drain(incident: &Incident) -> bool {
    let does_harm = Effect::of(incident).is_some_and(|effect| effect > Effect::Risk);
    let is_local = matches!(incident.at_fault, Culprit::Host | Culprit::Link);
    incident.severity > Severity::Info && incident.merged_into.is_none() && does_harm && is_local
}

/// What several hosts' faulty links have in common.
#[derive(PartialEq, Eq, Hash)]
enum Shared {
    Switch(DeviceId),
    /// The NICs of one name, on hosts that have several.
    Rail(Kind, String),
    Incident(String),
}

impl Shared {
    fn of(wiring: &Wiring, fault: &Fault) -> Vec<Self> {
        let has_rails = wiring.device(&fault.host).is_some_and(|host| wiring.links_of(host).len() > 1);
        let rail = fault
            .nic
            .as_ref()
            .filter(|_| has_rails)
            .map(|nic| Self::Rail(fault.incident.kind, port_key(nic)));
        let group = Some(Self::Incident(fault.incident.id.clone()));
        match fault.incident.at_fault {
            Culprit::Link => [fault.switch.map(Self::Switch), rail, group].into_iter().flatten().collect(),
            // Hosts that are silent, with no link, look the same as a switch that has shut its ports.
            _ if fault.incident.kind == Kind::DeviceDown => Vec::from_iter(group),
            _ => Vec::new(),
        }
    }

    fn name(&self, wiring: &Wiring) -> String {
        match self {
            Self::Switch(switch) => format!("the switch {}", wiring.name(*switch)),
            Self::Rail(..) => "their rail".into(),
            Self::Incident(_) => "something that they share".into(),
        }
    }
}

impl Observed<'_> {
    /// The hosts that are at fault at one instant.
    pub fn drain_list(&self, question: &Question) -> DrainList {
        let at = question.to.unwrap_or(self.now).min(self.now);
        let refused = |why: String| DrainList { refusal: Some(why), ..DrainList::default() };
        if let Some(why) = self.abstention {
            return refused(why.into());
        }
        if !self.coverage.hears_any(at) {
            return refused("No device was being read at that time".into());
        }
        let mut list = self.faulty_hosts(at);
        let most =
            question.max.unwrap_or(MOST_HOSTS.max((MOST_HOSTS_RATIO * self.wiring.hosts() as f64) as usize));
        if list.hosts.len() > most {
            let count = list.hosts.len();
            return refused(format!(
                "{count} hosts seem to be at fault, and the cap is {most}. Look for what they share, or raise --max"
            ));
        }
        question.hosts.iter().for_each(|hosts| self.narrow(&mut list, hosts, at));
        list
    }

    fn faulty_hosts(&self, at: Time) -> DrainList {
        let (wiring, mut faults) = (&*self.wiring, Vec::new());
        let mut incidents = self.fabric.incidents();
        incidents.retain(|incident| is_worth_a_drain(incident));
        incidents.sort_by_key(|incident| std::cmp::Reverse(incident.severity));
        for incident in &incidents {
            let lasting = incident.roots().into_iter().filter(|root| root.overlaps(at, at));
            faults.extend(lasting.filter_map(|root| Fault::of(wiring, incident, root)));
        }
        let mut sharers = HashMap::<Shared, HashSet<&Name>>::new();
        for fault in &faults {
            for shared in Shared::of(wiring, fault) {
                sharers.entry(shared).or_default().insert(&fault.host);
            }
        }

        let (mut listed, mut withheld) = (BTreeMap::new(), BTreeMap::new());
        for fault in &faults {
            let shared =
                Shared::of(wiring, fault).into_iter().find(|shared| sharers[shared].len() >= FEWEST_SHARING);
            let shared = shared.map(|shared| {
                format!("{} hosts have it, which points to {}", sharers[&shared].len(), shared.name(wiring))
            });
            let silenced =
                fault.incident.silenced_by.as_ref().map(|_| "a maintenance window covers it".to_owned());
            let (hosts, reason) = match silenced.or(shared) {
                Some(why) => (&mut withheld, format!("{}; {why}", fault.reason())),
                None => (&mut listed, fault.reason()),
            };
            let drain = Drain { host: fault.host.to_string(), reason, incident: fault.incident.id.clone() };
            hosts.entry(natural_order(&fault.host)).or_insert(drain);
        }
        withheld.retain(|host, _| !listed.contains_key(host));
        DrainList {
            hosts: listed.into_values().collect(),
            withheld: withheld.into_values().collect(),
            ..DrainList::default()
        }
    }

    fn narrow(&self, list: &mut DrainList, hosts: &HostList, at: Time) {
        let footprint = Footprint::new(self.wiring.clone(), Seat::all(hosts));
        let asked: HashMap<_, _> =
            footprint.hosts.iter().filter_map(|host| Some((host.device?, &host.seat.host))).collect();
        for drains in [&mut list.hosts, &mut list.withheld] {
            drains.retain_mut(|drain| {
                let name = self.wiring.device(&drain.host).and_then(|device| asked.get(&device));
                name.inspect(|name| drain.host.clone_from(name)).is_some()
            });
        }
        let mut sight = Sight::new(self, &footprint, (at, at));
        for host in
            footprint.hosts.iter().filter(|host| list.hosts.iter().all(|drain| drain.host != host.seat.host))
        {
            list.unobserved
                .extend(sight.of_host(host).map(|text| Unseen { host: host.seat.host.clone(), text }));
        }
    }
}
