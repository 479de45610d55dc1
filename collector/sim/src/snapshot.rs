//! The whole fabric at one instant, as its devices would report it.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{FactKey, Name, Role, Signal, Time, Value};

/// One series of a port: its signal, its index, such as a priority or a lane, and its value.
pub type Reading = (Signal, Option<u8>, Value);

/// One fact: its key, its queue or path if it has one, and its text.
pub type Statement = (FactKey, Option<u8>, Name);

/// Every device at one instant. Devices and their ports keep their number, order and names throughout a run.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The instant.
    pub time: Time,
    /// Switches first, then hosts.
    pub devices: Vec<DeviceSnapshot>,
}

/// One switch or host.
#[derive(Debug, Clone, PartialEq)]
pub struct DeviceSnapshot {
    /// As `leaf01` or `gpu001`.
    pub name: Name,
    /// Switch or host.
    pub role: Role,
    /// Whether it answers a collector. The rest means nothing while it does not.
    pub reachable: bool,
    /// The time since it booted. A reboot restarts its counters.
    pub uptime: Duration,
    /// Facts about the whole device.
    pub facts: Arc<[Statement]>,
    /// `Ethernet1`, `Ethernet2`… on a switch and `eth0`… on a host; on InfiniBand, `1`… and `mlx5_0/1`….
    pub ports: Vec<PortSnapshot>,
}

/// One port.
#[derive(Debug, Clone, PartialEq)]
pub struct PortSnapshot {
    /// The name that the device's command line shows.
    pub name: Name,
    /// The other end of its cable, even while the link is down; `None` for a spare port.
    pub peer: Option<Position>,
    /// The same series in the same order throughout a run.
    pub readings: Vec<Reading>,
    /// The current facts. The neighbour's are absent while the link is down.
    pub facts: Arc<[Statement]>,
    /// Empty unless it is a NIC that probes.
    pub mesh: MeshReport,
}

/// What an agent last reported of one NIC's probes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MeshReport {
    /// A gauge is absent while no recent probe was answered.
    pub readings: Arc<[Reading]>,
    /// The NIC's name and gateway, and each path's peer and route.
    pub facts: Arc<[Statement]>,
}

/// Where a port is in a [`Snapshot`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// A position in [`Snapshot::devices`].
    pub device: usize,
    /// A position in that device's ports.
    pub port: usize,
}

impl DeviceSnapshot {
    /// The text of a fact about the device.
    pub fn fact(&self, key: FactKey) -> Option<&str> {
        find(&self.facts, key, None)
    }
}

impl PortSnapshot {
    /// The port's own series, and then those of its probes.
    pub fn all_readings(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().chain(&*self.mesh.readings)
    }

    /// The value of one series.
    pub fn reading(&self, signal: Signal, index: Option<u8>) -> Option<Value> {
        self.all_readings().find(|reading| (reading.0, reading.1) == (signal, index)).map(|reading| reading.2)
    }

    /// The text of one fact.
    pub fn fact(&self, key: FactKey, index: Option<u8>) -> Option<&str> {
        find(if key.is_of_mesh() { &self.mesh.facts } else { &self.facts }, key, index)
    }
}

fn find(facts: &[Statement], key: FactKey, index: Option<u8>) -> Option<&str> {
    facts.iter().find(|fact| (fact.0, fact.1) == (key, index)).map(|fact| &*fact.2)
}
