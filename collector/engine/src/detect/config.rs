//! Settings that differ across a link or among like ports, and cables that differ from the plan.

use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Kind, Name, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, gigabits};
use super::spell::{Spell, UNBROKEN};
use crate::fabric::{Count, Fabric, PortId};

/// A rollout reaches the two ends of a link at different times.
const SETTLE_SECONDS: f32 = 5.0;
/// A port may count pause this much later than its peer does, if it refreshes that counter slowly.
const DEAF_SECONDS: f32 = 12.0;

/// A port whose setting is out of line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Oddity {
    port: PortId,
    cause: Cause,
    text: String,
    since: Time,
}

/// Signs of a wrong setting in a port's counters.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Conduct {
    /// Pause that its peer sent and it did not count.
    pub deaf: Spell,
    link_pause: Spell,
    other_speed: Spell,
}

/// The setting of `port` that `cause` is about, in a form that can be compared and shown.
fn setting(fabric: &Fabric, port: PortId, cause: Cause) -> Option<Name> {
    let facts = &fabric[port].facts;
    match cause {
        Cause::PfcPriorities => facts.get(FactKey::PfcPriorities).cloned(),
        Cause::Mtu => facts.get(FactKey::Mtu).cloned(),
        Cause::Firmware => facts.get(FactKey::Firmware).cloned(),
        _ => {
            let queue = |queue: u8| {
                let [enabled, min, max] = [FactKey::EcnEnabled, FactKey::EcnMinBytes, FactKey::EcnMaxBytes]
                    .map(|key| facts.at(key, Some(queue)));
                let state = match (enabled.map(|enabled| &**enabled), min, max) {
                    (Some("false"), ..) => "off".into(),
                    (_, Some(min), Some(max)) => format!("from {min} to {max} bytes"),
                    (Some(_), ..) => "on".into(),
                    _ => return None,
                };
                Some(format!("{state} for queue {queue}"))
            };
            let queues: Vec<_> = (0..8).filter_map(queue).collect();
            (!queues.is_empty()).then(|| queues.join(", ").into())
        }
    }
}

/// What makes ports alike for the purpose of `cause`.
fn class(fabric: &Fabric, port: PortId, cause: Cause, value: &str) -> Option<(u8, u8, u64, String)> {
    let (device, facts) = (fabric.device_of(port), &fabric[port].facts);
    let text = |fact: Option<&Name>| fact.map(ToString::to_string).unwrap_or_default();
    if cause == Cause::Firmware {
        // The first part of a NIC's version names its generation.
        let generation = value.split('.').next().unwrap_or_default();
        return Some((0, 0, 0, text(facts.get(FactKey::Driver)) + generation));
    }
    let rdma = |end: PortId| fabric[end].facts.get(FactKey::RdmaDevice).is_some();
    let far_tier = fabric.far_device(port).map(|far| far.tier).or(rdma(port).then_some(1))?;
    let speed = if cause == Cause::Ecn { fabric[port].flow.speed_bps.unwrap_or(0.0) as u64 } else { 0 };
    let platform = text(device.facts.get(FactKey::Platform)) + if rdma(port) { "+rdma" } else { "" };
    Some((device.tier, far_tier, speed, platform))
}

