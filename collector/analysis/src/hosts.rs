//! "Is it the network?", for a list of hosts and a window of time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{
    Culprit, HostList, Incident, Kind, MEMBERS_LISTED, Member, Name, PortRef, Severity, Signal, Time,
    VICTIMS_LISTED, host_key, natural_order, port_key,
};
use fabricscope_pipeline::{Fabric, LinkView};
use serde::{Deserialize, Serialize};

use crate::replay::Reviewed;
use crate::{Coverage, ranked};

/// Without one of these, the commonest faults of a lossless fabric leave no trace.
const BACK_PRESSURE: [Signal; 7] = [
    Signal::PfcRxFrames,
    Signal::PfcTxFrames,
    Signal::PfcRxPauseSeconds,
    Signal::PfcTxPauseSeconds,
    Signal::PauseRxFrames,
    Signal::PauseTxFrames,
    Signal::IbXmitWaitTicks,
];

fabricscope_model::words! {
    /// Whether the network troubled the hosts.
    pub enum Answer as "answer" {
        Yes = "yes", "A warning or critical incident touched at least one of them.";
        No = "no", "All were observed throughout, and no such incident touched them.";
        CannotTell = "cannot_tell", "No such incident is known, and not all were observed throughout.";
    }
}

fabricscope_model::words! {
    /// A host's part in an incident.
    pub enum Part as "part" {
        Root = "root", "The fault is in the host, on one of its links or in the switch that it is cabled to.";
        Victim = "victim", "The host suffered from a fault elsewhere.";
    }
}

/// The answer and its grounds. Its JSON form is published.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostVerdict {
    /// The answer.
    pub answer: Answer,
    /// The start of the window.
    pub from: Time,
    /// Its end.
    pub to: Time,
    /// Each host that an incident touched, once for each incident.
    pub touched: Vec<Touched>,
    /// Those incidents.
    pub incidents: Vec<Arc<Incident>>,
    /// The hosts that were not observed throughout.
    pub unobserved: Vec<Unseen>,
}

/// A host that an incident touched.
#[derive(Debug, Serialize, Deserialize)]
pub struct Touched {
    /// The host, as it was asked for.
    pub host: String,
    /// Its part.
    pub part: Part,
    /// The incident's id.
    pub incident: String,
}

/// A host that was not observed throughout.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unseen {
    /// The host, as it was asked for.
    pub host: String,
    /// What is missing, in plain words.
    pub text: String,
}

/// The ports that face each device, by the device's name as a scheduler may spell it.
type Cabling = HashMap<String, (Name, Vec<PortRef>)>;

/// What is known of a fabric, live or replayed.
pub struct Observed<'a> {
    /// Its incidents and latest values.
    pub fabric: &'a Fabric,
    /// Its links.
    pub links: &'a [LinkView],
    /// When each device was heard.
    pub coverage: &'a Coverage,
    /// The clock, or the end of the replay.
    pub now: Time,
    /// Whether a collector is running on it.
    pub live: bool,
    /// Why this collector gives no verdict on the fabric, if another does.
    pub abstention: Option<&'a str>,
}

impl Reviewed {
    /// Judges a window, which by default is all that was replayed.
    pub fn verdict(
        &self,
        hosts: &HostList,
        from: Option<Time>,
        to: Option<Time>,
    ) -> Result<HostVerdict, String> {
        let Self { fabric, coverage, past } = self;
        let observed =
            Observed { fabric, links: &past.links, coverage, now: past.to, live: false, abstention: None };
        observed.verdict(hosts, past.window(from, to))
    }
}

