//! What each egress has been through lately, which the pause detectors share.

use serde::{Deserialize, Serialize};

use super::Memories;
use super::spell::{Spell, UNBROKEN};
use crate::fabric::{Count, Fabric, PortId};

/// Assumed where packets are not counted: a full RoCE packet.
const PACKET_BYTES: f32 = 4096.0;
/// An egress held this much can back its switch up.
const PRESSING_RATIO: f32 = 0.3;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Pressure {
    /// A bit for each recent sample in which the egress was held or backed up; the latest is the lowest.
    history: u32,
    /// The time that each of those samples covers, on average.
    span: f32,
    pub stall: Spell,
    /// Weighed by the times that its PFC watchdog fired; on InfiniBand, by the packets that it gave up on.
    pub trips: Spell,
}

impl Pressure {
    /// The share of the last `seconds` for which the egress could not drain.
    pub fn share(&self, seconds: f32) -> f32 {
        let samples = (seconds / self.span.max(0.5)).round().clamp(1.0, 32.0);
        (self.history << (32 - samples as u32)).count_ones() as f32 / samples
    }

    pub fn tripped_within(&self, fabric: &Fabric, seconds: f32) -> bool {
        self.trips.is_on() && fabric.age(self.trips.last) <= seconds
    }
}

/// The share of an egress's packets that carry an ECN mark: as it counts them, or else the host behind it.
pub(super) fn marked_share(fabric: &Fabric, port: PortId) -> Option<f32> {
    let (reading, flow) = (&fabric[port].reading, &fabric[port].flow);
    let marks =
        reading.rate(Count::Marks).or_else(|| fabric.peer_of(port)?.reading.rate(Count::MarksReceived))?;
    let by_bytes = || Some(flow.utilisation? * flow.speed_bps? / 8.0 / PACKET_BYTES);
    let packets = reading.rate(Count::TxPackets).or_else(by_bytes)?;
    Some((marks / packets.max(1.0)).min(1.0))
}

/// The bytes in an egress's deepest queue now, scaled down to what they would be at 100 Gb/s.
pub(super) fn depth(fabric: &Fabric, port: PortId) -> Option<f32> {
    let scale = fabric[port].flow.speed_bps.map_or(1.0, |speed| (speed / 100e9).max(1.0));
    Some(fabric[port].reading.depth?.rate.per_second / scale)
}

pub(super) fn is_deep(fabric: &Fabric, port: PortId) -> Option<bool> {
    Some(depth(fabric, port)? >= fabric.settings(port).congestion.queue_bytes)
}

/// Whether an egress marks enough to show a queue, if that is reported.
pub(super) fn is_marking(fabric: &Fabric, port: PortId) -> Option<bool> {
    Some(marked_share(fabric, port)? >= fabric.settings(port).congestion.marked_ratio)
}

/// The time that new samples of an egress's traffic cover.
pub(super) fn traffic_span(fabric: &Fabric, port: PortId) -> f32 {
    let own = fabric[port].reading[Count::TxBytes];
    own.or_else(|| fabric.peer_of(port)?.reading[Count::RxBytes]).map_or(0.0, |rate| rate.span)
}

pub(super) fn update(fabric: &Fabric, memories: &mut Memories) {
    for (id, port) in fabric.ports() {
        let (pressure, flow) = (&mut memories[id].pressure, &port.flow);
        let gave_up = flow.credits && flow.held && fabric.link_up(id) != Some(false);
        let trips = port.reading.grew(Count::Trips).max(if gave_up {
            port.reading.grew(Count::TxDiscards)
        } else {
            0.0
        });
        pressure.trips.expire(fabric, 60.0 + 2.0 * fabric[port.device].pace);
        if trips > 0.0 {
            pressure.trips.hit(fabric.now, fabric[port.device].pace, trips);
        } else if pressure.trips.is_on()
            && fabric[port.device].is_host
            && port.reading.grew(Count::IngressDrops) > 0.0
        {
            // A NIC whose watchdog has fired drops instead of pausing, and is still stuck.
            pressure.trips.last = fabric.now;
        }
        let span = flow.hold.map_or_else(|| traffic_span(fabric, id), |hold| hold.span);
        if flow.hold.is_none() {
            pressure.stall.end();
        }
        if span <= 0.0 {
            continue;
        }
        pressure.stall.judge(fabric.now, span, flow.stalled.then_some(0.0), UNBROKEN);
        let utilisation = flow.utilisation.unwrap_or(0.0);
        let pressed = (flow.held && flow.ratio() >= PRESSING_RATIO) || {
            let (deep, marking) = (is_deep(fabric, id), is_marking(fabric, id));
            let full = utilisation >= fabric.settings(id).congestion.utilisation_ratio;
            // A queue that marks nothing and drains at an easy rate was only passing at the sample.
            let standing = deep == Some(true) && (full || marking != Some(false) || utilisation < 0.1);
            let unseen = deep.is_none() && (marking.is_none() || utilisation >= 0.97);
            standing || (full && (unseen || marking == Some(true)))
        };
        pressure.history = pressure.history << 1 | u32::from(pressed || trips > 0.0);
        pressure.span += (span - pressure.span) * if span > 4.0 * pressure.span { 1.0 } else { 0.25 };
    }
}
