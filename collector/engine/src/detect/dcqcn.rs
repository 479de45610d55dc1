//! The links of the congestion-control loop: switches mark, receivers send CNPs, senders act on them.

use fabricscope_model::{FactKey, Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted};
use super::pressure::depth;
use super::spell::Spell;
use crate::fabric::{Count, DeviceId, Fabric, PortId, Reading, Worst};
use crate::rules::Dcqcn;

/// Fewer marks or CNPs than this in a sample prove nothing.
const ENOUGH: f32 = 50.0;
/// A spell of missing marks or CNPs needs congestion to show, and is dropped after this long without.
const IDLE_SECONDS: f32 = 60.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Loop {
    /// At a switch, a deep and moving queue since the port last marked, weighed by depth. At a NIC, marks
    /// received since it last sent a CNP.
    unanswered: Spell,
    /// At a NIC, CNPs that it ignored. At a switch, CNPs that it dropped.
    wasted: Spell,
    /// When the port last marked a packet or sent a CNP.
    answered_at: Option<Time>,
    /// Whether a NIC's last word was to send or act on CNPs, or to leave marks unanswered.
    takes_part: Option<bool>,
}

pub(super) fn detect(
    fabric: &Fabric,
    memories: &mut Memories,
    lost: &mut Spell,
    findings: &mut Vec<Finding>,
) {
    let (mut votes, mut suspects, mut any_marks) = ([0; 2], Vec::new(), false);
    for (switch, _) in fabric.devices().filter(|(_, device)| device.fresh && !device.is_host) {
        fabric.ports_of(switch).for_each(|(id, _)| watch_queue(fabric, &mut memories[id].dcqcn, id));
        if let Some((id, span)) = pausing_unmarked(fabric, switch)
            && fabric.ports_of(switch).all(|(port, _)| memories[port].dcqcn.unanswered.last != fabric.now)
        {
            memories[id].dcqcn.unanswered.hit(fabric.now, span, 0.0);
        }
    }
    for (id, port) in fabric.ports() {
        let memory = &mut memories[id].dcqcn;
        if fabric[port.device].is_host {
            if port.reading.fresh {
                watch_nic(fabric, memory, id);
            }
            if let Some(takes_part) = memory.takes_part {
                votes[usize::from(takes_part)] += 1;
            }
        } else {
            any_marks |= memory.answered_at.is_some();
        }
        if memory.unanswered.last == fabric.now || memory.wasted.last == fabric.now {
            suspects.push(id);
        }
    }
    let in_use = |port: PortId| match fabric.settings(port).dcqcn {
        Dcqcn::On => Some(true),
        Dcqcn::Off => None,
        Dcqcn::Auto => Some(votes[1] > votes[0] || (votes == [0, 0] && any_marks)),
    };
    let mut last_switch = None;
    for id in suspects {
        let Some(in_use) = in_use(id) else { continue };
        let device = fabric[id].device;
        findings.extend(in_use.then(|| broken_at(fabric, &memories[id].dcqcn, id)).flatten());
        if !fabric[device].is_host
            && memories[id].dcqcn.unanswered.last == fabric.now
            && last_switch.replace(device) != Some(device)
            && (in_use || any_marks)
        {
            findings.extend(not_marking(fabric, memories, device, in_use));
        }
    }
    if votes[1] > votes[0] && fabric.base_settings().dcqcn != Dcqcn::Off {
        findings.extend(lost_cnps(fabric, lost));
    }
}

fn watch_queue(fabric: &Fabric, memory: &mut Loop, id: PortId) {
    let port = &fabric[id];
    memory.wasted.expire(fabric, IDLE_SECONDS);
    if let Some(dropped) = port.reading[Count::CnpDrops].filter(|dropped| dropped.count >= ENOUGH) {
        memory.wasted.hit(fabric.now, dropped.span, dropped.count);
    }
    let Some(marks) = port.reading[Count::Marks] else { return };
    if marks.per_second > 0.0 {
        memory.answered_at = Some(fabric.now);
        return memory.unanswered.end();
    }
    memory.unanswered.expire(fabric, IDLE_SECONDS);
    let stated = port.reading.depth.and_then(|depth| {
        let limit = port.facts.at(FactKey::EcnMaxBytes, depth.index)?.parse::<f32>().ok()?;
        Some(depth.rate.per_second >= limit)
    });
    let deep = stated == Some(true) || depth(fabric, id) >= Some(fabric.settings(id).ecn.marking_bytes);
    if marks.is_fresh()
        && deep
        && port.flow.utilisation >= Some(0.1)
        && !port.flow.held
        && !only_uncounted(fabric, id)
    {
        let bytes = port.reading.depth.map_or(0.0, |depth| depth.rate.per_second);
        memory.unanswered.hit(fabric.now, marks.span, bytes * marks.span);
    }
}

