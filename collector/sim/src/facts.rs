//! What devices say about themselves: identity, neighbours, settings and modules.

use std::fmt::Display;
use std::sync::Arc;

use fabricscope_model::FactKey::{self, *};

use crate::hardware::{PCIE_LANES, Pause};
use crate::meters::LOSSLESS;
use crate::physics::{BUFFER_SECONDS, Fabric, WAIT_TICK_BYTES};
use crate::snapshot::Statement;
use crate::wiring::{DeviceId, PortId, Tier, Transport};

/// Each pair of [`FactKey::LIMIT_PAIRS`]: received and sent light, bias, temperature and voltage.
const MODULE_LIMITS: [(f64, f64); 10] = [
    (-8.0, 6.0),
    (-6.0, 4.5),
    (-5.0, 6.0),
    (-3.0, 4.5),
    (0.015, 0.1),
    (0.02, 0.09),
    (-5.0, 75.0),
    (0.0, 70.0),
    (2.97, 3.63),
    (3.135, 3.465),
];

#[derive(Default)]
struct Facts(Vec<Statement>);

impl Facts {
    fn add(&mut self, key: FactKey, value: impl Display) {
        let index = matches!(key, EcnEnabled | EcnMinBytes | EcnMaxBytes).then_some(LOSSLESS);
        self.0.push((key, index, value.to_string().into()));
    }
}

/// A locally administered address. Port 0 stands for the chassis.
fn mac(device: DeviceId, port: usize) -> String {
    let [.., a, b, c] = device.to_be_bytes();
    let [.., d, e] = port.to_be_bytes();
    format!("02:{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}")
}

pub(crate) fn of_device(fabric: &Fabric, device: DeviceId, boots: u32) -> Arc<[Statement]> {
    let mut facts = Facts::default();
    facts.add(Role, fabric.wiring.devices[device].role());
    facts.add(Software, fabric.hardware.devices[device].software);
    facts.add(ChassisId, mac(device, 0));
    facts.add(BootId, format_args!("{device:08x}-0000-4000-8000-{boots:012x}"));
    facts.0.into()
}

pub(crate) fn of_port(fabric: &Fabric, id: PortId) -> Arc<[Statement]> {
    let (wiring, mut facts) = (&fabric.wiring, Facts::default());
    let (planned, port) = (&wiring.ports[id], &fabric.hardware.ports[id]);
    let host = planned.tier == Tier::Host;

    if let Some(peer) = planned.peer.filter(|_| !host) {
        facts.add(Description, format_args!("to {}", wiring.port_ref(peer)));
    }
    if let Some(peer) = fabric.ports[id].link.map(|peer| &wiring.ports[peer]) {
        facts.add(NeighborName, &wiring.devices[peer.device].name);
        facts.add(NeighborChassisId, mac(peer.device, 0));
        facts.add(NeighborPort, &peer.name);
    }
    if wiring.shape.transport == Transport::Infiniband {
        facts.add(LinkLayer, "infiniband");
        facts.add(Guid, format_args!("0x02{:08x}{:06x}", planned.device, planned.position + 1));
        facts.add(MaxSpeedBps, planned.speed_bps);
        facts.add(XmitWaitTickBytes, WAIT_TICK_BYTES);
    } else {
        facts.add(LinkLayer, "ethernet");
        facts.add(Mac, mac(planned.device, planned.position + 1));
        facts.add(Mtu, port.mtu);
        if host {
            facts.add(Gids, format_args!("::ffff:{}", wiring.address(id)));
        }
        match port.pause {
            Pause::Priority => facts.add(PfcPriorities, LOSSLESS),
            Pause::LinkWide | Pause::Off => facts.add(PfcPriorities, "none"),
        }
        if !host {
            queue_settings(fabric, id, &mut facts);
        }
    }
    if host {
        let nic = &port.nic;
        facts.add(Driver, "mlx5_core");
        facts.add(Firmware, nic.firmware);
        facts.add(RdmaDevice, format_args!("mlx5_{}/1", planned.position));
        facts.add(PciAddress, format_args!("0000:{:02x}:00.0", 0x18 + 0x20 * planned.position));
        facts.add(PcieLink, format_args!("{} GT/s x{}", nic.pcie_gigatransfers, nic.pcie_lanes));
        facts.add(PcieMaxLink, format_args!("{} GT/s x{PCIE_LANES}", nic.pcie_gigatransfers));
    }

    let (vendor, part) = if port.optic.qualified { ("Example Optics", "EX") } else { ("OEM", "COMPAT") };
    facts.add(Module, &wiring.ports[port.optic.module].name);
    facts.add(ModuleVendor, vendor);
    facts.add(ModulePart, format_args!("{part}-{}G-DR4", planned.speed_bps / 1e9));
    facts.add(ModuleSerial, format_args!("{part}{:07}", port.optic.module));
    for ((low_key, high_key), (low, high)) in FactKey::LIMIT_PAIRS.into_iter().zip(MODULE_LIMITS) {
        facts.add(low_key, low);
        facts.add(high_key, high);
    }
    facts.0.into()
}

fn queue_settings(fabric: &Fabric, id: PortId, facts: &mut Facts) {
    let port = &fabric.hardware.ports[id];
    let bytes = |steps: f64| (steps * BUFFER_SECONDS * fabric.wiring.ports[id].speed_bps / 8.0).round();
    facts.add(EcnEnabled, port.ecn.is_some());
    if let Some((start, full)) = port.ecn {
        facts.add(EcnMinBytes, bytes(start));
        facts.add(EcnMaxBytes, bytes(full));
    }
    if let Some(seconds) = port.watchdog_seconds {
        facts.add(PfcWatchdogAction, "drop");
        facts.add(PfcWatchdogSeconds, seconds);
    }
}
