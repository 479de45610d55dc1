//! A three-tier fabric of 64-port switches. Its counters are a function of time, so it keeps no state.
//!
//! A pod has 32 leaves, 32 spines and 128 hosts of eight NICs, and adds 16 core switches.

use std::fmt;

use fabricscope_model::Signal;

pub const SWITCH_PORTS: usize = 64;
const HALF: usize = SWITCH_PORTS / 2;
const NICS: usize = 8;
const LOSSLESS_PRIORITY: u8 = 3;
const STORAGE_PRIORITY: u8 = 4;
const CNP_QUEUE: u8 = 6;
/// A training step, and the part of it that is spent in collectives.
const STEP_MILLIS: u64 = 3700;
const COLLECTIVE_MILLIS: u64 = 1500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Host(usize),
    Leaf(usize),
    Spine(usize),
    Core(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(number) => write!(f, "gpu{number}"),
            Self::Leaf(number) => write!(f, "leaf{number}"),
            Self::Spine(number) => write!(f, "spine{number}"),
            Self::Core(number) => write!(f, "core{number}"),
        }
    }
}

impl Device {
    pub fn ports(self) -> impl Iterator<Item = Port> {
        let count = if matches!(self, Self::Host(_)) { NICS } else { SWITCH_PORTS };
        (0..count).map(move |number| Port(self, number))
    }
}

#[derive(Clone, Copy)]
pub struct Port(pub Device, pub usize);

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Device::Host(_) => write!(f, "eth{}", self.1),
            _ => write!(f, "Ethernet{}", self.1 + 1),
        }
    }
}

impl Port {
    /// In the storm, the first NIC holds its leaf, which holds its spines, which hold everything else they reach.
    fn pauses_in_storm(self) -> bool {
        match self {
            Self(Device::Host(0), 0) => true,
            Self(Device::Leaf(0), port) => port >= HALF,
            Self(Device::Spine(spine), port) => spine < HALF && port > 0,
            _ => false,
        }
    }

    pub fn seed(self) -> u64 {
        let (tier, number) = match self.0 {
            Device::Host(number) => (0, number),
            Device::Leaf(number) => (1, number),
            Device::Spine(number) => (2, number),
            Device::Core(number) => (3, number),
        };
        scatter(((number * SWITCH_PORTS + self.1) * 4 + tier + 1) as u64)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    RxBytes,
    TxBytes,
    RxPackets,
    TxPackets,
    RxDiscards,
    TxDiscards,
    CrcErrors,
    SymbolErrors,
    PfcRxFrames(u8),
    PfcTxFrames(u8),
    PausedNanos(u8),
    IngressDrops(u8),
    QueueBytes(u8),
    QueueMarks(u8),
    QueueDrops(u8),
}

impl Counter {
    /// A port's 40 counters.
    pub fn all() -> impl Iterator<Item = Self> {
        use Counter::*;
        let totals =
            [RxBytes, TxBytes, RxPackets, TxPackets, RxDiscards, TxDiscards, CrcErrors, SymbolErrors];
        let by_priority =
            (0..8).flat_map(|n| [PfcRxFrames(n), PfcTxFrames(n), PausedNanos(n), IngressDrops(n)]);
        totals.into_iter().chain(by_priority)
    }

    /// The 24 more that a switch's port has while the fabric trains.
    pub fn of_queues() -> impl Iterator<Item = Self> {
        (0..8).flat_map(|n| [Self::QueueBytes(n), Self::QueueMarks(n), Self::QueueDrops(n)])
    }

    /// What the collector calls it.
    pub fn signal(self) -> (Signal, Option<u8>) {
        match self {
            Self::RxBytes => (Signal::RxBytes, None),
            Self::TxBytes => (Signal::TxBytes, None),
            Self::RxPackets => (Signal::RxPackets, None),
            Self::TxPackets => (Signal::TxPackets, None),
            Self::RxDiscards => (Signal::RxDiscards, None),
            Self::TxDiscards => (Signal::TxDiscards, None),
            Self::CrcErrors => (Signal::CrcErrors, None),
            Self::SymbolErrors => (Signal::SymbolErrors, None),
            Self::PfcRxFrames(priority) => (Signal::PfcRxFrames, Some(priority)),
            Self::PfcTxFrames(priority) => (Signal::PfcTxFrames, Some(priority)),
            Self::PausedNanos(priority) => (Signal::PfcRxPauseSeconds, Some(priority)),
            Self::IngressDrops(priority) => (Signal::IngressDrops, Some(priority)),
            Self::QueueBytes(queue) => (Signal::QueueTxBytes, Some(queue)),
            Self::QueueMarks(queue) => (Signal::EcnMarkedPackets, Some(queue)),
            Self::QueueDrops(queue) => (Signal::QueueDrops, Some(queue)),
        }
    }
}

/// A moment: the time since the start, and how much of it was stormy.
#[derive(Clone, Copy)]
pub struct Moment {
    pub millis: u64,
    pub storm_millis: u64,
}

#[derive(Clone, Copy)]
pub struct Fabric {
    pub pods: usize,
    /// Whether its traffic comes in the bursts of a training job, beside storage, CNPs and lossy traffic.
    pub trains: bool,
}

impl Fabric {
    pub fn switches(self) -> impl Iterator<Item = Device> {
        let tier = 0..self.pods * HALF;
        let cores = (0..self.pods * HALF / 2).map(Device::Core);
        tier.clone().map(Device::Leaf).chain(tier.map(Device::Spine)).chain(cores)
    }

