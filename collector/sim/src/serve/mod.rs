//! Serves a simulated fabric over the real protocols, on loopback.
//!
//! The paths and OIDs here are written from the vendors' models and captures, apart from the collector's profiles,
//! so that each side checks the other.

mod agent;
mod device;
mod dialect;
#[cfg(test)]
mod fixture;
mod gnmi;
mod snmp;
mod source;
#[cfg(test)]
mod tests;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use fabricscope_model::{FactKey, Name, PortRef, Role};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::device::{Device, Fabric};
pub use self::dialect::Dialect;
use self::dialect::Platform;
pub use self::snmp::COMMUNITY;
use crate::snapshot::{DeviceSnapshot, Position, Snapshot};

/// One way to read one device. A switch served over both protocols has two.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// The device's name.
    pub name: Name,
    /// Switch or host.
    pub role: Role,
    /// As `gnmi+plain://127.0.0.1:40123`, `snmp://…` or `http://…/metrics`.
    pub address: String,
}

/// The servers of every device. They stop when this is dropped.
pub struct Servers {
    fabric: Arc<Fabric>,
    targets: Vec<Target>,
    _tasks: JoinSet<()>,
}

impl Servers {
    /// Serves the latest of `snapshots`, on ports that the system chooses.
    ///
    /// The switches take the `dialects` in turn, or the default one if there are none. Hosts, and InfiniBand
    /// switches, which have no gNMI or SNMP dialect, are served as agents.
    pub async fn start(snapshots: watch::Receiver<Arc<Snapshot>>, dialects: &[Dialect]) -> io::Result<Self> {
        let first = snapshots.borrow().clone();
        let mut turns = dialects.iter().copied().cycle();
        let choose = |device| match is_ethernet_switch(device) {
            true => turns.next().unwrap_or_default(),
            false => Dialect::AGENT,
        };
        let dialects: Vec<Dialect> = first.devices.iter().map(choose).collect();
        let platforms = dialects.iter().map(|dialect| dialect.platform).collect();
        let fabric = Arc::new(Fabric::new(snapshots, platforms));

        let (mut targets, mut tasks, mut mibs) = (Vec::new(), JoinSet::new(), snmp::Mibs::default());
        let any_port = (Ipv4Addr::LOCALHOST, 0);
        for (position, (state, dialect)) in first.devices.iter().zip(dialects).enumerate() {
            let device = Arc::new(Device::new(fabric.clone(), position));
            let mut found =
                |address| targets.push(Target { name: state.name.clone(), role: state.role, address });
            if dialect.platform == Platform::Agent {
                let listener = TcpListener::bind(any_port).await?;
                found(format!("http://{}/metrics", listener.local_addr()?));
                tasks.spawn(agent::serve(listener, device.clone()));
            }
            if dialect.gnmi {
                let listener = TcpListener::bind(any_port).await?;
                found(format!("gnmi+plain://{}", listener.local_addr()?));
                tasks.spawn(gnmi::serve(listener, device.clone()));
            }
            if dialect.snmp {
                let socket = UdpSocket::bind(any_port).await?;
                found(format!("snmp://{}", socket.local_addr()?));
                tasks.spawn(snmp::serve(socket, mibs.of(&device), device));
            }
        }
        Ok(Self { fabric, targets, _tasks: tasks })
    }

    /// Where to read the devices, in their order.
    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// A port under the name that its device's dialect gives it.
    pub fn port(&self, position: Position) -> PortRef {
        let now = self.fabric.now();
        let device = &now.devices[position.device];
        let name = self.fabric.platform(position.device).port_name(device, position.port);
        PortRef::new(device.name.clone(), name)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.fabric.stop();
    }
}

fn is_ethernet_switch(device: &DeviceSnapshot) -> bool {
    let infiniband =
        device.ports.iter().any(|port| port.fact(FactKey::LinkLayer, None) == Some("infiniband"));
    device.role == Role::Switch && !infiniband
}
