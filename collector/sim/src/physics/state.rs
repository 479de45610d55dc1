//! Where a fabric's bytes are, and what its ports are doing.

use std::collections::HashMap;
use std::sync::Arc;

use super::job::Running;
use crate::hardware::Hardware;
use crate::meters::{Meters, Series};
use crate::random::Random;
use crate::wiring::{DeviceId, PortId, Tier, Transport, Wiring};

pub(crate) const STEPS_PER_SECOND: u64 = 10;
pub(crate) const STEP_SECONDS: f64 = 1.0 / STEPS_PER_SECOND as f64;

/// Buffers are stretched to hold about a step of traffic, where real ones hold this much time's worth. Depths
/// and thresholds are reported at their real size.
pub(crate) const BUFFER_SECONDS: f64 = 40e-6;

/// A 4,096-byte payload with its headers.
pub(super) const PACKET_BYTES: f64 = 4178.0;

/// For each leaf that has been asked for, every switch's distance from it.
pub(super) type Routes = HashMap<DeviceId, Vec<u8>>;

/// What a port is doing, as opposed to how it is built.
#[derive(Debug)]
pub(crate) struct PortState {
    pub meters: Meters,
    /// The peer, while the link is up.
    pub link: Option<PortId>,
    /// Bytes that the link carries in a step; zero unless it passes traffic.
    pub(super) line: f64,
    /// Bytes in a step at the planned speed: the unit of buffer sizes.
    pub(super) unit: f64,
    /// Bytes in the device that entered by this port.
    pub(super) held: f64,
    /// The flows, and their hops, that wait at this egress.
    pub(super) waiting: Vec<(usize, usize)>,
    /// How long the watchdog has seen what would change its mind.
    pub(super) watched_seconds: f64,
    pub(super) tripped: bool,
    /// Steps for which its peer has had no room at all.
    pub(super) shut_steps: u64,
    /// The share of the last step for which it was paused.
    pub(super) paused: f64,
    /// The share of the last step's traffic that found no room in its queue or at its peer.
    pub(super) dropped: f64,
    pub(super) bit_error_ratio: f64,
    /// The share of arriving codewords that FEC cannot repair.
    pub(super) codeword_loss: f64,
}

/// Bytes of one flow at one place.
#[derive(Debug, Clone, Copy)]
pub(super) struct Hop {
    /// The egress that they wait at; for a flow's last hop, the NIC that has received them.
    pub(super) port: PortId,
    /// The port that they are charged to; none at the sender.
    pub(super) ingress: Option<PortId>,
    pub(super) bytes: f64,
    pub(super) marked: f64,
}

/// One queue pair.
#[derive(Debug, Clone, Default)]
pub(super) struct Flow {
    pub(super) from: PortId,
    pub(super) to: PortId,
    /// Empty while there is no route.
    pub(super) hops: Vec<Hop>,
    /// The hash of its headers, from 0 to 1.
    pub(super) hash: f64,
    /// Bytes a step that the application offers.
    pub(super) offered: f64,
    /// The share of that which congestion control holds back.
    pub(super) restraint: f64,
    /// Packets lost in this step.
    pub(super) lost: f64,
    /// Steps for which it has had something to send and nothing has arrived.
    pub(super) stalled_steps: u64,
}

#[derive(Debug)]
pub(crate) struct Fabric {
    pub wiring: Arc<Wiring>,
    pub hardware: Hardware,
    pub ports: Vec<PortState>,
    /// What switch ports, then host ports, report.
    pub(super) series: [Vec<Series>; 2],
    /// Every port, in the order in which traffic meets them, so that it crosses an idle fabric in one step.
    pub(super) order: Vec<PortId>,
    pub(super) jobs: Vec<Running>,
    /// The jobs' flows, then those that have been replaced but still have bytes on the way.
    pub(super) flows: Vec<Flow>,
    pub(super) routes: Routes,
    /// Whether paths have changed since the ports' `waiting` lists were made.
    pub(super) repathed: bool,
    /// Where traffic comes in bursts, the busy steps that this second still has.
    pub(super) busy_steps_left: Option<u64>,
    pub(super) random: Random,
    /// The source of the flows' hashes.
    pub(super) hashes: Random,
}

impl Fabric {
    pub fn series(&self, port: PortId) -> &[Series] {
        &self.series[usize::from(self.is_host(port))]
    }

    pub fn clear_counters(&mut self, port: PortId) {
        let series = &self.series[usize::from(self.is_host(port))];
        self.ports[port].meters.clear(series);
    }

    pub(super) fn is_host(&self, port: PortId) -> bool {
        self.wiring.ports[port].tier == Tier::Host
    }

    pub(super) fn transport(&self) -> Transport {
        self.wiring.shape.transport
    }
}

pub(super) fn step_bytes(bps: f64) -> f64 {
    bps / 8.0 * STEP_SECONDS
}

impl Hop {
    /// Removes `share` of the bytes, and returns them with the marked ones among them.
    pub(super) fn take(&mut self, share: f64, ports: &mut [PortState]) -> (f64, f64) {
        // A fluid would drain for ever; the last packet leaves whole.
        let share = if share > 0.0 && self.bytes * (1.0 - share) < PACKET_BYTES { 1.0 } else { share };
        let (bytes, marked) = (self.bytes * share, self.marked * share);
        self.bytes -= bytes;
        self.marked -= marked;
        if let Some(ingress) = self.ingress {
            ports[ingress].held -= bytes;
        }
        (bytes, marked)
    }
}

impl Flow {
    /// Whether any of its bytes are past the sender and not yet delivered.
    pub(super) fn in_flight(&self) -> bool {
        self.hops.iter().skip(1).any(|hop| hop.bytes > 0.0)
    }
}
