//! One device as its platform shows it: under its own names, and as stale as its caches make it.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Dimension, FactKey, Signal, Time, Value};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::dialect::Platform;
use crate::snapshot::{DeviceSnapshot, PortSnapshot, Snapshot};

/// What all the servers share.
pub(super) struct Fabric {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    platforms: Vec<Platform>,
    stopped: watch::Sender<bool>,
}

impl Fabric {
    pub fn new(snapshots: watch::Receiver<Arc<Snapshot>>, platforms: Vec<Platform>) -> Self {
        Self { snapshots, platforms, stopped: watch::Sender::new(false) }
    }

    pub fn now(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub fn platform(&self, device: usize) -> Platform {
        self.platforms[device]
    }

    /// Ends the open connections, which outlive their listeners' tasks.
    pub fn stop(&self) {
        self.stopped.send_replace(true);
    }
}

/// How often a platform refreshes a cache; zero where it has none.
pub(super) type RefreshSeconds = u32;

struct Cache {
    period: RefreshSeconds,
    turn: i64,
    state: Arc<DeviceSnapshot>,
}

pub(super) struct Device {
    fabric: Arc<Fabric>,
    position: usize,
    pub platform: Platform,
    caches: Mutex<Vec<Cache>>,
    /// For each port, its count of link changes and the uptime at which that count was first seen.
    changes: Mutex<Vec<(u64, Duration)>>,
}

impl Device {
    pub fn new(fabric: Arc<Fabric>, position: usize) -> Self {
        let ports = &fabric.now().devices[position].ports;
        let changes = ports.iter().map(|port| (transitions(port).unwrap_or(0), Duration::ZERO)).collect();
        let platform = fabric.platform(position);
        Self { fabric, position, platform, caches: Mutex::default(), changes: Mutex::new(changes) }
    }

    /// Reads the device as a cache with that period holds it.
    pub fn read<T>(&self, period: RefreshSeconds, read: impl FnOnce(At<'_>) -> T) -> T {
        let now = self.fabric.now();
        let live = &now.devices[self.position];
        let cached = (period > 0).then(|| self.cached(period, now.time, live));
        read(At { device: self, now: &now, state: cached.as_deref().unwrap_or(live), port: 0, index: None })
    }

    fn cached(&self, period: RefreshSeconds, time: Time, live: &DeviceSnapshot) -> Arc<DeviceSnapshot> {
        // Real switches do not refresh in step with each other.
        const STAGGER_NANOS: i64 = 1_700_000_000;
        let turn =
            (time.nanos() + self.position as i64 * STAGGER_NANOS) / Time::from_secs(period.into()).nanos();
        let mut caches = self.caches.lock();
        caches.retain(|cache| {
            cache.state.uptime <= live.uptime && (cache.period != period || cache.turn == turn)
        });
        if let Some(cache) = caches.iter().find(|cache| cache.period == period) {
            return cache.state.clone();
        }
        let state = Arc::new(live.clone());
        caches.push(Cache { period, turn, state: state.clone() });
        state
    }

    pub fn is_reachable(&self) -> bool {
        self.read(0, |at| at.state.reachable)
    }

    /// Waits until the device answers again. False if the servers stopped first.
    pub async fn reached(&self) -> bool {
        let mut snapshots = self.fabric.snapshots.clone();
        tokio::select! {
            biased;
            () = self.stopped() => false,
            found = snapshots.wait_for(|now| now.devices[self.position].reachable) => found.is_ok(),
        }
    }

    pub async fn stopped(&self) {
        let _sender_is_alive = self.fabric.stopped.subscribe().wait_for(|stopped| *stopped).await.is_ok();
    }
}

/// Changes of link state in either direction, the first coming-up included.
pub(super) fn transitions(port: &PortSnapshot) -> Option<u64> {
    let up = port.reading(Signal::LinkUp, None)?.as_gauge() > 0.0;
    Some(port.reading(Signal::LinkDowns, None)?.as_counter() * 2 + u64::from(up))
}

/// What a table has one row for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Each {
    Device,
    Port,
    /// A port that has an LLDP neighbour.
    Neighbor,
    /// A port that has an optic.
    Module,
    Priority,
    Queue,
    Lane,
    /// A queue number, once for the whole device.
    QueueNumber,
}

/// A port's position and a priority, queue or lane.
pub(super) type Row = (usize, Option<u8>);

impl Each {
    /// The rows that can ever exist; [`At::has`] says which do now.
    pub fn rows(self, state: &DeviceSnapshot) -> Vec<Row> {
        let ports = match self {
            Self::Device => return vec![(0, None)],
            Self::QueueNumber => state.ports.len().min(1),
            _ => state.ports.len(),
        };
        let dimension = match self {
            Self::Priority => Dimension::Priority,
            Self::Queue | Self::QueueNumber => Dimension::Queue,
            Self::Lane => Dimension::Lane,
            _ => return (0..ports).map(|port| (port, None)).collect(),
        };
        let mut rows = Vec::new();
        for (position, port) in state.ports[..ports].iter().enumerate() {
            let indexed = |reading: &&crate::snapshot::Reading| {
                reading.1.is_some() && reading.0.dimension() == Some(dimension)
            };
            rows.extend(port.readings.iter().filter(indexed).map(|reading| (position, reading.1)));
        }
        rows.sort_unstable();
        rows.dedup();
        rows
    }
}

/// One row of one device at one instant.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub device: &'a Device,
    pub now: &'a Snapshot,
    pub state: &'a DeviceSnapshot,
    pub port: usize,
    pub index: Option<u8>,
}

