//! Faults that no one port shows, put together from the symptoms that nothing else explains.

use std::collections::BTreeMap;

use fabricscope_model::Kind;

use super::forest::Forest;
use super::sign::Sign;
use super::table::Effect;
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId, Probing};
use crate::symptom::{Detail, Symptom};
use crate::time::{apart, seconds};
use crate::tuning::explain::*;

/// Takes like symptoms at one place, strongest first. Returns the fault, with those of them that it is made of.
type Combiner = fn(&Fabric, &[&Symptom]) -> Option<(Symptom, Vec<PortId>)>;

/// Returns whether it added any symptom.
pub(super) fn combine(forest: &mut Forest<'_>) -> bool {
    let before = forest.symptoms.len();
    let by_region = |forest: &Forest<'_>, port: PortId| Some(forest.map.region(port));
    let by_sender = |forest: &Forest<'_>, port: PortId| {
        let fabric = forest.map.fabric;
        let sender = fabric.peer_of(port).filter(|peer| !fabric[peer.device].is_host)?;
        fabric.ports_of(sender.device).next().map(|(_, first)| first.rank as usize)
    };
    gather(forest, &[Sign::Errors, Sign::PassedOn], by_sender, damaging_switch);
    gather(forest, &[Sign::Trips], by_region, broken_deadlock);
    gather(forest, &[Sign::Gaps], by_region, unexplained_loss);
    forest.symptoms.len() > before
}

