//! Links and PCIe slots that run below their due speed.

use fabricscope_model::{FactKey, Kind, Time};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, gigabits, link_name};
use crate::fabric::{Fabric, PortId};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Speed {
    /// The highest speed since the port was last shut down or given another module.
    best_bps: f32,
    /// The speed that it had when it was last compared with its siblings, and what they run at.
    compared_bps: f32,
    siblings_bps: f32,
    slow_since: Option<Time>,
    pcie_slow_since: Option<Time>,
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, _) in fabric.ports() {
        findings.extend(slow_link(fabric, memories, id));
        findings.extend(slow_pcie(fabric, &mut memories[id].speed, id));
    }
}

fn slow_link(fabric: &Fabric, memories: &mut Memories, id: PortId) -> Option<Finding> {
    let (port, memory) = (&fabric[id], &mut memories[id].speed);
    if port.reading.shut || port.module_changed_at.is_some_and(|at| fabric.age(at) < fabric.link_pace(id)) {
        memory.best_bps = 0.0;
    }
    let speed = port.flow.speed_bps.filter(|_| fabric.link_up(id) != Some(false))?;
    memory.best_bps = memory.best_bps.max(speed);
    let slow = |due: f32| speed < 0.95 * due;
    // Siblings that came up slow themselves may since have retrained, so a standing complaint is checked again.
    if fabric.rewired || memory.compared_bps != speed || slow(memory.siblings_bps) {
        (memory.compared_bps, memory.siblings_bps) = (speed, sibling_speed(fabric, id, speed).unwrap_or(0.0));
    }
    let enabled = port.reading.fresh.then(|| port.facts.number(FactKey::MaxSpeedBps)).flatten();
    let dues = [
        (enabled.unwrap_or(0.0), "both ends are enabled for"),
        (memory.best_bps, "it ran at"),
        (memory.siblings_bps, "like ports run at"),
    ];
    let Some((due, witness)) = dues.into_iter().find(|&(due, _)| slow(due)) else {
        if port.reading.fresh || !fabric[port.device].live {
            memory.slow_since = None;
        }
        return None;
    };
    let since = *memory.slow_since.get_or_insert(fabric.now);

    let congested = fabric.ends(id).map(|end| memories[end].queue.full.extent()).fold(0.0, f32::max);
    let settled = fabric.age(since) >= 2.0;
    let mut finding = Finding::at_port(fabric, Kind::LinkDegraded, Cause::TrainedDown, id)
        .graded(settled, congested >= fabric.settings(id).link.degraded_page_seconds);
    (finding.since, finding.linger) = (since, 3.0 * fabric.link_pace(id));
    finding.headline =
        format!("{} runs at {}; {witness} {}", link_name(fabric, id), gigabits(speed), gigabits(due));
    for end in fabric.ends(id) {
        if let Some(speed) = fabric[end].reading.speed_bps {
            finding.measure(
                fabric,
                end,
                "speed_bps",
                speed,
                format!("{} runs at {}", fabric.name(end), gigabits(speed)),
            );
        }
    }
    finding.measure(fabric, id, "due_speed_bps", due, format!("Its due speed is {}", gigabits(due)));
    Some(finding)
}

/// The speed of the device's other links to the same tier, if they all agree and outnumber this one by enough
/// that it is not a breakout or another class of host.
fn sibling_speed(fabric: &Fabric, id: PortId, speed: f32) -> Option<f32> {
    let far = fabric.far_device(id)?;
    let is_rdma = |port: PortId| fabric[port].facts.get(FactKey::RdmaDevice).is_some();
    let alike = |other: PortId| {
        other != id
            && fabric.far_device(other).is_some_and(|device| device.tier == far.tier)
            && fabric.link_up(other) != Some(false)
            && is_rdma(other) == is_rdma(id)
    };
    let mut speeds = fabric
        .ports_of(fabric[id].device)
        .filter(|&(other, _)| alike(other))
        .filter_map(|(_, p)| p.flow.speed_bps);
    let first = speeds.next().filter(|&first| first > speed)?;
    let others = speeds.try_fold(0, |count, speed| (speed == first).then_some(count + 1))?;
    (others >= if far.is_host { 2 } else { 1 }).then_some(first)
}

fn slow_pcie(fabric: &Fabric, memory: &mut Speed, id: PortId) -> Option<Finding> {
    let port = &fabric[id];
    let (bps, max_bps) = port.reading.pcie_bps.zip(port.reading.pcie_max_bps)?;
    let Some(port_bps) = port.flow.speed_bps.filter(|&port_bps| bps < 0.95 * max_bps && bps < port_bps)
    else {
        memory.pcie_slow_since = None;
        return None;
    };
    let mut finding = Finding::at_port(fabric, Kind::PcieDegraded, Cause::PcieLink, id).graded(true, false);
    (finding.since, finding.linger) =
        (*memory.pcie_slow_since.get_or_insert(fabric.now), 3.0 * fabric.link_pace(id));
    let described =
        |key, bps| port.facts.get(key).map_or(gigabits(bps), |link| format!("{link} ({})", gigabits(bps)));
    let (name, actual) = (fabric.name(id), described(FactKey::PcieLink, bps));
    finding.headline = format!("{name} has a PCIe link of {actual} behind a port of {}", gigabits(port_bps));
    finding.measure(fabric, id, "pcie_speed_bps", bps, format!("The PCIe link of {name} runs at {actual}"));
    let text = format!("The NIC supports {}", described(FactKey::PcieMaxLink, max_bps));
    finding.measure(fabric, id, "pcie_max_speed_bps", max_bps, text);
    Some(finding)
}
