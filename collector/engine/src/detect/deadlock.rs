//! A cycle of stalled links between switches, with no way out to a host or a moving queue.

use std::collections::BTreeSet;

use fabricscope_model::{Kind, Time};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, link_name, on_priority};
use crate::fabric::{DeviceId, Fabric, PortId};
use crate::seconds;

/// A stalled egress, and the switch that it waits for.
#[derive(Clone, Copy)]
struct Wait {
    port: PortId,
    from: DeviceId,
    on: DeviceId,
}

pub(super) fn detect(fabric: &Fabric, memories: &Memories, findings: &mut Vec<Finding>) {
    let mut waits = waits(fabric, memories);
    if waits.len() < 2 {
        return;
    }
    // A switch that waits for none, or has another lasting reason to pause, ends every chain that leads to it.
    // Two storms also make switches wait for each other, but their chains end at the NICs.
    let waiting: BTreeSet<_> = waits.iter().map(|wait| wait.port).collect();
    let switches: BTreeSet<_> = waits.iter().flat_map(|wait| [wait.from, wait.on]).collect();
    let ends_chains = |&switch: &DeviceId| {
        let (stalled, others): (Vec<_>, Vec<_>) =
            fabric.ports_of(switch).map(|(id, _)| id).partition(|id| waiting.contains(id));
        let Some(longest) = stalled.iter().map(|&id| memories[id].pressure.stall.seconds).reduce(f32::max)
        else {
            return true;
        };
        let explains = |&id: &PortId| {
            let towards_a_switch = fabric.far_device(id).is_some_and(|far| !far.is_host);
            let pressure = &memories[id].pressure;
            let joining = towards_a_switch && pressure.stall.is_on();
            !joining && pressure.share(longest.max(3.0)) > 0.6
        };
        others.iter().any(explains)
    };
    let ends = switches.into_iter().filter(ends_chains).collect();
    drop_chains_to(&mut waits, ends);

    while let Some(mut cycle) = find_cycle(fabric, memories, &waits) {
        findings.push(describe(fabric, memories, &mut cycle));
        drop_chains_to(&mut waits, cycle.iter().map(|wait| wait.from).collect());
    }
}

fn waits(fabric: &Fabric, memories: &Memories) -> Vec<Wait> {
    let stuck = |id: PortId| {
        let stall = &memories[id].pressure.stall;
        let proven = stall.samples >= 2.0 || fabric[id].flow.hold.is_some_and(|hold| hold.measured);
        proven && stall.lasted(fabric.settings(id).pause.stalled_seconds + 1.0)
    };
    let on_switches = || fabric.ports().filter(|(_, port)| !fabric[port.device].is_host);
    let mut waits = Vec::new();
    let mut unlinked = Vec::new();
    for (id, port) in on_switches().filter(|&(id, _)| stuck(id)) {
        match fabric.peer_of(id) {
            Some(peer) if fabric[peer.device].is_host => {}
            Some(peer) => waits.push(Wait { port: id, from: port.device, on: peer.device }),
            None => unlinked.push(id),
        }
    }
    // Where links are missing from the map, as many stalled as stalling ports must be the two ends of them.
    // If one of those is a NIC, any of the stalled ports may lead to it, and so out of the cycle.
    if !unlinked.is_empty() {
        let stalling =
            fabric.ports().filter(|&(id, port)| port.peer.is_none() && memories[id].pausing.stall.is_on());
        let stalling: Vec<_> = stalling.map(|(_, port)| port.device).collect();
        let paired = (unlinked.len()..=16).contains(&stalling.len())
            && stalling.iter().all(|&device| !fabric[device].is_host);
        for &port in unlinked.iter().filter(|_| paired) {
            let from = fabric[port].device;
            let possible = stalling.iter().filter(|&&on| on != from);
            waits.extend(possible.map(|&on| Wait { port, from, on }));
        }
    }
    waits
}

/// Removes the waits of `ends` and of every switch that waits for one of them, however indirectly.
fn drop_chains_to(waits: &mut Vec<Wait>, mut ends: BTreeSet<DeviceId>) {
    loop {
        let before = ends.len();
        for wait in waits.iter() {
            if ends.contains(&wait.on) {
                ends.insert(wait.from);
            }
        }
        if ends.len() == before {
            return waits.retain(|wait| !ends.contains(&wait.from));
        }
    }
}

/// Walks from wait to wait until one repeats, by known links and without turning round where it can.
fn find_cycle(fabric: &Fabric, memories: &Memories, waits: &[Wait]) -> Option<Vec<Wait>> {
    let mut path = vec![*waits.first()?];
    loop {
        let last = *path.last()?;
        let preference = |wait: &&Wait| {
            let port = &fabric[wait.port];
            let empty = port.reading.depth.is_some_and(|depth| depth.rate.per_second == 0.0);
            (
                empty,
                port.peer == Some(last.port),
                port.peer.is_none(),
                memories[wait.port].pressure.stall.since,
            )
        };
        let next = *waits.iter().filter(|wait| wait.from == last.on).min_by_key(preference)?;
        if let Some(start) = path.iter().position(|wait| wait.port == next.port) {
            return Some(path.split_off(start));
        }
        path.push(next);
    }
}