fn gather(
    forest: &mut Forest<'_>,
    signs: &[Sign],
    place: impl Fn(&Forest<'_>, PortId) -> Option<usize>,
    combiner: Combiner,
) {
    let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for position in forest.unexplained(signs) {
        if let Some(place) = forest.symptoms[position].port.and_then(|port| place(forest, port)) {
            groups.entry(place).or_default().push(position);
        }
    }
    for mut group in groups.into_values() {
        group.sort_by(|&a, &b| forest.symptoms[b].intensity.total_cmp(&forest.symptoms[a].intensity));
        let symptoms: Vec<_> = group.iter().map(|&position| &forest.symptoms[position]).collect();
        let Some((fault, mut ports)) = combiner(forest.map.fabric, &symptoms) else { continue };
        ports.sort_unstable();
        let parent = forest.symptoms.len();
        forest.add(vec![fault]);
        for position in group {
            if forest.symptoms[position].port.is_some_and(|port| ports.binary_search(&port).is_ok()) {
                forest.parents[position] = Some((parent, Effect::Raises));
            }
        }
    }
}

fn amounts(symptoms: &[&Symptom]) -> Vec<(PortId, f32)> {
    symptoms.iter().filter_map(|symptom| Some((symptom.port?, symptom.intensity))).collect()
}

/// `fault`, lasting as long as all of `parts` and as intense as their sum, with their ports.
fn spanning(fault: Symptom, parts: &[&Symptom]) -> Option<(Symptom, Vec<PortId>)> {
    let (since, last) =
        (parts.iter().map(|part| part.since).min()?, parts.iter().map(|part| part.last).max()?);
    let intensity = parts.iter().map(|part| part.intensity).sum();
    Some((Symptom { since, last, intensity, ..fault }, parts.iter().filter_map(|part| part.port).collect()))
}

/// Links do not begin to damage frames at one moment and at like rates. The switch that feeds them does.
fn damaging_switch(fabric: &Fabric, errors: &[&Symptom]) -> Option<(Symptom, Vec<PortId>)> {
    let only_frames =
        errors.iter().filter(|errors| matches!(errors.detail, Detail::Errors([_, 0.0, 0.0, 0.0])));
    let worst = only_frames.clone().next().filter(|worst| worst.severity.is_some())?;
    let pace = fabric.link_pace(worst.port?);
    let alike = |other: &&&Symptom| {
        other.intensity >= LIKE_DAMAGE_SHARE * worst.intensity
            && apart(other.since, worst.since) <= LIKE_ONSET.at(pace)
    };
    let parts: Vec<_> = only_frames.filter(alike).copied().collect();
    let proven_by_fec = parts.iter().all(|part| part.cause == Cause::Upstream);
    let switch = fabric.peer_of(worst.port?)?.device;
    // Clean FEC beyond a switch that is not read leaves the links into it as likely as the switch.
    if parts.len() < if proven_by_fec { 2 } else { FEWEST_DAMAGED_PORTS }
        || (proven_by_fec && !fabric[switch].live)
    {
        return None;
    }
    let fault =
        Symptom::at_device(fabric, Kind::LinkErrors, Cause::Switch, switch, Detail::Damage(amounts(&parts)));
    spanning(fault, &parts)
}

/// Watchdogs between switches that fire again and again, with no storm to set them off.
fn broken_deadlock(fabric: &Fabric, trips: &[&Symptom]) -> Option<(Symptom, Vec<PortId>)> {
    let (ports, total) = (amounts(trips), trips.iter().map(|trips| trips.intensity).sum::<f32>());
    let in_one_go = trips.iter().all(|other| other.last == trips[0].last) && total == ports.len() as f32;
    if total < 2.0 || in_one_go {
        return None;
    }
    let waiting: Vec<_> = trips.iter().map(|trips| trips.device).collect();
    let mut awaited: Vec<_> =
        ports.iter().filter_map(|&(port, _)| Some(fabric.peer_of(port)?.device)).collect();
    awaited.sort_unstable();
    awaited.dedup();
    // Links that only lead into the cycle fire too, but less often, and nothing waits for their switches.
    let likelihood = |trips: &&&Symptom| {
        let continues = trips
            .port
            .and_then(|port| fabric.peer_of(port))
            .is_some_and(|peer| waiting.contains(&peer.device));
        let chained = usize::from(continues) + usize::from(awaited.contains(&trips.device));
        (
            trips.intensity as usize + chained,
            std::cmp::Reverse((trips.since, trips.port.map(|port| fabric[port].rank))),
        )
    };
    let root = trips.iter().max_by_key(likelihood)?.port?;
    let sure = total >= SURE_TRIPS && awaited.len() >= 2;
    let fault =
        Symptom::at_port(fabric, Kind::PfcDeadlock, Cause::PauseCycle, root, Detail::RepeatedTrips(ports));
    spanning(fault.graded(sure, sure), trips)
}

/// Receivers see the gaps and senders hear of them, so either side may be the one that shares something.
fn unexplained_loss(fabric: &Fabric, gaps: &[&Symptom]) -> Option<(Symptom, Vec<PortId>)> {
    let counts = |gaps: &Symptom| match gaps.detail {
        Detail::Gaps { received, sent, samples } => [received, sent, samples],
        _ => [0.0; 3],
    };
    let nics: Vec<_> = gaps.iter().copied().filter(|gaps| counts(gaps)[2] >= 2.0).collect();
    let has_lasted = |gaps: &Symptom, samples: f32, time: f32| {
        counts(gaps)[2] >= samples && seconds(gaps.since, gaps.last) >= time
    };
    let worst = nics.iter().find(|gaps| has_lasted(gaps, LOSS_RECORD.samples, LOSS_RECORD.seconds))?.port?;
    let side = |wanted: fn([f32; 3]) -> bool| -> Vec<_> {
        nics.iter().filter(|gaps| wanted(counts(gaps))).filter_map(|gaps| gaps.port).collect()
    };
    let sides = [side(|_| true), side(|[_, sent, _]| sent > 0.0), side(|[received, ..]| received > 0.0)];
    let lone = sides.iter().find_map(|side| (side.len() == 1).then(|| side[0]));
    let (kind, detail) = (Kind::UnexplainedLoss, Detail::Loss(amounts(&nics)));
    let fault = match (lone, sides.iter().find_map(|side| shared_switch(fabric, side))) {
        (Some(nic), _) => Symptom::at_port(fabric, kind, Cause::SharedLink, nic, detail),
        (None, Some(switch)) => Symptom::at_device(fabric, kind, Cause::SharedSwitch, switch, detail),
        (None, None) => Symptom::at_port(fabric, kind, Cause::Unknown, worst, detail),
    };
    let probing = nics.iter().filter_map(|gaps| fabric.probing(gaps.port?));
    let mut losing =
        probing.filter(|nic| nic.lost_at.is_some_and(|at| fabric.age(at) <= PROBES_LOSE.at(nic.pace)));
    let goes_on = |nic: &&Probing| nics.iter().any(|gaps| fabric.age(gaps.last) <= GAPS_GO_ON.at(nic.pace));
    let for_probes = losing.next().filter(goes_on).map_or(0.0, |nic| PROBES_LOCATE.at(nic.pace));
    let wait = fabric.settings(worst).drops.unexplained_seconds + for_probes;
    let lasting = nics.iter().any(|gaps| has_lasted(gaps, LOSS_RECORD.samples + 1.0, wait));
    spanning(fault.graded(lasting, false), &nics)
}

/// The one switch that the NICs are cabled to, where that is known for most of them.
fn shared_switch(fabric: &Fabric, nics: &[PortId]) -> Option<DeviceId> {
    let switches: Vec<_> = nics.iter().filter_map(|&nic| Some(fabric.peer_of(nic)?.device)).collect();
    let &switch = switches.first()?;
    (2 * switches.len() > nics.len() && switches.iter().all(|&other| other == switch)).then_some(switch)
}
