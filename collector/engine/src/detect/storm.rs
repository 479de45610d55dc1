//! Pause that starts at a NIC, or at a switch with nothing behind it. On InfiniBand, withheld credits.

use fabricscope_model::{Kind, Severity};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, on_priority, percent};
use super::pressure::is_marking;
use super::spell::{Spell, UNBROKEN};
use crate::fabric::{Count, DeviceId, Fabric, Flow, PortId, Worst};

/// A quiet second takes back this much of a pausing one, so that bursts add up and a lone blip fades.
const LEAK: f32 = 0.1;
/// Frames only bound the pause, so a link must be idle for this share as well before they count.
const BOUND_RATIO: f32 = 0.15;

/// The pause that a port sends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Pausing {
    /// Weighed by paused seconds. At a switch, only pause that no egress accounts for.
    pause: Spell,
    pub stall: Spell,
    /// The seconds of `pause` in which nothing moved.
    stalled_seconds: f32,
    priority: Option<u8>,
    /// Whether a switch port has been named as the source of this stall.
    accused: bool,
}

pub(super) fn kind(flow: &Flow) -> Kind {
    if flow.credits { Kind::CreditStall } else { Kind::PauseStorm }
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, device) in fabric.devices() {
        if device.is_host {
            let nics = fabric.ports_of(id).filter_map(|(port, _)| from_nic(fabric, memories, port));
            findings.extend(nics);
        } else {
            findings.extend(from_switch(fabric, memories, id));
        }
    }
}

/// A NIC forwards nothing, so any pause that it sends starts in its host. Only its length is in question.
fn from_nic(fabric: &Fabric, memories: &mut Memories, nic: PortId) -> Option<Finding> {
    let (flow, limits) = (fabric.inflow(nic), &fabric.settings(nic).pause);
    let tripped = fabric.ends(nic).find(|&end| memories[end].pressure.tripped_within(fabric, 0.0));
    let Pausing { pause, stall, stalled_seconds, priority, .. } = &mut memories[nic].pausing;
    if !flow.held && !pause.is_on() && tripped.is_none() {
        return None;
    }
    let hold = flow.hold.unwrap_or_default();
    let pausing = flow.held && (hold.measured || hold.ratio >= BOUND_RATIO);
    pause.expire(fabric, limits.quiet_seconds + 3.0 * fabric.link_pace(nic));
    if !pause.is_on() {
        *stalled_seconds = 0.0;
    }
    pause.judge(fabric.now, hold.span, pausing.then_some(hold.ratio * hold.span), LEAK);
    stall.judge(fabric.now, hold.span, flow.stalled.then_some(0.0), UNBROKEN);
    *stalled_seconds += if flow.stalled { hold.span } else { 0.0 };
    *priority = if pausing { hold.priority } else { *priority };

    let paused_seconds = if hold.measured { pause.amount } else { 0.0 };
    let stuck = stall.lasted(limits.stalled_seconds) && (hold.measured || stall.samples >= 2.0);
    let lasting = paused_seconds >= limits.warn_seconds || pause.proven() >= 2.0 * limits.warn_seconds - 0.25;
    let came_back = pause.samples >= 2.0
        && pause.extent() > limits.blip_seconds + 3.0 * hold.span.max(fabric.link_pace(nic));
    let beyond_a_blip = came_back || paused_seconds.max(pause.proven() + 0.25) > limits.blip_seconds;
    if tripped.is_none() && !(pause.last == fabric.now && (stuck || lasting || beyond_a_blip)) {
        return None;
    }
    let stopped = stuck || *stalled_seconds >= pause.amount / 2.0 || (tripped.is_some() && !lasting);
    let cause = if stopped { Cause::StuckNic } else { Cause::SlowReceiver };
    let chronic = pause.lasted(limits.page_seconds) && pause.mean() >= limits.page_ratio;
    let mut finding = Finding::at_port(fabric, kind(&flow), cause, nic).during(pause, limits.quiet_seconds);
    finding.fading = hold.ratio < 0.8 * pause.mean();
    finding.priority = *priority;
    if !pause.is_on() {
        finding.since = fabric.now - crate::duration(fabric.link_pace(nic));
    }
    finding.last = fabric.now;
    describe(fabric, memories, &mut finding, &[nic]);
    let crosses_a_spine = finding.reach.iter().any(|&port| {
        let flow = &fabric[port].flow;
        let leaves_a_leaf = fabric.far_device(port).is_some_and(|far| far.tier > 1);
        leaves_a_leaf && (flow.stalled || flow.hold.is_some_and(|hold| hold.measured && hold.ratio >= 0.5))
    });
    if let Some(stalls) = fabric[nic].reading.rate(Count::PcieStalls).filter(|&stalls| stalls > 0.0) {
        let text = format!("{} is stalling for lack of PCIe credits", fabric.name(nic));
        finding.measure(fabric, nic, "pcie_stalls_per_second", stalls, text);
    }
    let critical = stuck || tripped.is_some() || (lasting && (chronic || crosses_a_spine));
    Some(finding.graded(lasting, critical))
}

