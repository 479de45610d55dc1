//! Packets lost where none should be: dropped on a lossless priority, or missed by NICs with no port to blame.

use fabricscope_model::{Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, on_priority};
use super::spell::Spell;
use crate::fabric::{Count, DeviceId, Fabric, PortId};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Loss {
    /// Weighed by packets.
    drops: Spell,
    /// Of those, the packets dropped on arrival.
    at_ingress: f32,
    priority: Option<u8>,
    /// When the port's link was last held up by a storm or a deadlock.
    pub stormed_at: Option<Time>,
    /// At a NIC, sequence errors that nothing explains, as a receiver and as a sender; weighed by their number.
    gaps: [Spell; 2],
}

/// Reports each switch's or host's worst dropping port. Drops at a storm or a link going down belong to that.
pub(super) fn lossless_drops(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (device, _) in fabric.devices().filter(|(_, device)| device.fresh) {
        let dropping: Vec<_> = fabric
            .ports_of(device)
            .map(|(id, _)| id)
            .filter(|&id| count_drops(fabric, memories, id))
            .collect();
        let amount = |id: PortId| memories[id].loss.drops.amount;
        let Some(&root) = dropping.iter().rev().max_by(|&&a, &&b| amount(a).total_cmp(&amount(b))) else {
            continue;
        };
        let (Loss { drops, at_ingress, priority, .. }, limits) =
            (&memories[root].loss, &fabric.settings(root).drops);
        let cause = match *at_ingress >= drops.amount / 2.0 {
            true => Cause::Headroom,
            false if memories[root].pressure.tripped_within(fabric, limits.quiet_seconds) => Cause::Watchdog,
            false => Cause::EgressBuffer,
        };
        // Drops can be counted before the storm, deadlock or setting behind them is proven.
        let pace = fabric.link_pace(root);
        let ignored = fabric[root].peer.is_some_and(|peer| memories[peer].conduct.deaf.samples >= 2.0);
        let wait = if ignored || cause == Cause::Watchdog { 30.0 } else { 4.0 };
        let settled = fabric.age(drops.since) >= wait + 2.0 * pace;
        let sustained = drops.samples >= 3.0 && drops.extent() >= limits.page_seconds;
        let mut finding = Finding::at_port(fabric, Kind::LosslessDrops, cause, root)
            .one_a_device()
            .during(drops, 0.0)
            .graded(settled, settled && sustained);
        finding.priority = *priority;
        let side = if cause == Cause::Headroom { "on arrival" } else { "from its queue" };
        finding.headline =
            format!("{} drops lossless traffic {side}{}", fabric.name(root), on_priority(*priority));
        for &id in std::iter::once(&root).chain(dropping.iter().filter(|&&id| id != root)).take(5) {
            let drops = &memories[id].loss.drops;
            let text =
                format!("{} dropped {:.0} packets in {:.0} s", fabric.name(id), drops.amount, drops.extent());
            finding.measure(fabric, id, "drops", drops.amount, text);
        }
        finding.fading = drops.last != fabric.now;
        if cause == Cause::Headroom {
            finding.measure_pause(fabric, root);
        }
        findings.push(finding);
    }
}

fn count_drops(fabric: &Fabric, memories: &mut Memories, id: PortId) -> bool {
    let reading = &fabric[id].reading;
    let (ingress, egress) = (reading.grew(Count::IngressDrops), reading.grew(Count::QueueDrops));
    let memory = &mut memories[id];
    let loss = &mut memory.loss;
    if ingress + egress <= 0.0 && !loss.drops.is_on() {
        return false;
    }
    let pace = fabric.link_pace(id);
    let excused_at = loss.stormed_at.max(memory.history.unsettled_at);
    // A watchdog that a storm set off goes on dropping until it restores the queue.
    let trips = &memory.pressure.trips;
    let set_off = trips.is_on()
        && loss.stormed_at.is_some_and(|at| at + crate::duration(5.0 + 2.0 * pace) >= trips.last);
    if set_off
        || fabric[id].flow.discarding
        || excused_at.is_some_and(|at| fabric.age(at) <= 5.0 + 2.0 * pace)
    {
        // Drops that began well before the excuse are a fault of their own.
        if fabric.age(loss.drops.since) <= 5.0 + 3.0 * pace {
            loss.drops.end();
        }
    } else if ingress + egress > 0.0 {
        loss.at_ingress = ingress + if loss.drops.is_on() { loss.at_ingress } else { 0.0 };
        loss.priority = reading.dropping.and_then(|worst| worst.index);
        loss.drops.hit(fabric.now, fabric.device_of(id).pace, ingress + egress);
    }
    loss.drops.expire(fabric, fabric.settings(id).drops.quiet_seconds + pace);
    loss.drops.is_on()
}

