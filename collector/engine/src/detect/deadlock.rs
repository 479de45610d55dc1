//! A cycle of stalled links between switches, with no way out to a host or a moving queue.
//!
//! No one link shows a cycle, so this is the one detector that follows links. It follows only stalled ones.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::explain::HELD_LATELY;
use crate::tuning::observe::TRIPS_RECALLED;
use crate::tuning::pause::{LONG_STALL_SECONDS, MOST_UNMAPPED_ENDS, SWITCH_STALL_SECONDS, WAY_OUT_SHARE};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    /// The times that each watchdog between switches has fired.
    pub trips: PerPort<Episode>,
}

/// A stalled egress, and the switch that it waits for.
#[derive(Clone, Copy)]
struct Wait {
    port: PortId,
    from: DeviceId,
    on: DeviceId,
}

pub(super) fn find_cycles(fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
    let mut waits = waits(fabric);
    // Two storms also make switches wait for each other, but their chains end at the NICs.
    let waiting: BTreeSet<_> = waits.iter().map(|wait| wait.port).collect();
    let switches: BTreeSet<_> = waits.iter().flat_map(|wait| [wait.from, wait.on]).collect();
    let mut ends: BTreeSet<_> =
        switches.into_iter().filter(|&id| ends_chains(fabric, &waiting, id)).collect();
    let all = waits.clone();
    drop_chains_to(&mut waits, ends.clone());
    while let Some(cycle) = find_cycle(fabric, &waits).or_else(|| cycle_through_a_valley(fabric, &all, &ends))
    {
        ends.extend(cycle.iter().map(|wait| wait.from));
        drop_chains_to(&mut waits, ends.clone());
        symptoms.push(locked(fabric, cycle));
    }
}

impl Detector {
    /// Watchdogs break a deadlock as soon as it locks, so all that shows is their firing between switches.
    pub fn count_trips(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, port) in fabric.ports_of(device) {
            let fired =
                port.recent.trips.last == fabric.now && !port.flow.credits && fabric.joins_switches(id);
            if !fired && !self.trips[id].is_on() {
                continue;
            }
            let (trips, pace) = (&mut self.trips[id], fabric[port.device].pace);
            trips.expire(fabric.now, TRIPS_RECALLED.at(pace));
            if fired {
                trips.hit(fabric.now, pace, port.reading.grew(crate::observe::Count::Trips));
            }
            if trips.is_on() {
                let symptom = Symptom::at_port(fabric, Kind::PfcDeadlock, Cause::Watchdog, id, Detail::Trips);
                symptoms.push(symptom.during(trips).shown_if(false));
            }
        }
    }
}

fn waits(fabric: &Fabric) -> Vec<Wait> {
    let stuck = |id: PortId| {
        let stall = &fabric[id].recent.stall;
        stall.is_on() && stall.lasted(fabric.settings(id).pause.stalled_seconds + SWITCH_STALL_SECONDS)
    };
    let (mut waits, mut unmapped) = (Vec::new(), Vec::new());
    for &id in fabric.stalled.iter().filter(|&&id| stuck(id) && fabric.joins_switches(id)) {
        match fabric.peer_of(id) {
            Some(peer) => waits.push(Wait { port: id, from: fabric[id].device, on: peer.device }),
            None => unmapped.push(id),
        }
    }
    if unmapped.is_empty() {
        return waits;
    }
    // Where links are missing from the map, as many stalled as stalling ports must be the two ends of them.
    // If one of those is a NIC, any of the stalled ports may lead to it, and so out of the cycle.
    let stalling =
        fabric.ports().filter(|&(id, port)| port.peer.is_none() && fabric.own_inflow(id, true).stalled);
    let stalling: Vec<_> = stalling.map(|(_, port)| port.device).collect();
    let stalled_ends = fabric.stalled.iter().filter(|&&id| fabric[id].peer.is_none() && stuck(id)).count();
    let paired = (stalled_ends..=MOST_UNMAPPED_ENDS).contains(&stalling.len());
    if paired && stalling.iter().all(|&device| !fabric[device].is_host) {
        for port in unmapped {
            let from = fabric[port].device;
            waits.extend(stalling.iter().filter(|&&on| on != from).map(|&on| Wait { port, from, on }));
        }
    }
    waits
}