/// Marks that reach the host from a switch that has never counted one show that only its counter is missing.
fn only_uncounted(fabric: &Fabric, port: PortId) -> bool {
    fabric.peer_of(port).is_some_and(|peer| peer.reading.rate(Count::MarksReceived) > Some(0.0))
        && fabric.ports_of(fabric[port].device).all(|(_, port)| port.never_counted(Signal::EcnMarkedPackets))
}

/// The busiest egress of a switch that pauses its senders, while traffic moves and it is itself neither paused
/// nor marking. Some queue passed the pause threshold in that sample, whether or not its depth is reported.
fn pausing_unmarked(fabric: &Fabric, switch: DeviceId) -> Option<(PortId, f32)> {
    let (mut pauses, mut busiest) = (false, None);
    for (id, port) in fabric.ports_of(switch) {
        let Reading { received, sent, .. } = &*port.reading;
        let moves = |frames: Option<Worst>| frames.is_some_and(|frames| frames.rate.per_second > 0.0);
        if port.reading.rate(Count::Marks) > Some(0.0) || moves(received.frames) {
            return None;
        }
        if moves(sent.frames) {
            let inflow = fabric.own_inflow(id);
            if inflow.stalled || inflow.ratio() >= 0.9 {
                return None;
            }
            pauses = true;
        }
        if let Some((marks, utilisation)) = port.reading[Count::Marks].zip(port.flow.utilisation) {
            busiest =
                busiest.filter(|&(_, most, _)| most >= utilisation).or(Some((id, utilisation, marks.span)));
        }
    }
    let (id, _, span) = busiest
        .filter(|&(id, most, span)| pauses && most >= 0.5 && span > 0.0 && !only_uncounted(fabric, id))?;
    Some((id, span))
}

/// Where no port of a switch marks, all its queues count as evidence together. Else each stands alone, since a
/// queue that is deep for an instant at a sample may mark nothing.
fn not_marking(fabric: &Fabric, memories: &Memories, switch: DeviceId, in_use: bool) -> Option<Finding> {
    let loops = || fabric.ports_of(switch).map(|(id, _)| (id, &memories[id].dcqcn));
    let deep: Vec<_> =
        loops().filter(|(_, memory)| memory.unanswered.is_on()).map(|(id, m)| (id, &m.unanswered)).collect();
    let &(root, worst) =
        deep.iter().rev().max_by(|a, b| (a.1.amount + a.1.seconds).total_cmp(&(b.1.amount + b.1.seconds)))?;
    let marked_at = loops().filter_map(|(_, memory)| memory.answered_at).max();
    let pace = fabric[switch].pace;
    let whole_switch = marked_at.is_none_or(|at| at <= worst.since + crate::duration(pace));
    let mut spell = worst.clone();
    for (_, other) in
        deep.iter().filter(|(id, other)| whole_switch && *id != root && Some(other.since) >= marked_at)
    {
        spell.samples += other.samples;
        spell.seconds += other.seconds;
        (spell.since, spell.last) = (spell.since.min(other.since), spell.last.max(other.last));
    }
    let needed = if whole_switch { 3.0 } else { 6.0 };
    if spell.samples < needed && !(whole_switch && spell.samples >= 2.0 && spell.seconds >= 15.0) {
        return None;
    }
    let limits = fabric.settings(root);
    let lasting = spell.extent() >= limits.ecn.warn_seconds && spell.seconds >= limits.ecn.warn_seconds / 2.0;
    let mut finding = Finding::at_port(fabric, Kind::EcnNotMarking, Cause::NoMarks, root)
        .one_a_device()
        .during(&spell, limits.pause.quiet_seconds)
        .graded(
            in_use && lasting && spell.samples >= 3.0 && (spell.samples >= 2.0 * needed || pace > 5.0),
            false,
        );
    finding.priority = fabric[root].reading.depth.and_then(|depth| depth.index);
    let name = fabric.name(root);
    finding.headline = if whole_switch {
        format!("{} marks no packets with ECN; its deepest queue is at {}", name.device, name.port)
    } else {
        format!("{name} marks no packets with ECN although its queue is deep")
    };
    let text = format!("{name} marked nothing in {} with a queue", counted(worst.samples as usize, "sample"));
    finding.measure(fabric, root, "unmarked_samples", worst.samples, text);
    if worst.amount > 0.0 {
        let text = format!("{name} held {:.0} kB on average in those samples", worst.mean() / 1e3);
        finding.measure(fabric, root, "queue_depth_bytes", worst.mean().round(), text);
    }
    Some(finding)
}

