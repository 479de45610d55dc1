//! CNPs: receivers send them for marked packets, switches carry them, and senders act on them.

use std::collections::BTreeMap;

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, DeviceId, Fabric, Island, PortId};
use crate::rules::Dcqcn;
use crate::symptom::{Detail, Symptom};
use crate::tuning::dcqcn::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Conduct>,
    /// For each island, the time in which its NICs sent far more CNPs than they received.
    lost: BTreeMap<Island, Episode>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Conduct {
    /// Marks that a NIC has received since it last sent a CNP.
    unanswered: Episode,
    /// At a NIC, CNPs that it ignored. At a switch, CNPs that it dropped.
    wasted: Episode,
    /// Whether a NIC's last word was to send CNPs, or to leave marks unanswered or CNPs unheeded.
    takes_part: Option<bool>,
}

/// For each island, how many more of its NICs take part in DCQCN than do not. Absent while none has shown either.
#[derive(Default)]
pub(super) struct Votes(BTreeMap<Island, i32>);

impl Votes {
    /// Whether DCQCN is in use around a port, if that is set or can be told.
    pub fn dcqcn_at(&self, fabric: &Fabric, port: PortId) -> Option<bool> {
        match fabric.settings(port).dcqcn {
            Dcqcn::On => Some(true),
            Dcqcn::Off => Some(false),
            Dcqcn::Auto => self.0.get(&fabric.device_of(port).island).map(|&lead| lead > 0),
        }
    }
}

/// What the devices have shown so far in one judgement.
#[derive(Default)]
pub(super) struct Census {
    votes: Votes,
    suspects: Vec<PortId>,
    balances: BTreeMap<Island, Balance>,
}

impl Detector {
    pub fn take(&mut self, fabric: &Fabric, device: DeviceId, census: &mut Census) {
        let island = fabric[device].island;
        let balance = census.balances.entry(island).or_default();
        for (id, port) in fabric.ports_of(device) {
            if port.reading.fresh {
                self.ports[id].take(fabric, id);
            }
            let conduct = &self.ports[id];
            if let Some(takes_part) = conduct.takes_part {
                *census.votes.0.entry(island).or_default() += if takes_part { 1 } else { -1 };
            }
            if conduct.unanswered.is_on() || conduct.wasted.is_on() {
                census.suspects.push(id);
            }
            balance.add(fabric, id);
        }
    }

    pub fn judge(&mut self, fabric: &Fabric, census: Census, symptoms: &mut Vec<Symptom>) -> Votes {
        let Census { votes, mut suspects, mut balances } = census;
        suspects.retain(|&id| votes.dcqcn_at(fabric, id) != Some(false));
        symptoms.extend(suspects.into_iter().filter_map(|id| self.ports[id].symptom(fabric, id)));
        balances.retain(|island, _| votes.0.contains_key(island));
        self.balance(fabric, &votes, balances, symptoms);
        votes
    }

    /// CNPs that are sent and never arrive. An island's sums mean something only if every NIC reports them.
    fn balance(
        &mut self,
        fabric: &Fabric,
        votes: &Votes,
        mut balances: BTreeMap<Island, Balance>,
        symptoms: &mut Vec<Symptom>,
    ) {
        // NICs with no known link may talk to those of any island.
        if fabric.devices().any(|(_, device)| device.island.is_some()) {
            balances.remove(&None);
        }
        self.lost.retain(|island, _| balances.get(island).is_some_and(|balance| !balance.is_partial));
        let mut lost = Vec::new();
        for (island, Balance { sent, arrived, busiest, is_partial }) in balances {
            let Some((root, _)) = busiest.filter(|_| !is_partial) else { continue };
            let (episode, span) =
                (self.lost.entry(island).or_default(), fabric[root].reading[Count::CnpSent]);
            if let Some(span) = span.map(|rate| rate.span).filter(|_| sent >= ENOUGH) {
                episode.judge(fabric.now, span, (arrived < ARRIVING_SHARE * sent).then_some(sent), LOST_LEAK);
            }
            episode.expire(fabric.now, IDLE_SECONDS);
            if episode.samples >= LOST_SAMPLES && votes.dcqcn_at(fabric, root) == Some(true) {
                let detail = Detail::LostCnps { sent_per_second: sent, arrived_per_second: arrived };
                let symptom = Symptom::at_port(fabric, Kind::CnpNotWorking, Cause::Lost, root, detail);
                lost.push(
                    symptom
                        .during(episode)
                        .graded(episode.lasted(fabric.settings(root).ecn.warn_seconds), false),
                );
            }
        }
        lost.sort_by_key(|symptom| symptom.port.map(|port| fabric[port].rank));
        symptoms.extend(lost);
    }
}

/// CNPs a second, summed over an island's NICs.
#[derive(Default)]
struct Balance {
    sent: f32,
    arrived: f32,
    busiest: Option<(PortId, f32)>,
    is_partial: bool,
}

impl Balance {
    fn add(&mut self, fabric: &Fabric, id: PortId) {
        let (port, reading) = (&fabric[id], &fabric[id].reading);
        if let (Some(sent), Some(handled)) = (reading.rate(Count::CnpSent), reading.rate(Count::CnpHandled)) {
            self.sent += sent;
            self.arrived += handled + reading.rate(Count::CnpIgnored).unwrap_or(0.0);
            self.busiest = self.busiest.filter(|&(_, most)| most >= sent).or(Some((id, sent)));
        } else if fabric[port.device].is_host {
            self.is_partial |= port.peer.is_some() || reading[Count::CnpSent].is_some();
        } else {
            self.is_partial |= port.peer.is_none() && port.recent.carried_at.is_some();
        }
    }
}

impl Conduct {
    fn take(&mut self, fabric: &Fabric, id: PortId) {
        let (now, reading) = (fabric.now, &fabric[id].reading);
        self.unanswered.expire(now, IDLE_SECONDS);
        self.wasted.expire(now, IDLE_SECONDS);
        if let Some(dropped) = reading[Count::CnpDrops].filter(|dropped| dropped.count >= ENOUGH) {
            self.wasted.hit(now, dropped.span, dropped.count);
        }
        if reading.rate(Count::CnpSent) > Some(0.0) {
            self.takes_part = Some(true);
            self.unanswered.end();
        } else if let (Some(_), Some(marks)) = (reading[Count::CnpSent], reading[Count::MarksReceived])
            && marks.count >= ENOUGH
        {
            self.unanswered.hit(now, marks.span, marks.count);
            self.takes_part = Some(false);
        }
        match reading[Count::CnpIgnored] {
            Some(ignored) if ignored.count >= ENOUGH.max(reading.grew(Count::CnpHandled)) => {
                self.wasted.hit(now, ignored.span, ignored.count);
                self.takes_part = Some(false);
            }
            _ if reading.grew(Count::CnpHandled) > 0.0 => self.wasted.end(),
            _ => {}
        }
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let (cause, episode) = match fabric.device_of(id).is_host {
            false => (Cause::Lost, &self.wasted),
            true if self.wasted.samples > self.unanswered.samples => (Cause::Ignored, &self.wasted),
            true => (Cause::NotSent, &self.unanswered),
        };
        let lasting =
            episode.samples >= SURE_SAMPLES && episode.extent() >= fabric.settings(id).ecn.warn_seconds;
        let symptom = Symptom::at_port(fabric, Kind::CnpNotWorking, cause, id, Detail::Cnps).during(episode);
        episode
            .lasted(RECORD_SECONDS)
            .then(|| symptom.graded(lasting, false).shown_if(episode.samples >= 2.0))
    }
}