/// Whether a switch waits for none, or has another lasting reason to pause, or may have one that is not seen.
fn ends_chains(fabric: &Fabric, waiting: &BTreeSet<PortId>, switch: DeviceId) -> bool {
    let (stalled, others): (Vec<_>, Vec<_>) =
        fabric.ports_of(switch).map(|(id, _)| id).partition(|id| waiting.contains(id));
    let Some(longest) = stalled.iter().map(|&id| fabric[id].recent.stall.run.seconds).reduce(f32::max) else {
        return true;
    };
    others.into_iter().any(|id| {
        let (port, recent) = (&fabric[id], &fabric[id].recent);
        let joining = port.peer.is_some() && fabric.joins_switches(id) && recent.stall.is_on();
        let shares = recent.timeline.shares(fabric.now, longest);
        let lapsed = port.counts_pause() || !fabric[switch].live;
        let unread = lapsed && port.flow.hold.is_none() && fabric.link_up(id) != Some(false);
        let blocked = if longest < LONG_STALL_SECONDS { shares.pressed } else { shares.choked };
        !joining && (unread || blocked > WAY_OUT_SHARE * (1.0 - shares.unseen))
    })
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
fn find_cycle(fabric: &Fabric, waits: &[Wait]) -> Option<Vec<Wait>> {
    let mut path = vec![*waits.first()?];
    loop {
        let last = *path.last()?;
        let preference = |wait: &&Wait| {
            let port = &fabric[wait.port];
            let empty = port.reading.depth.is_some_and(|depth| depth.bytes == 0.0);
            (empty, port.peer == Some(last.port), port.peer.is_none(), port.recent.stall.run.since)
        };
        let next = *waits.iter().filter(|wait| wait.from == last.on).min_by_key(preference)?;
        if let Some(start) = path.iter().position(|wait| wait.port == next.port) {
            return Some(path.split_off(start));
        }
        path.push(next);
    }
}

/// A busy spine may also wait for some storm, which offers every cycle through it a way out. But traffic that has
/// descended never climbs again, so no storm explains a switch that is waited for from above and waits only upwards.
fn cycle_through_a_valley(fabric: &Fabric, waits: &[Wait], ends: &BTreeSet<DeviceId>) -> Option<Vec<Wait>> {
    let sure = || {
        waits.iter().filter(|wait| {
            fabric[wait.port].peer.is_some() && fabric[wait.port].recent.stall.run.samples >= 2.0
        })
    };
    let waits_of = |switch: DeviceId| sure().filter(move |wait| wait.from == switch);
    let is_valley = |switch: DeviceId| {
        let climbs = |port: PortId| fabric.far_device(port).is_some_and(|far| far.tier > fabric[switch].tier);
        let mut stalled_lately = fabric
            .ports_of(switch)
            .filter(|&(id, port)| fabric.is_within(port.recent.stalled_at, HELD_LATELY, id));
        !ends.contains(&switch) && stalled_lately.all(|(id, _)| climbs(id))
    };
    let into_valleys =
        sure().filter(|wait| fabric[wait.on].tier < fabric[wait.from].tier && is_valley(wait.on));
    into_valleys.copied().find_map(|first| {
        let (mut paths, mut reached) = (VecDeque::from([vec![first]]), BTreeSet::from([first.on]));
        while let Some(path) = paths.pop_front() {
            let last = path.last()?.on;
            if last == first.from {
                return Some(path);
            }
            let onward = waits_of(last).filter(|wait| reached.insert(wait.on));
            paths.extend(onward.map(|&wait| [&path[..], &[wait]].concat()));
        }
        None
    })
}

fn locked(fabric: &Fabric, mut cycle: Vec<Wait>) -> Symptom {
    let stalled_at = |wait: &Wait| fabric[wait.port].recent.stall.run.since;
    // Uplinks beside the cycle stall as its victims, and look the same. A stalled downlink is part of it.
    let certainty = |wait: &Wait| {
        let descends = fabric[wait.on].tier < fabric[wait.from].tier;
        (fabric[wait.port].peer.is_some(), descends, Reverse(stalled_at(wait)))
    };
    let surest = (0..cycle.len()).max_by_key(|&position| certainty(&cycle[position]));
    cycle.rotate_left(surest.unwrap_or(0));
    let (root, since) = (cycle[0].port, cycle.iter().map(stalled_at).max().unwrap_or(fabric.now));
    let detail = Detail::Cycle { ports: cycle.iter().map(|wait| wait.port).collect() };
    let symptom = Symptom::at_port(fabric, Kind::PfcDeadlock, Cause::PauseCycle, root, detail);
    Symptom { since, priority: fabric[root].flow.priority(), ..symptom }.graded(true, true)
}