fn watch_nic(fabric: &Fabric, memory: &mut Loop, id: PortId) {
    let reading = &fabric[id].reading;
    memory.unanswered.expire(fabric, IDLE_SECONDS);
    memory.wasted.expire(fabric, IDLE_SECONDS);
    if reading.rate(Count::CnpSent) > Some(0.0) {
        (memory.answered_at, memory.takes_part) = (Some(fabric.now), Some(true));
        memory.unanswered.end();
    } else if let (Some(_), Some(marks)) = (reading[Count::CnpSent], reading[Count::MarksReceived])
        && marks.count >= ENOUGH
    {
        memory.unanswered.hit(fabric.now, marks.span, marks.count);
        memory.takes_part = Some(false);
    }
    match reading[Count::CnpIgnored] {
        Some(ignored) if ignored.count >= ENOUGH.max(reading.grew(Count::CnpHandled)) => {
            memory.wasted.hit(fabric.now, ignored.span, ignored.count);
            memory.takes_part = Some(false);
        }
        _ if reading.grew(Count::CnpHandled) > 0.0 => memory.wasted.end(),
        _ => {}
    }
}

fn broken_at(fabric: &Fabric, memory: &Loop, id: PortId) -> Option<Finding> {
    let (name, settings) = (fabric.name(id), fabric.settings(id));
    let (cause, spell, measure, headline, noun) = if !fabric.device_of(id).is_host {
        (Cause::Lost, &memory.wasted, "cnps_dropped", "drops CNPs", "CNPs dropped")
    } else if memory.wasted.samples > memory.unanswered.samples {
        (Cause::Ignored, &memory.wasted, "cnps_ignored", "ignores the CNPs that it receives", "CNPs ignored")
    } else {
        (
            Cause::NotSent,
            &memory.unanswered,
            "marks_unanswered",
            "sends no CNPs for marked packets",
            "marks unanswered",
        )
    };
    if spell.samples < 2.0 || !spell.lasted(3.0) {
        return None;
    }
    let mut finding = Finding::at_port(fabric, Kind::CnpNotWorking, cause, id)
        .during(spell, IDLE_SECONDS)
        .graded(spell.samples >= 3.0 && spell.extent() >= settings.ecn.warn_seconds, false);
    finding.headline = format!("{name} {headline}");
    finding.measure(
        fabric,
        id,
        measure,
        spell.amount,
        format!("{name} had {:.0} {noun} in {:.0} s", spell.amount, spell.extent()),
    );
    Some(finding)
}

/// CNPs that are sent and never arrive. The sums mean something only if every NIC reports them.
fn lost_cnps(fabric: &Fabric, spell: &mut Spell) -> Option<Finding> {
    let (mut sent, mut arrived, mut busiest) = (0.0, 0.0, None);
    for (id, port) in fabric.ports() {
        let unknown_peer =
            port.peer.is_none() && port.flow.utilisation > Some(0.01) && !fabric[port.device].is_host;
        let nic =
            fabric[port.device].is_host && (port.peer.is_some() || port.reading[Count::CnpSent].is_some());
        match (port.reading.rate(Count::CnpSent), port.reading.rate(Count::CnpHandled)) {
            (Some(out), Some(handled)) => {
                sent += out;
                arrived += handled + port.reading.rate(Count::CnpIgnored).unwrap_or(0.0);
                busiest = busiest.filter(|&(_, most)| most >= out).or(Some((id, out)));
            }
            _ if nic || unknown_peer => {
                spell.end();
                return None;
            }
            _ => {}
        }
    }
    let (root, _) = busiest?;
    let span = fabric[root].reading[Count::CnpSent]?.span;
    if sent >= ENOUGH {
        spell.judge(fabric.now, span, (arrived < sent / 10.0).then_some(0.0), 2.0);
    }
    if spell.last != fabric.now || spell.samples < 5.0 {
        return None;
    }
    let mut finding = Finding::at_port(fabric, Kind::CnpNotWorking, Cause::Lost, root)
        .one_a_fabric()
        .during(spell, IDLE_SECONDS)
        .graded(spell.lasted(fabric.settings(root).ecn.warn_seconds), false);
    finding.headline =
        format!("CNPs are lost on the way to the senders; {} sends the most", fabric.name(root));
    let text = format!("NICs sent {sent:.0} CNPs a second and received {arrived:.0}");
    finding.measure(fabric, root, "cnps_arriving_ratio", arrived / sent, text);
    Some(finding)
}
