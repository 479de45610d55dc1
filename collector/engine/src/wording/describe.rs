//! A whole finding in words: its signs, its effects and its victims.

use fabricscope_model::{Affected, Severity, Signal};

use super::page::Page;
use crate::explain::{Finding, Suspect, victims};
use crate::observe::{Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::incidents::{LINES_OF_AN_EFFECT, PORTS_QUOTED};

/// The ports that some findings of one kind hurt, each with the links between it and the nearest root.
pub(crate) struct Harm(Vec<(PortId, u32)>);

pub(crate) fn harm(fabric: &Fabric, findings: &[&Finding]) -> Harm {
    let Some(Finding { sign: first, severity, .. }) = findings.first() else { return Harm(Vec::new()) };
    let signs = || findings.iter().flat_map(|finding| finding.signs());
    match first.detail {
        Detail::DeviceDown { .. } => {
            let ports = signs().flat_map(|sign| fabric.ports_of(sign.device));
            Harm(ports.filter_map(|(_, port)| Some((port.peer?, 1))).collect())
        }
        Detail::Damage(_) => Harm(signs().flat_map(Symptom::ports).map(|port| (port, 1)).collect()),
        Detail::Probes(_, ref located) => Harm(located.nics.iter().map(|&nic| (nic, 1)).collect()),
        _ => {
            // Pause that crosses a link with an unknown peer is picked up again on the other side.
            let effects = findings.iter().flat_map(|finding| &finding.effects);
            let beyond = effects.filter(|effect| matches!(effect.detail, Detail::UnseenPause { .. }));
            let blocked: Vec<_> = signs().chain(beyond).flat_map(|sign| sign.blocked_ports(fabric)).collect();
            // A queue's own port is the root. A large fabric has too many passing ones to follow each far.
            let is_queue = matches!(first.detail, Detail::Queue { .. } | Detail::Plateau { .. });
            let most_hops = if is_queue && *severity == Severity::Info { 1 } else { u32::MAX };
            let found = victims(fabric, &blocked, first.priority, most_hops).into_iter();
            Harm(
                found
                    .map(|victim| (victim.port, victim.hops + u32::from(!is_queue)))
                    .filter(|&(_, hops)| hops > 0)
                    .collect(),
            )
        }
    }
}

impl Harm {
    /// The victims as ports, and the hosts among them.
    pub fn size(&self, fabric: &Fabric) -> (usize, usize) {
        let mut hosts: Vec<_> =
            self.0.iter().map(|&(port, _)| fabric[port].device).filter(|&id| fabric[id].is_host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        (self.0.len(), hosts.len())
    }

    /// Nearest first. If they are `held`, each names the port that pauses it.
    pub fn affected(&self, fabric: &Fabric, held: bool) -> impl Iterator<Item = Affected> {
        self.0.iter().map(move |&(port, hops)| {
            let (device, paused_by) = (fabric.device_of(port), fabric[port].peer.filter(|_| held));
            Affected {
                device: device.name.clone(),
                port: fabric[port].name.clone(),
                hops,
                paused_by: paused_by.map(|peer| fabric.name(peer)),
                host: device.is_host,
            }
        })
    }
}

/// One symptom's own title and evidence.
pub(crate) fn outline<'a>(fabric: &'a Fabric, symptom: &Symptom) -> Page<'a> {
    let mut page = Page::new(fabric);
    match (&symptom.detail, symptom.port) {
        (Detail::UnseenPause { stalled }, _) => page.unseen_pause(symptom, stalled[0], None),
        (Detail::Cycle { ports }, _) => page.cycle(ports, symptom.priority),
        (Detail::Damage(ports), _) => page.damage(symptom, ports),
        (Detail::Loss(nics), _) => page.loss(symptom, nics),
        (Detail::Probes(_, located), _) => page.probes(symptom, located),
        (&Detail::DeviceDown { fallen }, _) => page.device_down(symptom, fallen),
        (Detail::Silence, _) => page.silence(symptom),
        (Detail::Saturated(stuck), _) => page.saturated(symptom.device, stuck),
        (Detail::FalsePauseTime, _) => page.false_pause_time(symptom.device),
        (Detail::Gaps { .. } | Detail::Timeouts { .. }, _) | (_, None) => {}
        (Detail::NicPause, Some(port)) => page.storm(symptom, port),
        (&Detail::SwitchPause { blocked_share, .. }, Some(port)) => {
            page.storm(symptom, port);
            page.free_egresses(port, blocked_share);
        }
        (Detail::Trips, Some(port)) => page.trips(port, symptom.intensity),
        (Detail::RepeatedTrips(trips), Some(port)) => page.repeated_trips(port, trips),
        (&Detail::Queue { uplink_mean, .. }, Some(port)) => page.queue(port, uplink_mean),
        (&Detail::Plateau { utilisation }, Some(port)) => page.plateau(port, utilisation),
        (&Detail::Flaps { downs, window_seconds }, Some(port)) => page.flaps(port, downs, window_seconds),
        (Detail::Chronic { episodes, falls, proof_seconds }, Some(port)) => {
            page.chronic(symptom, port, episodes.len(), *falls, *proof_seconds);
        }
        (&Detail::Outage { is_over }, Some(port)) => page.outage(symptom, port, is_over),
        (&Detail::Errors(totals), Some(port)) => page.errors(symptom, port, totals),
        (&Detail::BitErrors { usual, .. }, Some(port)) => page.bit_errors(port, symptom.intensity, usual),
        (Detail::Optic(case), Some(port)) => page.optic(port, symptom.cause, case),
        (&Detail::Speed { bps, due_bps, proof }, Some(port)) => page.speed(port, bps, due_bps, proof),
        (Detail::Pcie, Some(port)) => page.pcie(port),
        (Detail::Drops, Some(port)) => page.drops(symptom, port),
        (&Detail::Unmarked { whole_switch, samples, mean_depth_bytes }, Some(port)) => {
            page.unmarked(port, whole_switch, samples, mean_depth_bytes);
        }
        (Detail::Cnps, Some(port)) => page.cnps(symptom, port),
        (&Detail::LostCnps { sent_per_second, arrived_per_second }, Some(port)) => {
            page.lost_cnps(port, sent_per_second, arrived_per_second);
        }
        (&Detail::Setting(oddity), Some(port)) => page.setting(port, symptom.cause, oddity),
        (&Detail::Miscabled { peer, expected }, Some(port)) => page.miscabled(port, peer, expected),
    }
    page
}