/// LLDP's kinds of port id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PortIdKind {
    Mac,
    Name,
    Local,
}

impl<'a> At<'a> {
    pub fn row(self, (port, index): Row) -> Self {
        Self { port, index, ..self }
    }

    pub fn has(self, each: Each) -> bool {
        match each {
            Each::Neighbor => self.fact(FactKey::NeighborPort).is_some(),
            Each::Module => self.port().reading(Signal::OpticRxPowerDbm, Some(1)).is_some(),
            _ => true,
        }
    }

    pub fn port(self) -> &'a PortSnapshot {
        &self.state.ports[self.port]
    }

    pub fn reading(self, signal: Signal) -> Option<Value> {
        self.port().reading(signal, signal.dimension().and(self.index))
    }

    /// A fact about this row's queue, else about its port.
    pub fn fact(self, key: FactKey) -> Option<&'a str> {
        let port = self.port();
        self.index.and_then(|index| port.fact(key, Some(index))).or_else(|| port.fact(key, None))
    }

    pub fn lanes(self) -> u32 {
        self.port().readings.iter().filter(|reading| reading.0 == Signal::OpticRxPowerDbm).count() as u32
    }

    pub fn port_name(self) -> String {
        self.device.platform.port_name(self.state, self.port)
    }

    pub fn if_name(self) -> String {
        self.device.platform.if_name(self.state, self.port)
    }

    pub fn if_index(self) -> u32 {
        self.device.platform.if_index(self.port)
    }

    /// The uptime at which the link last changed state, to within the time between reads.
    pub fn last_change(self) -> Option<Duration> {
        let count = transitions(self.port())?;
        let seen = &mut self.device.changes.lock()[self.port];
        if seen.0 != count || seen.1 > self.state.uptime {
            *seen = (count, self.state.uptime);
        }
        Some(seen.1)
    }

    /// What this port announces over LLDP.
    pub fn port_id(self) -> (PortIdKind, String) {
        announced(self.device.platform, self.state, self.port)
    }

    /// What the neighbour announces, in its own platform's spelling.
    pub fn neighbor_port_id(self) -> Option<(PortIdKind, String)> {
        let stated = self.fact(FactKey::NeighborPort)?;
        let peer = self.port().peer?;
        Some(match self.device.fabric.platform(peer.device) {
            Platform::Agent if stated.split(':').count() == 6 => (PortIdKind::Mac, stated.to_owned()),
            Platform::Agent => (PortIdKind::Name, stated.to_owned()),
            platform => announced(platform, &self.now.devices[peer.device], peer.port),
        })
    }

    pub fn neighbor_name(self) -> Option<String> {
        let domain = self.device.fabric.platform(self.port().peer?.device).domain();
        Some(format!("{}{domain}", self.fact(FactKey::NeighborName)?))
    }

    /// Fills in `{host}`, `{port}`, `{ifname}`, `{number}` (the port's, from 1), `{i}` (the row's index),
    /// `{i-1}`, and `{class}`, which is NX-OS's name for a queue.
    pub fn fill(self, template: &str) -> String {
        let index = self.index.unwrap_or(0);
        let mut pieces = template.split(['{', '}']);
        let mut text = String::new();
        while let Some(plain) = pieces.next() {
            text.push_str(plain);
            text.push_str(&match pieces.next() {
                Some("host") => self.state.name.to_string(),
                Some("port") => self.port_name(),
                Some("ifname") => self.if_name(),
                Some("number") => (self.port + 1).to_string(),
                Some("i") => index.to_string(),
                Some("i-1") => index.saturating_sub(1).to_string(),
                Some("class") if index == 0 => "c-out-8q-q-default".to_owned(),
                Some("class") => format!("c-out-8q-q{index}"),
                other => other.unwrap_or_default().to_owned(),
            });
        }
        text
    }
}

fn announced(platform: Platform, state: &DeviceSnapshot, port: usize) -> (PortIdKind, String) {
    match (platform, state.ports[port].fact(FactKey::Mac, None)) {
        (Platform::Junos, _) => (PortIdKind::Local, platform.if_index(port).to_string()),
        (Platform::Sonic | Platform::SonicBroadcom, _) => (PortIdKind::Local, platform.if_name(state, port)),
        (Platform::Openconfig | Platform::Standard, Some(mac)) => (PortIdKind::Mac, mac.to_owned()),
        _ => (PortIdKind::Name, platform.if_name(state, port)),
    }
}
