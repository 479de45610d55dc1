//! Lost and delayed probes in words.

use fabricscope_model::Unobserved;
use fabricscope_model::mesh::round_trip;

use super::page::Page;
use super::words::{counted, evidence, link_name, percent};
use crate::explain::Finding;
use crate::observe::{DeviceId, Fabric};
use crate::site::{Located, Ordeal, Site};
use crate::symptom::{Detail, Symptom};
use crate::tuning::incidents::{LINES_OF_AN_EFFECT, PORTS_QUOTED};
use crate::tuning::probes::SURE;

impl Page<'_> {
    pub(super) fn probes(&mut self, symptom: &Symptom, located: &Located) {
        let fabric = self.fabric;
        let (at, Located { paths, suffering, cleared, confidence, .. }) =
            (place(fabric, symptom, located), located);
        let harm = match located.ordeal {
            Ordeal::Loss { dead_paths, .. } if dead_paths == *paths => format!("Every probe is lost {at}"),
            Ordeal::Loss { dead_paths, .. } if 2 * dead_paths > *suffering => {
                format!("A black hole {at} swallows {dead_paths} of {}", counted(*paths, "probed path"))
            }
            Ordeal::Loss { ratio, .. } => format!("{} of probes are lost {at}", fine_percent(ratio)),
            Ordeal::Delay { rtt_seconds, .. } => {
                format!("Probes take {} {at}", round_trip(rtt_seconds.into()))
            }
        };
        let rivals: Vec<_> = located.rivals.iter().map(|&rival| at_site(fabric, rival, located)).collect();
        let doubt = rivals.first().filter(|_| *confidence < SURE).map(|rival| format!(" (or {rival})"));
        self.headline = harm + &doubt.unwrap_or_default();
        self.measure_ordeal(symptom, located);

        let others = format!("{} of the same NICs avoid it and are well", counted(*cleared, "path"));
        let text = match (located.site.is_located(), rivals.is_empty()) {
            (false, _) => "The paths that suffer share no one NIC, link or switch".to_owned(),
            (true, true) => format!("This place is {} likely: {others}", chance(*confidence)),
            (true, false) => {
                format!(
                    "This place is {} likely: the trouble may be {}",
                    chance(*confidence),
                    rivals.join(", or ")
                )
            }
        };
        self.evidence.push(evidence(
            fabric,
            symptom.device,
            symptom.port,
            "probe_confidence",
            *confidence,
            text,
        ));
        self.note_blind_spots(symptom, located);
    }

    /// Adds the harm that probes measured, to the fault that explains it.
    pub(super) fn measure_probes(&mut self, finding: &Finding) {
        let mut probed: Vec<_> = finding
            .effects
            .iter()
            .filter_map(|effect| match &effect.detail {
                Detail::Probes(_, located) => Some((effect, located)),
                _ => None,
            })
            .collect();
        probed.sort_by_key(|(_, located)| std::cmp::Reverse(located.suffering));
        probed
            .into_iter()
            .take(LINES_OF_AN_EFFECT)
            .for_each(|(effect, located)| self.measure_ordeal(effect, located));
    }

    fn measure_ordeal(&mut self, symptom: &Symptom, located: &Located) {
        let (at, paths) = (place(self.fabric, symptom, located), counted(located.paths, "path"));
        let on = format!("{} of {paths}", located.suffering);
        let (measure, value, text) = match located.ordeal {
            Ordeal::Loss { ratio, dead_paths } => {
                let dead =
                    if dead_paths > 0 { format!(", of which {dead_paths} lost all") } else { String::new() };
                (
                    "probe_loss_ratio",
                    ratio,
                    format!("{} of probes were lost {at}, on {on}{dead}", fine_percent(ratio)),
                )
            }
            Ordeal::Delay { rtt_seconds, usual_seconds } => {
                let [rtt, usual] = [rtt_seconds, usual_seconds].map(f64::from).map(round_trip);
                (
                    "probe_rtt_seconds",
                    rtt_seconds,
                    format!("The round trip {at} was {rtt} instead of {usual}, on {on}"),
                )
            }
        };
        self.evidence.push(evidence(self.fabric, symptom.device, symptom.port, measure, value, text));
    }

    fn note_blind_spots(&mut self, symptom: &Symptom, located: &Located) {
        let fabric = self.fabric;
        let mut note = |device: DeviceId, text: String| {
            self.unobserved.push(Unobserved {
                device: fabric[device].name.clone(),
                port: None,
                signal: None,
                text,
            });
        };
        if located.is_unrouted && !matches!(located.site, Site::Nic(_)) {
            note(
                symptom.device,
                "The switches between the leaves did not answer the TTL sweep, so none is named".into(),
            );
        }
        let cabled = symptom.port.and_then(|port| fabric.peer_of(port)).map(|peer| peer.device);
        let mut switches = located.site.switches();
        switches.extend(
            cabled.filter(|_| switches.is_empty()).into_iter().chain(located.addresses.first().copied()),
        );
        for (id, switch) in
            switches.into_iter().map(|id| (id, &fabric[id])).filter(|(_, switch)| !switch.live)
        {
            note(
                id,
                match switch.is_unnamed {
                    true => format!(
                        "{} is known only as an address: list the switches' addresses in the mesh's file",
                        switch.name
                    ),
                    false => format!("{} is not being read, and its counters might say why", switch.name),
                },
            );
        }
    }
}

/// With the root's own ports, where they are known.
fn place(fabric: &Fabric, symptom: &Symptom, located: &Located) -> String {
    match (located.site, symptom.port) {
        (Site::Between(..) | Site::Towards(..), Some(port)) => {
            format!("on the link from {}", link_name(fabric, port))
        }
        (site, _) => at_site(fabric, site, located),
    }
}

fn at_site(fabric: &Fabric, site: Site, located: &Located) -> String {
    let name = |device: DeviceId| &*fabric[device].name;
    match site {
        Site::Nic(nic) => format!("at {}", fabric.name(nic)),
        Site::Between(one, other) | Site::Leaves(one, other) => {
            format!("between {} and {}", name(one), name(other))
        }
        Site::Towards(from, to) => format!("on the way from {} to {}", name(from), name(to)),
        Site::Switch(switch) => format!("at {}", name(switch)),
        Site::Addresses if located.addresses.is_empty() => {
            "at a switch that is known only by its addresses".into()
        }
        Site::Addresses => {
            let quoted: Vec<_> = located.addresses.iter().take(PORTS_QUOTED).map(|&hop| name(hop)).collect();
            let more = located.addresses.len() - quoted.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            format!("at the switch or switches that answer as {}{more}", quoted.join(", "))
        }
        Site::Spines => "between the leaves".into(),
        Site::Everywhere => "all over the fabric".into(),
    }
}

fn chance(ratio: f32) -> String {
    if ratio > 0.99 { "over 99%".into() } else { percent(ratio) }
}

fn fine_percent(ratio: f32) -> String {
    format!("{:.1}%", ratio * 100.0)
}