fn describe(fabric: &Fabric, memories: &Memories, cycle: &mut [Wait]) -> Finding {
    let stall = |wait: &Wait| &memories[wait.port].pressure.stall;
    // Uplinks beside the cycle stall as its victims, and look the same. A stalled downlink is part of it.
    let certainty = |wait: &Wait| {
        let descends = fabric[wait.on].tier < fabric[wait.from].tier;
        (fabric[wait.port].peer.is_some(), descends, std::cmp::Reverse(stall(wait).since))
    };
    let surest = (0..cycle.len()).max_by_key(|&position| certainty(&cycle[position]));
    cycle.rotate_left(surest.unwrap_or(0));
    let root = cycle[0].port;

    let mut finding = Finding::at_port(fabric, Kind::PfcDeadlock, Cause::PauseCycle, root).graded(true, true);
    let key = finding.keys[0].clone();
    let key_at =
        |wait: &Wait| super::Key { device: Some(fabric[wait.from].name.clone()), port: None, ..key.clone() };
    finding.keys = cycle.iter().map(key_at).collect();
    finding.since = cycle.iter().map(|wait| stall(wait).since).max().unwrap_or(fabric.now);
    finding.linger = fabric.settings(root).pause.quiet_seconds;
    finding.priority = fabric[root].flow.priority();
    let names: Vec<_> = cycle.iter().map(|wait| fabric.name(wait.port).to_string()).collect();
    finding.headline =
        format!("Deadlock{}: {} wait for each other", on_priority(finding.priority), names.join(", "));
    for receiver in cycle.iter().filter_map(|wait| fabric[wait.port].peer) {
        finding.measure_pause(fabric, receiver);
    }
    finding.trace_victims(fabric, &cycle.iter().map(|wait| wait.port).collect::<Vec<_>>(), 1);
    finding
}

/// Watchdogs break a deadlock as soon as it locks, so all that shows is their firing again and again between
/// switches, with no storm to set them off.
pub(super) fn broken_by_watchdogs(
    fabric: &Fabric,
    memories: &Memories,
    stormed_at: Option<Time>,
) -> Option<Finding> {
    let trips = |id: PortId| &memories[id].pressure.trips;
    let between_switches = |id: PortId| fabric.ends(id).all(|end| !fabric.device_of(end).is_host);
    let unexplained = |id: PortId| {
        stormed_at.is_none_or(|at| seconds(at, trips(id).last) > 10.0 + 2.0 * fabric.link_pace(id))
    };
    let tripped = fabric.ports().filter(|&(id, port)| trips(id).is_on() && !port.flow.credits);
    let ports: Vec<_> =
        tripped.map(|(id, _)| id).filter(|&id| between_switches(id) && unexplained(id)).collect();
    let waiting: BTreeSet<_> = ports.iter().map(|&id| fabric[id].device).collect();
    let awaited: BTreeSet<_> = ports.iter().filter_map(|&id| Some(fabric.peer_of(id)?.device)).collect();
    let (since, last) =
        (ports.iter().map(|&id| trips(id).since).min()?, ports.iter().map(|&id| trips(id).last).max()?);
    let total: f32 = ports.iter().map(|&id| trips(id).amount).sum();
    if last != fabric.now
        || total < 2.0
        || ports.iter().map(|&id| trips(id).last).min() == Some(last) && total == ports.len() as f32
    {
        return None;
    }
    // Links that only lead into the cycle fire too, but less often, and nothing waits for their switches.
    let likelihood = |&id: &PortId| {
        let continues = fabric.peer_of(id).is_some_and(|peer| waiting.contains(&peer.device));
        let chained = usize::from(continues) + usize::from(awaited.contains(&fabric[id].device));
        (trips(id).amount as usize + chained, std::cmp::Reverse((trips(id).since, fabric[id].rank)))
    };
    let root = ports.iter().copied().max_by_key(likelihood)?;
    let sure = total >= 4.0 && awaited.len() >= 2;
    let mut finding = Finding::at_port(fabric, Kind::PfcDeadlock, Cause::PauseCycle, root)
        .one_a_fabric()
        .graded(sure, sure);
    (finding.since, finding.linger) = (since, 60.0);
    finding.headline =
        format!("Watchdogs keep breaking a deadlock, most likely one through {}", link_name(fabric, root));
    for &id in std::iter::once(&root).chain(&ports).take(10) {
        let text = format!(
            "The watchdog of {} fired {}",
            fabric.name(id),
            counted(trips(id).amount as usize, "time")
        );
        finding.measure(fabric, id, "watchdog_trips", trips(id).amount, text);
    }
    finding.trace_victims(fabric, &ports, 1);
    Some(finding)
}
