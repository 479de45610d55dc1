//! Follows pause from the egress ports that a fault blocks, against the traffic, to the senders that it holds up.
//!
//! Counters do not say which ingress feeds which egress, so every paused neighbour of a blocked switch counts.
//! Pause may also pass a link that nobody reads.

use std::collections::VecDeque;

use hashbrown::HashSet;

use crate::observe::{DeviceId, Fabric, PortId};
use crate::tuning::explain::HELD_LATELY;

/// An egress port that a fault holds up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Victim {
    pub port: PortId,
    /// Links between it and the nearest blocked port.
    pub hops: u32,
}

fn is_unread(fabric: &Fabric, egress: PortId) -> bool {
    fabric[egress].flow.hold.is_none() && fabric.link_up(egress) != Some(false)
}

/// Visits each ingress port that the pause of `switches` may have left by lately, unless its switch is `visited`.
pub(super) fn spread(
    fabric: &Fabric,
    mut switches: Vec<DeviceId>,
    visited: &mut HashSet<DeviceId>,
    mut visit: impl FnMut(PortId),
) {
    while let Some(switch) = switches.pop() {
        if fabric[switch].is_host || !visited.insert(switch) {
            continue;
        }
        for (ingress, port) in fabric.ports_of(switch) {
            let passes = match port.peer {
                Some(sender) => {
                    is_unread(fabric, sender)
                        || fabric.is_within(fabric[sender].recent.held_at, HELD_LATELY, sender)
                }
                // Credits that a port withholds are counted only at the far end.
                None => {
                    fabric[switch].pausing.contains(&ingress)
                        || (port.flow.credits && fabric.link_up(ingress) != Some(false))
                }
            };
            if passes {
                visit(ingress);
                switches.extend(fabric.peer_of(ingress).map(|sender| sender.device));
            }
        }
    }
}

/// The ports that are held now because those in `blocked` cannot drain, nearest first and `blocked` included.
/// Paths that would climb the fabric again after descending carry no traffic, and are left out.
pub(crate) fn victims(
    fabric: &Fabric,
    blocked: &[PortId],
    priority: Option<u8>,
    most_hops: u32,
) -> Vec<Victim> {
    let mut seen = HashSet::new();
    let mut found: Vec<_> = blocked
        .iter()
        .filter(|&&port| seen.insert(port))
        .map(|&port| (Victim { port, hops: 0 }, None))
        .collect();
    let (mut unsearched, mut searched): (VecDeque<_>, _) = ((0..found.len()).collect(), HashSet::new());
    while let Some(position) = unsearched.pop_front() {
        let Victim { port: egress, hops } = found[position].0;
        let (switch, device) = (fabric[egress].device, fabric.device_of(egress));
        let climbing = fabric.far_device(egress).is_some_and(|far| far.tier > device.tier);
        if device.is_host
            || hops >= most_hops
            || (device.live && device.pausing.is_empty())
            || !searched.insert((switch, climbing))
        {
            continue;
        }
        for sender in
            fabric.ports_of(switch).filter(|&(id, _)| id != egress).filter_map(|(_, port)| port.peer)
        {
            let turns_back = climbing && fabric.device_of(sender).tier > device.tier;
            let held = fabric[sender].flow.held_on(priority) || (!device.live && is_unread(fabric, sender));
            if held && !turns_back && seen.insert(sender) {
                unsearched.push_back(found.len());
                found.push((Victim { port: sender, hops: hops + 1 }, Some(position)));
            }
        }
    }
    // A link that nobody reads is a victim only if one behind it is seen to be.
    let mut proven: Vec<_> =
        found.iter().map(|(victim, _)| victim.hops == 0 || fabric[victim.port].flow.held).collect();
    for (position, (_, via)) in found.iter().enumerate().rev() {
        if let Some(via) = via.filter(|_| proven[position]) {
            proven[via] = true;
        }
    }
    found.into_iter().zip(proven).filter(|(_, proven)| *proven).map(|((victim, _), _)| victim).collect()
}