    pub fn hosts(self) -> usize {
        self.pods * HALF * HALF / NICS
    }

    pub fn peer(self, Port(device, port): Port) -> Port {
        match device {
            Device::Host(host) => Port(Device::Leaf(host / HALF * NICS + port), host % HALF),
            Device::Leaf(leaf) if port < HALF => Port(Device::Host(leaf / NICS * HALF + port), leaf % NICS),
            Device::Leaf(leaf) => Port(Device::Spine(leaf / HALF * HALF + port - HALF), leaf % HALF),
            Device::Spine(spine) if port < HALF => {
                Port(Device::Leaf(spine / HALF * HALF + port), HALF + spine % HALF)
            }
            Device::Spine(spine) => {
                let cable = (spine % HALF * HALF + port - HALF) * self.pods + spine / HALF;
                Port(Device::Core(cable / SWITCH_PORTS), cable % SWITCH_PORTS)
            }
            Device::Core(core) => {
                let cable = core * SWITCH_PORTS + port;
                let (uplink, pod) = (cable / self.pods, cable % self.pods);
                Port(Device::Spine(pod * HALF + uplink / HALF), HALF + uplink % HALF)
            }
        }
    }

    /// Reads a port. As on a healthy fabric, traffic and the lossless priority's pause move, and errors stand still.
    pub fn read(self, port: Port, at: Moment) -> impl Fn(Counter) -> u64 {
        let peer = self.peer(port);
        let flow = if self.trains { Flow::in_bursts } else { Flow::steady };
        let (tx, rx, seed) = (flow(port, peer, at), flow(peer, port, at), port.seed());
        move |counter| match counter {
            Counter::RxBytes => rx.bytes,
            Counter::TxBytes => tx.bytes,
            Counter::RxPackets => rx.bytes / 4096,
            Counter::TxPackets => tx.bytes / 4096,
            Counter::PfcRxFrames(LOSSLESS_PRIORITY) => tx.paused_micros / 40,
            Counter::PfcTxFrames(LOSSLESS_PRIORITY) => rx.paused_micros / 40,
            Counter::PausedNanos(LOSSLESS_PRIORITY) => tx.paused_micros * 1000,
            Counter::PfcRxFrames(STORAGE_PRIORITY) if self.trains => tx.bytes >> 32,
            Counter::PfcTxFrames(STORAGE_PRIORITY) if self.trains => rx.bytes >> 32,
            Counter::PausedNanos(STORAGE_PRIORITY) if self.trains => (tx.bytes >> 32) * 40_000,
            Counter::TxDiscards | Counter::QueueDrops(0) if self.trains => tx.bytes >> 40,
            Counter::QueueBytes(LOSSLESS_PRIORITY) => tx.bytes - tx.bytes / 16,
            Counter::QueueBytes(STORAGE_PRIORITY) => tx.bytes / 20,
            Counter::QueueBytes(CNP_QUEUE) => rx.bytes / 100_000,
            Counter::QueueBytes(0) => tx.bytes / 100,
            Counter::QueueMarks(LOSSLESS_PRIORITY) => tx.bytes / 4096 / 1000,
            Counter::PausedNanos(_) => seed % 100 * 1000,
            _ => seed % 100,
        }
    }
}

/// One direction of a link, with noise that no compressor predicts.
struct Flow {
    bytes: u64,
    paused_micros: u64,
}

impl Flow {
    /// 160 Gbit/s, and paused 0.1% of the time.
    fn steady(from: Port, to: Port, at: Moment) -> Self {
        let held = if to.pauses_in_storm() { at.storm_millis } else { 0 };
        let (seed, flowing) = (from.seed(), at.millis - held);
        let noise = scatter(seed ^ flowing);
        Self {
            bytes: seed % (1 << 44) + flowing * 20_000_000 + noise % 20_000_000,
            paused_micros: seed % (1 << 24)
                + flowing / 100 * 100
                + scatter(seed ^ (flowing / 100)) % 100
                + held * 1000,
        }
    }

    /// 2 Gbit/s between collectives. In them, 300 more and paused up to 0.4% of the time, each link in its own measure.
    fn in_bursts(from: Port, to: Port, at: Moment) -> Self {
        let held = if to.pauses_in_storm() { at.storm_millis } else { 0 };
        let (seed, flowing) = (from.seed(), at.millis - held);
        let sending =
            flowing / STEP_MILLIS * COLLECTIVE_MILLIS + (flowing % STEP_MILLIS).min(COLLECTIVE_MILLIS);
        let paused = (sending / 100 * 100 + scatter(seed ^ (sending / 100)) % 100) * (seed % 5);
        Self {
            bytes: seed % (1 << 44)
                + sending * 37_500_000
                + flowing * 250_000
                + scatter(seed ^ flowing) % 250_000,
            paused_micros: seed % (1 << 24) + paused + held * 1000,
        }
    }
}

pub fn scatter(number: u64) -> u64 {
    let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
