//! A switch cabled to a host, served for a test.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{FactKey, Role, Signal, Time, Value};
use tokio::sync::watch;

use super::Servers;
use crate::snapshot::{DeviceSnapshot, MeshReport, PortSnapshot, Position, Snapshot};

pub(super) struct Lab {
    snapshots: watch::Sender<Arc<Snapshot>>,
    servers: Servers,
}

fn device(name: &str, role: Role, port: &str, peer: (usize, &str, &str)) -> DeviceSnapshot {
    let readings = vec![
        (Signal::LinkUp, None, Value::gauge(1.0)),
        (Signal::LinkDowns, None, Value::counter(2)),
        (Signal::SpeedBps, None, Value::gauge(400e9)),
        (Signal::RxBytes, None, Value::counter(u64::MAX - 1)),
        (Signal::RxDiscards, None, Value::counter((1 << 32) + 5)),
        (Signal::TxDiscards, None, Value::counter(0)),
        (Signal::PfcRxFrames, Some(3), Value::counter(70)),
        (Signal::PfcTxFrames, Some(3), Value::counter(11)),
        (Signal::PfcRxPauseSeconds, Some(3), Value::counter(2_500_000_000)),
        (Signal::QueueDrops, Some(3), Value::counter(9)),
        (Signal::OpticRxPowerDbm, Some(1), Value::gauge(-3.0)),
    ];
    let facts = [(FactKey::NeighborName, None, peer.1.into()), (FactKey::NeighborPort, None, peer.2.into())];
    let peer = Some(Position { device: peer.0, port: 0 });
    DeviceSnapshot {
        name: name.into(),
        role,
        reachable: true,
        uptime: Duration::from_secs(1000),
        facts: Arc::new([]),
        ports: vec![PortSnapshot {
            name: port.into(),
            peer,
            readings,
            facts: Arc::new(facts),
            mesh: Default::default(),
        }],
    }
}

fn probes() -> MeshReport {
    MeshReport {
        readings: Arc::new([
            (Signal::MeshRttProbes, Some(1), Value::counter(7)),
            (Signal::MeshRttProbes, Some(11), Value::counter(1)),
            (Signal::MeshRttSumSeconds, None, Value::counter(500_000_000)),
            (Signal::MeshPathLost, Some(15), Value::counter(2)),
        ]),
        facts: Arc::new([(FactKey::MeshPeer, Some(15), "gpu2 eth0".into())]),
    }
}

impl Lab {
    pub async fn start(dialect: &str) -> Self {
        let mut devices = vec![
            device("leaf1", Role::Switch, "Ethernet1", (1, "gpu1", "eth0")),
            device("gpu1", Role::Host, "eth0", (0, "leaf1", "Ethernet1")),
        ];
        devices[1].ports[0].mesh = probes();
        let snapshots =
            watch::Sender::new(Arc::new(Snapshot { time: Time::from_secs(1_800_000_000), devices }));
        let servers = Servers::start(snapshots.subscribe(), &[dialect.parse().unwrap()]).await.unwrap();
        Self { snapshots, servers }
    }

    /// The host and port of the first target of a scheme.
    pub fn socket(&self, scheme: &str) -> &str {
        let target = self.servers.targets().iter().find(|target| target.address.starts_with(scheme)).unwrap();
        target.address.split('/').nth(2).unwrap()
    }

    /// Moves time on and changes the switch.
    pub fn after(&self, seconds: u64, change: impl FnOnce(&mut DeviceSnapshot)) {
        self.snapshots.send_modify(|snapshot| {
            let snapshot = Arc::make_mut(snapshot);
            snapshot.time = snapshot.time + Duration::from_secs(seconds);
            snapshot.devices[0].uptime += Duration::from_secs(seconds);
            change(&mut snapshot.devices[0]);
        });
    }

    /// Moves time on and changes one reading of the switch's port.
    pub fn set(&self, seconds: u64, signal: Signal, value: Value) {
        self.after(seconds, |switch| {
            switch.ports[0].readings.iter_mut().find(|reading| reading.0 == signal).unwrap().2 = value;
        });
    }
}