/// A switch is a source only if none of its egress ports has been blocked for as long as it has been pausing.
fn from_switch(fabric: &Fabric, memories: &mut Memories, switch: DeviceId) -> Option<Finding> {
    let mut sources = Vec::new();
    for (id, port) in fabric.ports_of(switch) {
        let Pausing { pause, stall, .. } = &memories[id].pausing;
        let quiet = |worst: Option<Worst>| worst.is_none_or(|worst| worst.rate.per_second == 0.0);
        let sends = !quiet(port.reading.sent.seconds) || !quiet(port.reading.sent.frames);
        let calm = !sends && port.peer.is_none_or(|peer| !fabric[peer].flow.held);
        if calm && !pause.is_on() && !stall.is_on() {
            continue;
        }
        let (flow, own) = pause_sent(fabric, id);
        let hold = flow.hold.unwrap_or_default();
        let unexplained =
            own && hold.measured && hold.span > 0.0 && exceeds_every_egress(fabric, id, hold.ratio);
        let Pausing { pause, stall, priority, accused, .. } = &mut memories[id].pausing;
        stall.judge(fabric.now, hold.span, flow.stalled.then_some(0.0), UNBROKEN);
        pause.judge(fabric.now, hold.span, unexplained.then_some(hold.ratio * hold.span), UNBROKEN);
        *priority = hold.priority;
        if flow.hold.is_none() {
            stall.end();
        }
        *accused &= stall.is_on();
        let (pause, stall) = (pause.clone(), stall.clone());
        if hold.span > 0.0
            && (hold.measured || stall.samples >= 2.0)
            && stalls_without_cause(fabric, memories, id, own)
        {
            memories[id].pausing.accused = true;
            sources.push((id, stall, Severity::Critical));
        } else if unexplained && pause.amount >= 5.0 * fabric.settings(id).pause.warn_seconds {
            sources.push((id, pause, Severity::Warning));
        }
    }
    let (root, spell, severity) = sources.iter().min_by_key(|(_, spell, _)| spell.since)?.clone();
    if !sees_its_egress(fabric, switch) {
        return None;
    }
    let mut finding = Finding::at_port(fabric, kind(&fabric.inflow(root)), Cause::Switch, root)
        .one_a_device()
        .during(&spell, fabric.settings(root).pause.quiet_seconds);
    (finding.severity, finding.priority) = (severity, memories[root].pausing.priority);
    sources.sort_by_key(|&(id, ..)| id != root);
    describe(fabric, memories, &mut finding, &sources.iter().map(|&(id, ..)| id).collect::<Vec<_>>());
    let share = blocked_share(fabric, memories, root, spell.seconds);
    let text = format!(
        "No egress of {} was paused or full for more than {} of that time",
        fabric[switch].name,
        percent(share)
    );
    finding.measure(fabric, root, "egress_blocked_ratio", share, text);
    Some(finding)
}

/// Whether the switch itself reports if its ports are paused, without which it cannot be accused.
pub(super) fn sees_its_egress(fabric: &Fabric, switch: DeviceId) -> bool {
    let mut readings = fabric.ports_of(switch).map(|(_, port)| &port.reading);
    readings.any(|r| r.received.seconds.is_some() || r.received.frames.is_some() || r.wait_ticks.is_some())
}

