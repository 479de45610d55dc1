//! Pause that starts at a NIC, or at a switch with nothing behind it. On InfiniBand, withheld credits.

use fabricscope_model::{Kind, Severity, Signal};
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::finding::{Finding, counted, link_name, on_priority, percent};
use super::pressure::{is_marking, traffic_span};
use super::spell::{Spell, UNBROKEN};
use super::{Memories, Memory};
use crate::fabric::{Count, DeviceId, Fabric, Flow, PortId};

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
}

fn kind(flow: &Flow) -> Kind {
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
    let tripped = fabric.ends(nic).find(|&end| memories[end].pressure.tripped_at == Some(fabric.now));
    let Pausing { pause, stall, stalled_seconds, priority } = &mut memories[nic].pausing;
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
    let beyond_a_blip = paused_seconds.max(pause.proven() + 0.25) > limits.blip_seconds;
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
        let calm = port.peer.is_some_and(|peer| !fabric[peer].flow.held);
        if calm && !pause.is_on() && !stall.is_on() {
            continue;
        }
        let flow = fabric.inflow(id);
        let hold = flow.hold.unwrap_or_default();
        let unexplained = hold.measured && hold.span > 0.0 && exceeds_every_egress(fabric, id, hold.ratio);
        let Pausing { pause, stall, priority, .. } = &mut memories[id].pausing;
        stall.judge(fabric.now, hold.span, flow.stalled.then_some(0.0), UNBROKEN);
        pause.judge(fabric.now, hold.span, unexplained.then_some(hold.ratio * hold.span), UNBROKEN);
        *priority = hold.priority;
        if flow.hold.is_none() {
            stall.end();
        }
        let (pause, stall) = (*pause, *stall);
        if hold.span > 0.0 && stalls_without_cause(fabric, memories, id, &stall) {
            sources.push((id, stall, Severity::Critical));
        } else if unexplained && pause.amount >= 5.0 * fabric.settings(id).pause.warn_seconds {
            sources.push((id, pause, Severity::Warning));
        }
    }
    let &(root, spell, severity) = sources.iter().min_by_key(|(_, spell, _)| spell.since)?;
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
fn sees_its_egress(fabric: &Fabric, switch: DeviceId) -> bool {
    let mut readings = fabric.ports_of(switch).map(|(_, port)| &port.reading);
    readings.any(|r| r.received.seconds.is_some() || r.received.frames.is_some() || r.wait_ticks.is_some())
}

/// The largest share of the last `seconds` for which any other port of the switch could not drain.
fn blocked_share(fabric: &Fabric, memories: &Memories, ingress: PortId, seconds: f32) -> f32 {
    let others = fabric.ports_of(fabric[ingress].device).filter(|&(id, _)| id != ingress);
    others.map(|(id, _)| memories[id].pressure.share(seconds)).fold(0.0, f32::max)
}

fn stalls_without_cause(fabric: &Fabric, memories: &Memories, ingress: PortId, stall: &Spell) -> bool {
    let needed = fabric.settings(ingress).pause.stalled_seconds;
    let measured = fabric.inflow(ingress).hold.is_some_and(|hold| hold.measured);
    // The switch's own samples may be slower than those of the neighbour that shows the stall.
    let own_samples =
        if fabric.device_of(ingress).pace > 1.5 * stall.seconds / stall.samples { 2.0 } else { 0.0 };
    let needed = (needed + 1.0).max(own_samples * fabric.device_of(ingress).pace);
    if !stall.lasted(needed) || (!measured && stall.samples < 2.0) {
        return false;
    }
    // In a routing loop the ingress feeds its own egress, which is a deadlock.
    let looped = memories[ingress].pressure.stall.is_on()
        && fabric.far_device(ingress).is_some_and(|far| !far.is_host);
    let share = blocked_share(fabric, memories, ingress, stall.seconds);
    !looped && (share <= 0.25 || (stall.samples >= 10.0 && share <= 0.6))
}

/// An ingress is paused only while some egress that it feeds is sending from a queue or is itself paused.
fn exceeds_every_egress(fabric: &Fabric, ingress: PortId, ratio: f32) -> bool {
    let busy = |egress: PortId| {
        let flow = &fabric[egress].flow;
        let slow = is_marking(fabric, egress) == Some(true);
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
    for end in fabric.ends(root).filter(|&end| memories[end].pressure.tripped_within(fabric, 600.0)) {
        let trips = memories[end].pressure.trips;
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

/// Stalled ports whose pause comes from where nothing is monitored. They are one incident, and only while no
/// known source or congestion could be behind them.
pub(super) fn beyond_sight(fabric: &Fabric, memories: &Memories, findings: &[Finding]) -> Option<Finding> {
    let stalled = |id: PortId| {
        let wait = fabric.settings(id).pause.stalled_seconds + 2.0 + fabric.link_pace(id);
        let unseen =
            |peer: PortId| !fabric.device_of(peer).is_host && !sees_its_egress(fabric, fabric[peer].device);
        memories[id].pressure.stall.lasted(wait) && fabric[id].peer.is_none_or(unseen)
    };
    let ports: Vec<_> = fabric.ports().map(|(id, _)| id).filter(|&id| stalled(id)).collect();
    // The pause comes from a device that is itself held up by none, if there is one.
    let passes_on =
        |id: PortId| fabric[id].peer.is_some_and(|peer| blocked_share(fabric, memories, peer, 3.0) > 0.5);
    let &first = ports.iter().min_by_key(|&&id| (passes_on(id), memories[id].pressure.stall.since))?;
    let explains = |memory: &Memory, host| {
        memory.queue.is_backed_up()
            || (host && memory.pausing.pause.is_on() && fabric.age(memory.pausing.pause.last) < 60.0)
    };
    if findings
        .iter()
        .any(|finding| matches!(finding.kind, Kind::PauseStorm | Kind::CreditStall | Kind::PfcDeadlock))
        || fabric.ports().any(|(id, _)| explains(&memories[id], fabric.device_of(id).is_host))
    {
        return None;
    }

    let root = fabric[first].peer.unwrap_or(first);
    let flow = &fabric[first].flow;
    let mut finding = Finding::at_port(fabric, kind(flow), Cause::Unknown, root)
        .one_a_fabric()
        .during(&memories[first].pressure.stall, fabric.settings(first).pause.quiet_seconds)
        .graded(true, true);
    finding.priority = flow.priority();
    let text = format!("{} was held {} of the time", fabric.name(first), percent(flow.ratio()));
    finding.measure(fabric, first, "paused_ratio", flow.ratio(), text);
    let place = if root == first {
        finding.unobserved.push(fabricscope_model::Unobserved {
            device: fabric.device_of(root).name.clone(),
            port: Some(fabric[root].name.clone()),
            signal: None,
            text: format!("The peer of {} is in neither LLDP nor the cabling file", fabric.name(root)),
        });
        format!("beyond {}", fabric.name(root))
    } else {
        finding.lacks(fabric, root, Signal::PfcRxFrames, "the pause cannot be followed further");
        let sharing =
            ports.iter().filter(|&&id| fabric.peer_of(id).is_some_and(|p| p.device == finding.device));
        finding.port = finding.port.filter(|_| sharing.count() == 1 && !fabric.device_of(first).is_host);
        format!("at or beyond {}", fabric[finding.device].name)
    };
    let priority = on_priority(finding.priority);
    finding.headline = format!("{} is stalled{priority} by a source {place}", link_name(fabric, first));
    finding.trace_victims(fabric, &ports, 1);
    (traffic_span(fabric, first) > 0.0 || flow.hold.is_some_and(|hold| hold.span > 0.0)).then_some(finding)
}