/// Whether any port shows a reason for NICs to miss packets.
pub(super) fn is_admitted(fabric: &Fabric, memories: &Memories) -> bool {
    let losses =
        [Count::IngressDrops, Count::QueueDrops, Count::Crc, Count::Symbol, Count::Uncorrected, Count::Trips];
    fabric.ports().any(|(id, port)| {
        let fell = memories[id].history.fell_at == Some(fabric.now);
        fell || port.flow.stalled
            || (port.reading.fresh && losses.iter().any(|&count| port.reading.grew(count) > 0.0))
    })
}

/// `admitted_at` is when a port last showed a reason for loss. Timeouts are left out: a killed job causes them.
pub(super) fn unexplained(
    fabric: &Fabric,
    memories: &mut Memories,
    admitted_at: Option<Time>,
) -> Option<Finding> {
    let mut sides = [Vec::new(), Vec::new()];
    for (id, port) in fabric.ports().filter(|(_, port)| fabric[port.device].is_host) {
        for (side, count) in [Count::OutOfSequence, Count::SequenceErrors].into_iter().enumerate() {
            let (gaps, count) = (&mut memories[id].loss.gaps[side], port.reading.grew(count));
            if count <= 0.0 && !gaps.is_on() {
                continue;
            }
            let pace = fabric.link_pace(id);
            gaps.expire(fabric, 15.0 + 2.0 * pace);
            if admitted_at.is_some_and(|at| fabric.age(at) <= 15.0 + 3.0 * pace) {
                gaps.end();
            } else if count > 0.0 {
                gaps.hit(fabric.now, fabric[port.device].pace, count);
            }
            sides[side].extend((gaps.samples >= 2.0).then(|| (id, gaps.clone())));
        }
    }
    let mut nics = sides.concat();
    nics.sort_by(|a, b| b.1.amount.total_cmp(&a.1.amount));
    let (worst, spell) = nics.iter().find(|(_, gaps)| gaps.samples >= 3.0 && gaps.extent() >= 6.0)?.clone();
    let mut listed = std::collections::BTreeSet::new();
    nics.retain(|&(id, _)| listed.insert(id));

    // Receivers see the gaps and senders hear of them, so either side may be the one that shares something.
    let sides = [&nics, &sides[1], &sides[0]].map(|side| side.iter().map(|&(id, _)| id).collect::<Vec<_>>());
    let lone = sides.iter().find_map(|side| (side.len() == 1).then(|| side[0]));
    let switch = sides.iter().find_map(|side| shared_switch(fabric, side));
    let finding = match (lone, switch) {
        (Some(nic), _) => Finding::at_port(fabric, Kind::UnexplainedLoss, Cause::SharedLink, nic),
        (None, Some(switch)) => {
            Finding::at_device(fabric, Kind::UnexplainedLoss, Cause::SharedSwitch, switch)
        }
        (None, None) => Finding::at_port(fabric, Kind::UnexplainedLoss, Cause::Unknown, worst),
    };
    let limits = &fabric.settings(worst).drops;
    // With switches out of sight the loss may be admitted there, and no root can be vouched for.
    let unseen =
        fabric.devices().find(|(_, device)| !device.is_host && !device.live && !device.ports.is_empty());
    let lasting = spell.extent() >= limits.unexplained_seconds && spell.samples >= 4.0;
    let mut finding = finding.one_a_fabric().during(&spell, limits.quiet_seconds).graded(lasting, false);
    let place = match finding.cause {
        Cause::Unknown => "they share no link or switch".into(),
        _ => format!(
            "they share {}",
            finding.port.map_or(fabric[finding.device].name.to_string(), |p| fabric.name(p).to_string())
        ),
    };
    finding.headline =
        format!("Sequence errors at {} that no port accounts for; {place}", counted(nics.len(), "NIC"));
    for &(id, ref gaps) in nics.iter().take(8) {
        let text =
            format!("{} saw {:.0} sequence errors in {:.0} s", fabric.name(id), gaps.amount, gaps.extent());
        finding.measure(fabric, id, "sequence_errors", gaps.amount, text);
    }
    if let Some((_, switch)) = unseen {
        finding.lacks(fabric, switch.ports[0], Signal::QueueDrops, "its drops and errors cannot be seen");
    }
    Some(finding)
}

fn shared_switch(fabric: &Fabric, nics: &[PortId]) -> Option<DeviceId> {
    let switch = fabric.peer_of(*nics.first()?)?.device;
    nics.iter().all(|&nic| fabric.peer_of(nic).is_some_and(|peer| peer.device == switch)).then_some(switch)
}
