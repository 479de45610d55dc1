//! The fabric as planned: its devices, their ports and the cables between them.

use std::net::Ipv4Addr;

use fabricscope_model::{Cable, Name, PortRef, Role};

fabricscope_model::words! {
    /// How the switches are arranged.
    pub enum Topology as "topology" {
        LeafSpine = "leaf-spine", "Every leaf is cabled to every spine.";
        ThreeTier = "three-tier", "Pods of leaves and spines, joined by cores.";
        Rail = "rail", "Each host has a NIC on each rail, and each rail has its own leaves.";
    }
}

fabricscope_model::words! {
    /// How the fabric keeps from dropping packets.
    pub enum Transport as "transport" {
        Dcqcn = "dcqcn", "RoCE with PFC, and senders that slow down when packets are marked.";
        Pfc = "pfc", "RoCE with PFC alone: switches mark, and no NIC reacts.";
        Infiniband = "infiniband", "InfiniBand, with credits.";
    }
}

/// A position in [`Wiring::ports`].
pub(crate) type PortId = usize;
/// A position in [`Wiring::devices`].
pub(crate) type DeviceId = usize;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub topology: Topology,
    pub transport: Transport,
    pub hosts: usize,
    pub hosts_per_leaf: usize,
    /// Of the fabric, or with three tiers of each pod.
    pub spines: usize,
    pub rails: usize,
    pub host_bps: f64,
    pub uplink_bps: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tier {
    Host,
    Leaf,
    Spine,
    Core,
}

#[derive(Debug)]
pub(crate) struct Device {
    pub name: Name,
    pub tier: Tier,
    pub ports: Vec<PortId>,
}

#[derive(Debug)]
pub(crate) struct Port {
    pub device: DeviceId,
    /// Its place among its device's ports.
    pub position: usize,
    pub name: Name,
    pub tier: Tier,
    /// Whether it faces the tier above.
    pub upward: bool,
    pub speed_bps: f64,
    pub peer: Option<PortId>,
}

#[derive(Debug)]
pub(crate) struct Wiring {
    pub shape: Shape,
    pub devices: Vec<Device>,
    pub ports: Vec<Port>,
    /// The hosts in two halves whose traffic shares no buffer.
    pub halves: [Vec<DeviceId>; 2],
}

impl Device {
    pub fn role(&self) -> Role {
        if self.tier == Tier::Host { Role::Host } else { Role::Switch }
    }
}

impl Wiring {
    pub fn new(shape: Shape) -> Self {
        let mut wiring = Self { shape, devices: Vec::new(), ports: Vec::new(), halves: Default::default() };
        let groups = shape.hosts / shape.hosts_per_leaf;
        let three_tiers = shape.topology == Topology::ThreeTier;
        let pod_leaves = if three_tiers { (groups / 2).min(8) } else { groups * shape.rails };

        let leaves = wiring.add_devices("leaf", 2, Tier::Leaf, groups * shape.rails);
        let spines =
            wiring.add_devices("spine", 2, Tier::Spine, leaves.len().div_ceil(pod_leaves) * shape.spines);
        let cores = wiring.add_devices("core", 2, Tier::Core, if three_tiers { 2 * shape.spines } else { 0 });
        let hosts = wiring.add_devices("gpu", 3, Tier::Host, shape.hosts);

        for (group, leaves) in hosts.chunks(shape.hosts_per_leaf).zip(leaves.chunks(shape.rails)) {
            for &host in group {
                leaves.iter().for_each(|&leaf| wiring.connect(host, leaf, shape.host_bps));
            }
        }
        let leaf_bps = shape.hosts_per_leaf as f64 * shape.host_bps;
        for (leaves, spines) in leaves.chunks(pod_leaves).zip(spines.chunks(shape.spines)) {
            leaves.iter().for_each(|&leaf| wiring.connect_up(leaf, spines, leaf_bps));
            for (&spine, plane) in spines.iter().zip(cores.chunks(2)) {
                wiring.connect_up(spine, plane, leaf_bps * pod_leaves as f64 / shape.spines as f64);
            }
        }
        for leaf in leaves {
            wiring.add_port(leaf, false, shape.host_bps);
        }

        let block = shape.hosts_per_leaf * if three_tiers { pod_leaves } else { 1 };
        let (first, second) = hosts.split_at(hosts.len() / block / 2 * block);
        wiring.halves = [first.to_vec(), second.to_vec()];
        wiring
    }

    fn add_devices(&mut self, stem: &str, digits: usize, tier: Tier, count: usize) -> Vec<DeviceId> {
        let first = self.devices.len();
        let device =
            |number| Device { name: format!("{stem}{number:0digits$}").into(), tier, ports: Vec::new() };
        self.devices.extend((1..=count).map(device));
        (first..first + count).collect()
    }

    fn add_port(&mut self, device: DeviceId, upward: bool, speed_bps: f64) -> PortId {
        let (id, Device { tier, ports, .. }) = (self.ports.len(), &mut self.devices[device]);
        let position = ports.len();
        let name = match (self.shape.transport, *tier) {
            (Transport::Infiniband, Tier::Host) => format!("mlx5_{position}/1"),
            (Transport::Infiniband, _) => format!("{}", position + 1),
            (_, Tier::Host) => format!("eth{position}"),
            _ => format!("Ethernet{}", position + 1),
        };
        ports.push(id);
        self.ports.push(Port {
            device,
            position,
            name: name.into(),
            tier: *tier,
            upward,
            speed_bps,
            peer: None,
        });
        id
    }

    fn connect(&mut self, lower: DeviceId, upper: DeviceId, speed_bps: f64) {
        let (up, down) = (self.add_port(lower, true, speed_bps), self.add_port(upper, false, speed_bps));
        (self.ports[up].peer, self.ports[down].peer) = (Some(down), Some(up));
    }

    /// Lays as many parallel cables to each of `uppers` as it takes to carry `total_bps`.
    fn connect_up(&mut self, lower: DeviceId, uppers: &[DeviceId], total_bps: f64) {
        let speed_bps = self.shape.uplink_bps;
        let parallel = (total_bps / speed_bps / uppers.len() as f64).ceil() as usize;
        for &upper in uppers {
            (0..parallel).for_each(|_| self.connect(lower, upper, speed_bps));
        }
    }

    pub fn port_ref(&self, port: PortId) -> PortRef {
        let port = &self.ports[port];
        PortRef::new(self.devices[port.device].name.clone(), port.name.clone())
    }

    /// A NIC's address.
    pub fn address(&self, nic: PortId) -> Ipv4Addr {
        let [.., high, low] = self.ports[nic].device.to_be_bytes();
        Ipv4Addr::new(10, self.ports[nic].position as u8, high, low)
    }

    pub fn cables(&self) -> Vec<Cable> {
        let role = |port: PortId| Some(self.devices[self.ports[port].device].role());
        let downward = self.ports.iter().enumerate().filter(|(_, port)| !port.upward);
        downward
            .filter_map(|(id, port)| Some((id, port.peer?)))
            .map(|(end, peer)| Cable {
                end: self.port_ref(end),
                role: role(end),
                peer: self.port_ref(peer),
                peer_role: role(peer),
                details: None,
            })
            .collect()
    }
}
