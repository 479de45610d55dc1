//! A fluid model of a lossless fabric.
//!
//! Each flow keeps its bytes hop by hop. Every byte in a device is charged to the port that it entered by, and
//! a port may send only what its peer has room for; the shortfall is pause. Nothing else spreads a fault.

mod links;
mod nics;
mod queues;
mod routing;
#[cfg(test)]
mod tests;
mod traffic;

use std::sync::Arc;

pub(crate) use queues::WAIT_TICK_BYTES;
pub(crate) use traffic::{Job, Pattern};

use crate::hardware::Hardware;
use crate::meters::{self, Meters, Series};
use crate::random::Random;
use crate::wiring::{PortId, Tier, Transport, Wiring};

pub(crate) const STEPS_PER_SECOND: u64 = 10;
pub(crate) const STEP_SECONDS: f64 = 1.0 / STEPS_PER_SECOND as f64;

/// Buffers are stretched to hold about a step of traffic, where real ones hold this much time's worth. Depths
/// and thresholds are reported at their real size.
pub(crate) const BUFFER_SECONDS: f64 = 40e-6;

/// A 4,096-byte payload with its headers.
const PACKET_BYTES: f64 = 4178.0;

/// What a port is doing, as opposed to how it is built.
#[derive(Debug)]
pub(crate) struct PortState {
    pub meters: Meters,
    /// The peer, while the link is up.
    pub link: Option<PortId>,
    /// Bytes that the link carries in a step; zero unless it passes traffic.
    line: f64,
    /// Bytes in a step at the planned speed: the unit of buffer sizes.
    unit: f64,
    /// Bytes in the device that entered by this port.
    held: f64,
    /// The flows, and their hops, that wait at this egress.
    waiting: Vec<(usize, usize)>,
    /// How long the watchdog has seen what would change its mind.
    watched_seconds: f64,
    tripped: bool,
    bit_error_ratio: f64,
    /// The share of arriving codewords that FEC cannot repair.
    codeword_loss: f64,
}

/// Bytes of one flow at one place.
#[derive(Debug, Clone, Copy)]
struct Hop {
    /// The egress that they wait at; for a flow's last hop, the NIC that has received them.
    port: PortId,
    /// The port that they are charged to; none at the sender.
    ingress: Option<PortId>,
    bytes: f64,
    marked: f64,
}

/// One queue pair.
#[derive(Debug, Clone, Default)]
struct Flow {
    from: PortId,
    to: PortId,
    /// Empty while there is no route.
    hops: Vec<Hop>,
    /// Bytes a step that the application offers.
    offered: f64,
    /// The share of that which congestion control holds back.
    restraint: f64,
    /// Packets lost in this step.
    lost: f64,
    /// Steps for which it has had something to send and nothing has arrived.
    stalled_steps: u64,
}

#[derive(Debug)]
pub(crate) struct Fabric {
    pub wiring: Arc<Wiring>,
    pub hardware: Hardware,
    pub ports: Vec<PortState>,
    /// What switch ports, then host ports, report.
    series: [Vec<Series>; 2],
    /// Every port, in the order in which traffic meets them, so that it crosses an idle fabric in one step.
    order: Vec<PortId>,
    jobs: Vec<traffic::Running>,
    /// The jobs' flows, then those that have been replaced but still have bytes on the way.
    flows: Vec<Flow>,
    routes: routing::Routes,
    /// Whether paths have changed since the ports' `waiting` lists were made.
    repathed: bool,
    random: Random,
}

impl Fabric {
    pub fn new(wiring: Arc<Wiring>, hardware: Hardware, jobs: &[Job], mut random: Random) -> Self {
        let series = [Tier::Leaf, Tier::Host].map(|tier| meters::reported(wiring.shape.transport, tier));
        let ports = wiring.ports.iter().map(|port| PortState {
            meters: Meters::aged(&series[usize::from(port.tier == Tier::Host)], &mut random),
            link: None,
            line: 0.0,
            unit: step_bytes(port.speed_bps),
            held: 0.0,
            waiting: Vec::new(),
            watched_seconds: 0.0,
            tripped: false,
            bit_error_ratio: 0.0,
            codeword_loss: 0.0,
        });
        let mut order: Vec<PortId> = (0..wiring.ports.len()).collect();
        order.sort_by_key(|&id| match &wiring.ports[id] {
            port if port.upward => (0, port.tier as i8),
            port => (1, -(port.tier as i8)),
        });
        let mut fabric = Self {
            ports: ports.collect(),
            wiring,
            hardware,
            series,
            order,
            jobs: Vec::new(),
            flows: Vec::new(),
            routes: routing::Routes::default(),
            repathed: false,
            random,
        };
        jobs.iter().for_each(|job| fabric.add_job(job.clone()));
        fabric.train_links();
        fabric.read_modules();
        fabric
    }

    /// Moves one step's traffic, starting at second `now`.
    pub fn step(&mut self, now: f64) {
        self.run_jobs(now);
        self.index_paths();
        self.offer();
        for position in 0..self.order.len() {
            self.forward(self.order[position]);
        }
        self.deliver();
        self.count_bit_errors();
    }

    pub fn series(&self, port: PortId) -> &[Series] {
        &self.series[usize::from(self.is_host(port))]
    }

    pub fn clear_counters(&mut self, port: PortId) {
        let series = &self.series[usize::from(self.is_host(port))];
        self.ports[port].meters.clear(series);
    }

    fn is_host(&self, port: PortId) -> bool {
        self.wiring.ports[port].tier == Tier::Host
    }

    fn transport(&self) -> Transport {
        self.wiring.shape.transport
    }
}

fn step_bytes(bps: f64) -> f64 {
    bps / 8.0 * STEP_SECONDS
}

impl Hop {
    /// Removes `share` of the bytes, and returns them with the marked ones among them.
    fn take(&mut self, share: f64, ports: &mut [PortState]) -> (f64, f64) {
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
    fn in_flight(&self) -> bool {
        self.hops.iter().skip(1).any(|hop| hop.bytes > 0.0)
    }
}