/// Compares every port's settings. It is called only when facts or links have changed.
pub(super) fn compare(fabric: &Fabric, earlier: &[Oddity]) -> Vec<Oddity> {
    let mut oddities = Vec::new();
    let since: BTreeMap<_, _> = earlier.iter().map(|old| ((old.port, old.cause), old.since)).collect();
    let nouns = [
        (Cause::PfcPriorities, "PFC priorities"),
        (Cause::Mtu, "MTU"),
        (Cause::Ecn, "ECN"),
        (Cause::Firmware, "firmware"),
    ];
    for (cause, noun) in nouns {
        let mut classes: BTreeMap<_, BTreeMap<Name, Vec<PortId>>> = BTreeMap::new();
        let mut popularity: BTreeMap<Name, usize> = BTreeMap::new();
        for (id, _) in fabric.ports() {
            let Some(value) = setting(fabric, id, cause) else { continue };
            let Some(class) = class(fabric, id, cause, &value) else { continue };
            *popularity.entry(value.clone()).or_default() += 1;
            classes.entry(class).or_default().entry(value).or_default().push(id);
        }
        let mut odd = BTreeMap::new();
        for values in classes.values() {
            let total: usize = values.values().map(Vec::len).sum();
            let Some((usual, most)) =
                values.iter().find(|(_, ports)| ports.len() * 4 >= total * 3 && ports.len() >= 3)
            else {
                continue;
            };
            for (value, ports) in values.iter().filter(|(value, _)| *value != usual) {
                let text = format!("{noun} {value}, where {} have {usual}", counted(most.len(), "like port"));
                odd.extend(ports.iter().map(|&id| (fabric[id].rank, (id, text.clone()))));
            }
        }
        for (id, port) in fabric.ports().filter(|_| matches!(cause, Cause::PfcPriorities | Cause::Mtu)) {
            let Some(peer) = port.peer else { continue };
            let (Some(own), Some(far)) = (setting(fabric, id, cause), setting(fabric, peer, cause)) else {
                continue;
            };
            let blamed = odd.contains_key(&port.rank) || odd.contains_key(&fabric[peer].rank);
            let standing =
                |value: &Name, end: PortId| (popularity.get(value).copied(), !fabric.device_of(end).is_host);
            if !blamed && clash(fabric, id, cause, &own, &far) && standing(&own, id) <= standing(&far, peer) {
                odd.insert(
                    port.rank,
                    (id, format!("{noun} {own}, and its peer {} has {far}", fabric.name(peer))),
                );
            }
        }
        oddities.extend(odd.into_values().map(|(port, text)| Oddity {
            port,
            cause,
            text,
            since: since.get(&(port, cause)).copied().unwrap_or(fabric.now),
        }));
    }
    oddities
}

/// Whether the two ends of a link cannot work together. Platforms count headers into the MTU differently, a
/// switch may allow more than its host sends, and a switch may protect more priorities than its host uses.
fn clash(fabric: &Fabric, port: PortId, cause: Cause, own: &str, far: &str) -> bool {
    let hosts = (fabric.device_of(port).is_host, fabric.far_device(port).is_some_and(|far| far.is_host));
    let exceeds = |a: &str, b: &str| match cause {
        Cause::Mtu => a.parse::<f32>().ok().zip(b.parse::<f32>().ok()).is_some_and(|(a, b)| a > 1.03 * b),
        _ => {
            a != b
                && (a == "none" || !a.split(',').all(|priority| b.split(',').any(|other| other == priority)))
        }
    };
    match hosts {
        (true, false) => exceeds(own, far),
        (false, true) => exceeds(far, own),
        _ => exceeds(own, far) || exceeds(far, own),
    }
}

pub(super) fn detect(
    fabric: &Fabric,
    memories: &mut Memories,
    oddities: &[Oddity],
    findings: &mut Vec<Finding>,
) {
    let mut oddities: Vec<_> =
        oddities.iter().filter(|odd| fabric.link_up(odd.port) != Some(false)).cloned().collect();
    for (id, _) in fabric.ports().filter(|&(id, _)| fabric.ends(id).any(|end| fabric[end].reading.fresh)) {
        oddities.extend(misconduct(fabric, &mut memories[id].conduct, id));
    }
    // One incident a device, led by its first oddity; mixed firmware is one for the fabric.
    let mut leaders = BTreeMap::new();
    for Oddity { port, cause, text, since } in oddities {
        let firmware = cause == Cause::Firmware;
        let text = format!("{} has {text}", fabric.name(port));
        let position = *leaders.entry((!firmware).then_some(fabric[port].device)).or_insert_with(|| {
            let pace = fabric.link_pace(port);
            let settled = fabric.age(since) >= SETTLE_SECONDS + 2.0 * pace;
            let finding = Finding::at_port(fabric, Kind::ConfigMismatch, cause, port).graded(settled, false);
            let finding = if firmware { finding.one_a_fabric() } else { finding.one_a_device() };
            findings.push(Finding { since, linger: 3.0 * pace, headline: text.clone(), ..finding });
            findings.len() - 1
        });
        let finding = &mut findings[position];
        finding.reach.extend(fabric.ends(port));
        if finding.evidence.len() < 10 {
            finding.measure(fabric, port, &format!("{cause}_differs"), 1.0, text);
        }
    }
    leaders.into_values().for_each(|position| findings[position].reach.sort_unstable());
}