impl Observed<'_> {
    /// Judges a window. It is an error if that ends before it starts.
    pub fn verdict(&self, hosts: &HostList, (from, to): (Time, Time)) -> Result<HostVerdict, String> {
        if from > to {
            return Err(format!("from: {from} is after the end of the window, {to}"));
        }
        if let Some(why) = self.abstention {
            let unobserved =
                hosts.names().iter().map(|host| Unseen { host: host.clone(), text: why.into() }).collect();
            let (touched, incidents) = Default::default();
            return Ok(HostVerdict { answer: Answer::CannotTell, from, to, touched, incidents, unobserved });
        }

        let cabling = cabling(self.links);
        let (mut touched, mut incidents, mut too_wide) = (Vec::new(), Vec::new(), None);
        let all = ranked(self.fabric.incidents(), self.live);
        for incident in all.iter().filter(|incident| incident.severity > Severity::Info) {
            let during = incident.started_at <= to && incident.ended_at.unwrap_or(self.now) >= from;
            if during && incident.kind != Kind::TelemetryLost {
                let found = touched_by(incident, hosts, &cabling, from, to);
                incidents.extend((!found.is_empty()).then(|| incident.clone()));
                touched.extend(found);
                too_wide = too_wide.or(cut_list(incident).map(|list| (&incident.id, list)));
            }
        }
        touched.sort_by_cached_key(|touch| (touch.part, natural_order(&touch.host)));

        let mut unobserved = self.unobserved(hosts, &cabling, from, to);
        if let Some((id, list)) = too_wide {
            let text = format!("incident {id} has more {list} than it lists");
            let settled: HashSet<_> = touched
                .iter()
                .map(|one| one.host.clone())
                .chain(unobserved.iter().map(|one| one.host.clone()))
                .collect();
            let rest = hosts.names().iter().filter(|host| !settled.contains(*host));
            unobserved.extend(rest.map(|host| Unseen { host: host.clone(), text: text.clone() }));
        }
        let answer = match (touched.is_empty(), unobserved.is_empty()) {
            (false, _) => Answer::Yes,
            (true, true) => Answer::No,
            (true, false) => Answer::CannotTell,
        };
        Ok(HostVerdict { answer, from, to, touched, incidents, unobserved })
    }

    /// A host is observed through its own agent, or through all the switches that it is cabled to.
    fn unobserved(&self, hosts: &HostList, cabling: &Cabling, from: Time, to: Time) -> Vec<Unseen> {
        let devices = self.fabric.table.snapshot();
        let devices: HashMap<_, _> = devices.iter().map(|device| (&device.name, device)).collect();
        let mut judged = HashMap::<Name, Option<String>>::new();
        let mut blindness = |device: &Name| {
            let judge = || match self.coverage.first_gap(device, from, to) {
                Some((start, end)) => {
                    Some(format!("no data from {} to {} UTC", date_time(start), date_time(end)))
                }
                None => (devices.get(device))
                    .filter(|device| {
                        !device.readings().any(|one| BACK_PRESSURE.contains(&one.series().signal))
                    })
                    .map(|_| "no pause or credit counters".to_owned()),
            };
            judged.entry(device.clone()).or_insert_with(judge).clone()
        };
        let mut missing = |host: &str| {
            let Some((device, facing)) = cabling.get(&host_key(host)) else {
                let unknown = "not monitored, and no switch or cabling file names it";
                return Some(if cabling.is_empty() { "no data at all" } else { unknown }.to_owned());
            };
            let own = blindness(device)?;
            let switches: BTreeSet<_> = facing.iter().map(|port| &port.device).collect();
            if switches.is_empty() {
                return Some(own);
            }
            let (switch, why) = switches.into_iter().find_map(|switch| Some((switch, blindness(switch)?)))?;
            Some(if why == own {
                format!("{why}, nor from its switch")
            } else {
                format!("{own}; {switch} gave {why}")
            })
        };
        hosts
            .names()
            .iter()
            .filter_map(|host| Some(Unseen { text: missing(host)?, host: host.clone() }))
            .collect()
    }
}

fn cabling(links: &[LinkView]) -> Cabling {
    let mut cabling = Cabling::new();
    for LinkView { end, peer } in links {
        let back = peer.as_ref().map(|peer| (peer, Some(end)));
        for (port, peer) in std::iter::once((end, peer.as_ref())).chain(back) {
            let host =
                cabling.entry(host_key(&port.device)).or_insert_with(|| (port.device.clone(), Vec::new()));
            host.1.extend(peer.map(|peer| PortRef::new(peer.device.clone(), peer.port.clone())));
        }
    }
    cabling
}

/// As `2026-09-21 14:13:20`.
fn date_time(time: Time) -> String {
    time.floor(Duration::from_secs(1)).to_string().replace('T', " ").replace('Z', "")
}

/// Which of an incident's lists is cut short, so that a host missing from it is not cleared.
fn cut_list(incident: &Incident) -> Option<&'static str> {
    let victims = (incident.affected.len() >= VICTIMS_LISTED).then_some("victims");
    victims.or((incident.members.len() >= MEMBERS_LISTED).then_some("roots"))
}

/// A congested link is sound: the traffic is at fault, and draining its host would mend nothing.
fn is_traffic(incident: &Incident) -> bool {
    match incident.at_fault {
        Culprit::Unknown => incident.kind == Kind::Congestion,
        culprit => culprit == Culprit::Traffic,
    }
}

fn touched_by(
    incident: &Incident,
    hosts: &HostList,
    cabling: &Cabling,
    from: Time,
    to: Time,
) -> Vec<Touched> {
    let mut roots = incident.roots();
    roots.retain(|root| root.overlaps(from, to));
    let root_devices: HashSet<_> =
        roots.iter().flat_map(Member::ends).map(|(device, _)| host_key(device)).collect();
    let root_places: HashSet<_> =
        roots.iter().map(|root| (&root.device, root.port.as_deref().map(port_key))).collect();
    let victims: HashSet<_> = incident.affected.iter().map(|victim| host_key(&victim.device)).collect();
    let held: HashSet<_> =
        incident.affected.iter().map(|victim| (&victim.device, port_key(&victim.port))).collect();
    let part = |host: &str| {
        let key = host_key(host);
        let facing = cabling.get(&key).map_or(&[][..], |(_, facing)| facing);
        let faces_root = |port: &PortRef| {
            [None, Some(port_key(&port.port))]
                .into_iter()
                .any(|key| root_places.contains(&(&port.device, key)))
        };
        let on_root_link = root_devices.contains(&key) || facing.iter().any(faces_root);
        let victim = victims.contains(&key)
            || facing.iter().any(|port| held.contains(&(&port.device, port_key(&port.port))));
        let at_fault = on_root_link && !is_traffic(incident);
        at_fault.then_some(Part::Root).or((on_root_link || victim).then_some(Part::Victim))
    };
    let touch = |host: &String| {
        Some(Touched { part: part(host)?, host: host.clone(), incident: incident.id.clone() })
    };
    hosts.names().iter().filter_map(touch).collect()
}