/// The largest share of the last `seconds` for which any other port of the switch could not drain.
pub(super) fn blocked_share(fabric: &Fabric, memories: &Memories, ingress: PortId, seconds: f32) -> f32 {
    let others = fabric.ports_of(fabric[ingress].device).filter(|&(id, _)| id != ingress);
    others.map(|(id, _)| memories[id].pressure.share(seconds)).fold(0.0, f32::max)
}

/// What a switch port does to the traffic that enters it, and whether that is known from its own counters. Only
/// those cover the same moments as the counters of the egress ports that might explain it.
fn pause_sent(fabric: &Fabric, ingress: PortId) -> (Flow, bool) {
    let (link, mut own) = (fabric.inflow(ingress), fabric.own_inflow(ingress));
    let Some(hold) = own.hold else { return (link, false) };
    // Other priorities may keep arriving, which the sender's queue counters tell apart.
    own.stalled |= link.stalled
        && own.held
        && (!hold.measured || hold.ratio >= fabric.settings(ingress).pause.stalled_ratio);
    (own, true)
}

fn stalls_without_cause(fabric: &Fabric, memories: &Memories, ingress: PortId, own: bool) -> bool {
    let stall = &memories[ingress].pausing.stall;
    let offset = if own { 0.0 } else { 2.0 * fabric.link_pace(ingress) };
    if !stall.lasted(offset.max(fabric.settings(ingress).pause.stalled_seconds + 1.0)) {
        return false;
    }
    // In a routing loop the ingress feeds its own egress, which is a deadlock.
    let looped = memories[ingress].pressure.stall.is_on()
        && fabric.far_device(ingress).is_some_and(|far| !far.is_host);
    // Hot spots take turns on a busy switch, but none of them lasts through a long stall.
    let in_another_tree =
        memories[ingress].loss.stormed_at.is_some_and(|at| fabric.age(at) <= 3.0 * fabric.link_pace(ingress));
    let allowed = match stall.samples as u32 {
        _ if in_another_tree && !memories[ingress].pausing.accused => 0.3,
        ..6 => 0.3,
        6..8 => 0.6,
        _ => 0.8,
    };
    !looped && blocked_share(fabric, memories, ingress, stall.seconds) <= allowed
}

/// An ingress is paused only while some egress that it feeds is sending from a queue or is itself paused.
fn exceeds_every_egress(fabric: &Fabric, ingress: PortId, ratio: f32) -> bool {
    let busy = |egress: PortId| {
        let flow = &fabric[egress].flow;
        let slow = is_marking(fabric, egress) == Some(true) || (flow.held && flow.ratio() >= 0.2);
        if slow { 1.0 } else { flow.ratio() + flow.utilisation.unwrap_or(1.0) }
    };
    let mut others = fabric.ports_of(fabric[ingress].device).filter(|&(id, _)| id != ingress);
    ratio >= 0.5 && others.all(|(id, port)| port.reading.up == Some(false) || busy(id) < ratio - 0.2)
}

fn describe(fabric: &Fabric, memories: &Memories, finding: &mut Finding, sources: &[PortId]) {
    let root = sources[0];
    let verb = if finding.kind == Kind::CreditStall { "withholding credits from" } else { "pausing" };
    let peer = fabric[root].peer.map_or("its peer".into(), |peer| fabric.name(peer).to_string());
    let more = (sources.len() > 1).then(|| format!(" and {}", counted(sources.len() - 1, "other port")));
    let (more, priority) = (more.unwrap_or_default(), on_priority(finding.priority));
    finding.headline = format!("{} is {verb} {peer}{more}{priority}", fabric.name(root));
    finding.measure_pause(fabric, root);
    for end in fabric.ends(root).filter(|&end| memories[end].pressure.trips.is_on()) {
        let trips = memories[end].pressure.trips.amount;
        let (measure, text) = if finding.kind == Kind::CreditStall {
            ("tx_discards", format!("{} gave up waiting and discarded {trips:.0} packets", fabric.name(end)))
        } else {
            (
                "watchdog_trips",
                format!("The watchdog of {} fired {}", fabric.name(end), counted(trips as usize, "time")),
            )
        };
        finding.measure(fabric, end, measure, trips, text);
    }
    let blocked: Vec<_> = sources.iter().filter_map(|&source| fabric[source].peer).collect();
    finding.reach.extend(sources);
    finding.trace_victims(fabric, &blocked, 1);
    finding.measure_harm(fabric, finding.reach.clone().into_iter());
}
