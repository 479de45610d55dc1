//! The physical parameters and settings of a fabric. A fault can change these and nothing else: no counter,
//! no queue and no list of victims is within its reach.

use crate::random::Random;
use crate::wiring::{DeviceId, PortId, Tier, Wiring};

pub(crate) const LANES: usize = 4;
pub(crate) const PCIE_LANES: u8 = 16;

#[derive(Debug, Clone)]
pub(crate) struct Hardware {
    pub devices: Vec<Device>,
    pub ports: Vec<Port>,
    /// Wrong routes: what this cycle's first switch sends upward circles through these egress ports first.
    pub detour: Vec<PortId>,
    /// Whether switches pass damaged frames on.
    pub cut_through: bool,
    /// The share of its lost rate that a DCQCN sender takes back in a step.
    pub rate_recovery: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Device {
    pub powered: bool,
    /// Whether its management network works.
    pub managed: bool,
    /// Whether a host's agent is there to send and answer probes.
    pub agent_runs: bool,
    /// The share of arriving probes that a host's kernel drops.
    pub missed_probes: f64,
    /// How often its counters have been cleared.
    pub clears: u32,
    pub software: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    Priority,
    LinkWide,
    Off,
}

/// Buffer sizes are in steps: what the port carries at its planned speed in one step of the simulation.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Port {
    pub peer: Option<PortId>,
    pub admin_up: bool,
    /// Whether its receiver holds on to the signal.
    pub locked: bool,
    /// Whether the subnet manager has activated it.
    pub activated: bool,
    pub speed_bps: f64,
    /// The share of its stated speed that the link really carries.
    pub efficiency: f64,
    pub mtu: u32,
    pub optic: Optic,
    /// The share of arriving frames that bursts of errors damage.
    pub corruption: f64,
    /// How many arriving frames passing bursts of errors have hit so far.
    pub stray_errors: u32,
    /// The share of leaving frames that the switch itself damages, which FEC cannot know of.
    pub damages_frames: f64,

    pub pause: Pause,
    /// What may wait in the device after entering by this port.
    pub ingress_buffer: f64,
    /// The share of what arrives during a pause that finds no headroom.
    pub headroom_shortfall: f64,
    /// The depth past which the egress queue drops.
    pub egress_buffer: f64,
    /// The depths at which marking starts and becomes certain.
    pub ecn: Option<(f64, f64)>,
    /// How long a pause may last before the watchdog fires.
    pub watchdog_seconds: Option<f64>,
    /// Its weight among equal paths.
    pub hash_weight: f64,
    /// The share of its traffic that vanishes uncounted on the way out.
    pub silent_loss: f64,
    /// The share of flows whose every packet vanishes in that way.
    pub black_hole: f64,
    /// The wait in a queue that it neither reports nor marks in.
    pub hidden_queue_seconds: f64,
    /// Best-effort packets a second that its lossy queue drops while RoCE fills the link.
    pub best_effort_drops: f64,
    pub forwards_cnps: bool,

    pub nic: Nic,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Nic {
    /// The share of line rate that the host can take from it.
    pub drain: f64,
    pub transmits: bool,
    pub pcie_gigatransfers: u8,
    pub pcie_lanes: u8,
    /// Whether it tags RoCE for the lossless priority.
    pub lossless: bool,
    pub sends_cnps: bool,
    pub heeds_cnps: bool,
    pub firmware: &'static str,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Optic {
    /// The first port of the module, which the ports of a breakout share.
    pub module: PortId,
    pub qualified: bool,
    pub tx_dbm: [f64; LANES],
    pub bias_amperes: [f64; LANES],
    /// Light lost on the way from the peer.
    pub path_loss_db: [f64; LANES],
    pub celsius: f64,
    /// The base-ten logarithm of its bit error ratio with ample light.
    pub error_floor: f64,
}

impl Port {
    /// The share of a flow that vanishes here, by the flow's `hash`, from 0 to 1.
    pub fn vanishing(&self, hash: f64) -> f64 {
        if hash < self.black_hole { 1.0 } else { self.silent_loss }
    }
}

impl Nic {
    pub fn pcie_bps(&self, lanes: u8) -> f64 {
        (f64::from(self.pcie_gigatransfers) * 1e9 * f64::from(lanes) * 128.0 / 130.0).round()
    }
}

impl Hardware {
    /// A sound fabric, whose tuning and modules vary with the seed.
    pub fn healthy(wiring: &Wiring, random: &mut Random) -> Self {
        let switch_buffer = random.within(1.2..1.6);
        let ecn = (random.pick(&[0.08, 0.1, 0.12]), random.pick(&[0.6, 0.8, 1.0]));
        let best_effort_drops = random.pick(&[0.0, 200.0]);
        let ports = wiring.ports.iter().enumerate().map(|(id, port)| Port {
            peer: port.peer,
            admin_up: true,
            locked: true,
            activated: true,
            speed_bps: port.speed_bps,
            efficiency: 1.0,
            mtu: 9000,
            optic: Optic {
                module: id,
                qualified: true,
                tx_dbm: lanes(random, 0.5..1.8, 0.3),
                bias_amperes: lanes(random, 0.045..0.06, 0.002),
                path_loss_db: lanes(random, 0.6..1.5, 0.3),
                celsius: random.within(42.0..56.0),
                error_floor: random.within(-10.0..-7.7),
            },
            corruption: 0.0,
            stray_errors: 0,
            damages_frames: 0.0,
            pause: Pause::Priority,
            ingress_buffer: if port.tier == Tier::Host { 1.05 } else { switch_buffer },
            headroom_shortfall: 0.0,
            egress_buffer: f64::INFINITY,
            ecn: Some(ecn),
            watchdog_seconds: None,
            hash_weight: 1.0,
            silent_loss: 0.0,
            black_hole: 0.0,
            hidden_queue_seconds: 0.0,
            best_effort_drops,
            forwards_cnps: true,
            nic: Nic {
                drain: 1.0,
                transmits: true,
                pcie_gigatransfers: match port.speed_bps {
                    ..=200e9 => 16,
                    ..=400e9 => 32,
                    _ => 64,
                },
                pcie_lanes: PCIE_LANES,
                lossless: true,
                sends_cnps: true,
                heeds_cnps: true,
                firmware: "28.41.1000",
            },
        });
        Self {
            ports: ports.collect(),
            devices: vec![
                Device {
                    powered: true,
                    managed: true,
                    agent_runs: true,
                    missed_probes: 0.0,
                    clears: 0,
                    software: "simulated 1.0"
                };
                wiring.devices.len()
            ],
            detour: Vec::new(),
            cut_through: false,
            rate_recovery: random.within(0.05..0.12),
        }
    }

    /// Whether the port's lasers are on.
    pub fn lit(&self, wiring: &Wiring, port: PortId) -> bool {
        self.ports[port].admin_up && self.devices[wiring.ports[port].device].powered
    }

    pub fn reachable(&self, device: DeviceId) -> bool {
        self.devices[device].powered && self.devices[device].managed
    }
}

fn lanes(random: &mut Random, module: std::ops::Range<f64>, spread: f64) -> [f64; LANES] {
    let level = random.within(module);
    std::array::from_fn(|_| level + random.within(-spread..spread))
}