pub(crate) fn describe<'a>(fabric: &'a Fabric, finding: &Finding, harm: &Harm) -> Page<'a> {
    let mut page = outline(fabric, &finding.sign);
    match (finding.suspect, finding.sign.ports().next()) {
        (Some(Suspect::SilentHost), Some(first)) => {
            page = Page::new(fabric);
            page.unseen_pause(&finding.sign, first, Some(finding.device));
        }
        (Some(suspect), _) => page.suspected_module(finding, suspect),
        (None, _) => {}
    }
    // A hint adds nothing, unless it is the module that has been blamed.
    let is_told =
        |symptom: &&Symptom| symptom.severity.is_some() || matches!(symptom.detail, Detail::Optic(_));
    for part in finding.parts.iter().filter(is_told).take(PORTS_QUOTED) {
        page.evidence.extend(outline(fabric, part).evidence);
    }
    page.measure_transport(finding);
    page.measure_probes(finding);
    page.measure_nics(harm.0.iter().map(|&(port, _)| port));
    let counted = finding.effects.iter().filter(|effect| !matches!(effect.detail, Detail::Probes(..)));
    for effect in counted.filter(is_told).take(PORTS_QUOTED) {
        page.evidence.extend(outline(fabric, effect).evidence.into_iter().take(LINES_OF_AN_EFFECT));
    }
    let unread =
        harm.0.iter().filter(|&&(port, _)| !fabric.device_of(port).live && !fabric.device_of(port).is_host);
    for &(port, _) in unread.take(PORTS_QUOTED).filter(|_| !finding.sign.blocked_ports(fabric).is_empty()) {
        page.lacks(port, Signal::PfcRxFrames, "the pause is traced through it from its neighbours");
    }
    page
}

impl Page<'_> {
    /// Adds what the NICs on a fault's paths have suffered since it began.
    fn measure_transport(&mut self, finding: &Finding) {
        let counts = finding.effects.iter().filter_map(|effect| match effect.detail {
            Detail::Timeouts { timeouts, exhausted } => Some((effect.port?, [timeouts, exhausted, 0.0])),
            Detail::Gaps { .. } => Some((effect.port?, [0.0, 0.0, effect.intensity])),
            _ => None,
        });
        let lines = [
            ("ack_timeouts", "timed out"),
            ("retries_exceeded", "ran out of retries"),
            ("sequence_errors", "missed packets"),
        ];
        for (position, (measure, verb)) in lines.into_iter().enumerate() {
            let values = counts.clone().map(|(nic, counts)| (nic, counts[position]));
            self.measure_worst(values, measure, |nics, worst, count| {
                format!("{nics} {verb}; {worst} counted {count:.0}")
            });
        }
    }
}