fn misconduct(fabric: &Fabric, conduct: &mut Conduct, id: PortId) -> Option<Oddity> {
    let (port, now, pace) = (&fabric[id], fabric.now, fabric.device_of(id).pace);
    let peer = fabric.peer_of(id);

    let link_pace = fabric.link_pace(id);
    let asked = peer.and_then(|peer| peer.reading.sent.frames).map(|frames| frames.rate.count);
    // A device that has fallen silent counts nothing either, and what it counted meanwhile is lost with its session.
    let device = fabric.device_of(id);
    let punctual = device.heard_at.is_some_and(|at| fabric.age(at) <= 1.5 * device.period.max(1.0));
    match port.reading.received.frames {
        None => conduct.deaf.end(),
        Some(counted) if counted.rate.per_second > 0.0 => conduct.deaf.end(),
        Some(_) if punctual && asked >= Some(10.0) && port.flow.utilisation > Some(0.05) => {
            conduct.deaf.hit(now, link_pace, 0.0)
        }
        Some(_) => {}
    }
    if port.reading.grew(Count::LinkPauseSent) > 0.0 && fabric.paused_priorities != 0 && peer.is_some() {
        let pfc_too = port
            .reading
            .sent
            .frames
            .is_some_and(|frames| frames.index.is_some() && frames.rate.per_second > 0.0);
        conduct.link_pause.judge(now, pace, (!pfc_too).then_some(0.0), UNBROKEN);
    }
    let speeds = port.reading.speed_bps.zip(peer.and_then(|peer| peer.reading.speed_bps));
    let speeds = speeds.filter(|(own, far)| *own < 0.9 * far && fabric.link_up(id) == Some(true));
    let span = if port.reading.fresh { fabric.device_of(id).period.max(1.0) } else { 0.0 };
    conduct.other_speed.judge(now, span, speeds.map(|_| 0.0), UNBROKEN);

    let proven = |spell: &mut Spell| {
        spell.expire(fabric, 60.0 + 2.0 * link_pace);
        spell.samples >= 3.0 && spell.seconds >= 2.0 + 2.0 * link_pace
    };
    let (cause, spell, text) =
        if proven(&mut conduct.deaf) && conduct.deaf.extent() >= DEAF_SECONDS + link_pace {
            (Cause::PfcIgnored, &conduct.deaf, "counted none of the pause that its peer sends".into())
        } else if proven(&mut conduct.link_pause) {
            (Cause::GlobalPause, &conduct.link_pause, "sent link-wide pause in a fabric that uses PFC".into())
        } else {
            let (own, far) = speeds.filter(|_| proven(&mut conduct.other_speed))?;
            (
                Cause::Speed,
                &conduct.other_speed,
                format!("a speed of {}, and its peer has {}", gigabits(own), gigabits(far)),
            )
        };
    Some(Oddity { port: id, cause, text, since: spell.since })
}

/// Two swapped cables put four ports wrong, and are one incident.
pub(super) fn miscabled(fabric: &Fabric, findings: &mut Vec<Finding>) {
    let mut tangles: Vec<Finding> = Vec::new();
    for (id, port) in
        fabric.ports().filter(|(id, port)| port.expected_peer.is_some() && fabric.link_up(*id) != Some(false))
    {
        let (Some(expected), Some(peer)) = (port.expected_peer, port.peer) else { continue };
        let text = format!(
            "{} is cabled to {}, not to {}",
            fabric.name(id),
            fabric.name(peer),
            fabric.name(expected)
        );
        let mut finding =
            Finding::at_port(fabric, Kind::Miscabled, Cause::WrongNeighbor, id).graded(true, false);
        finding.measure(fabric, id, "neighbor_differs", 1.0, text.clone());
        (finding.headline, finding.reach, finding.linger) = (text, vec![id, peer, expected], SETTLE_SECONDS);
        let shared = |other: &mut Finding| [id, peer, expected].iter().any(|port| other.reach.contains(port));
        let mut tangled: Vec<_> = tangles.extract_if(.., shared).chain([finding]).collect();
        // A switch port is the easier end to find and to move.
        tangled.sort_by_key(|finding| fabric[finding.device].is_host);
        tangles.extend(tangled.into_iter().reduce(|mut first, other| {
            first.keys.extend(other.keys);
            first.evidence.extend(other.evidence);
            first.reach.extend(other.reach);
            first.reach.sort_unstable();
            first
        }));
    }
    findings.extend(tangles.into_iter().map(|mut finding| {
        finding.reach.sort_unstable();
        finding
    }));
}
