//! Slow facts: who is cabled to a port, what is plugged into it and how it is set.

use serde::{Deserialize, Serialize};

use crate::Name;

crate::words! {
    /// What a fact is about. Numbers are decimal text in base units; MAC addresses are `aa:bb:cc:dd:ee:ff`.
    pub enum FactKey as "fact" {
        Role = "role", "Of a device: `switch` or `host`.";
        Platform = "platform", "Of a device: the profile that reads it.";
        Software = "software", "Of a device: its operating system and version.";
        ChassisId = "chassis_id", "Of a device: the chassis id that it announces over LLDP.";
        BootId = "boot_id", "Of a device: a text that changes when, and only when, it reboots.";
        QueueRefreshSeconds = "queue_refresh_seconds", "Of a device: how often it refreshes its queue counters.";
        PortRefreshSeconds = "port_refresh_seconds", "Of a device: how often it refreshes its port counters.";

        Description = "description", "The operator's text for the port.";
        Alias = "alias", "Another name for the port, which its neighbour may report.";
        UnitIfIndex = "unit_if_index", "The ifIndex of the port's first logical unit, which its neighbour may report.";
        Mac = "mac", "The port's MAC address.";
        Guid = "guid", "The InfiniBand port GUID, as `0x` and 16 hex digits.";
        LinkLayer = "link_layer", "`ethernet` or `infiniband`.";
        Mtu = "mtu", "The port's MTU in bytes.";
        MaxSpeedBps = "max_speed_bps", "The speed that both ends of the link are enabled for.";
        Driver = "driver", "The NIC's driver.";
        Firmware = "firmware", "The NIC's firmware version.";
        RdmaDevice = "rdma_device", "The RDMA device and port behind a network port, as `mlx5_0/1`.";
        Gids = "gids", "The RoCE port's GIDs with commas between them, as `::ffff:10.0.3.7`.";
        PciAddress = "pci_address", "The NIC's PCI address.";
        PcieLink = "pcie_link", "The narrowest PCIe link above the NIC, as `16 GT/s x8`.";
        PcieMaxLink = "pcie_max_link", "The PCIe link that the NIC supports, as `32 GT/s x16`.";
        XmitWaitTickBytes = "xmit_wait_tick_bytes", "Bytes not sent for each `ib_xmit_wait_ticks`.";

        NeighborName = "neighbor_name", "The neighbour's system name.";
        NeighborChassisId = "neighbor_chassis_id", "The neighbour's chassis id.";
        NeighborPort = "neighbor_port", "The neighbour's port id: a name, a number or a MAC address.";
        NeighborPortDescription = "neighbor_port_description", "The neighbour's description of its port.";

        PfcPriorities = "pfc_priorities", "The priorities with PFC on, ascending, as `3,4`; or `none`.";
        PfcMode = "pfc_mode", "The PFC mode, where the platform does not list priorities.";
        PfcWatchdogAction = "pfc_watchdog_action", "What the PFC watchdog does when it fires.";
        PfcWatchdogSeconds = "pfc_watchdog_seconds", "How long a pause lasts before the watchdog fires.";
        EcnEnabled = "ecn_enabled", "`true` or `false`, by queue.";
        EcnMinBytes = "ecn_min_bytes", "The depth at which marking starts, by queue.";
        EcnMaxBytes = "ecn_max_bytes", "The depth from which every packet is marked, by queue.";

        Module = "module", "The module's name, shared by the ports of one breakout.";
        ModuleVendor = "module_vendor", "The module's maker.";
        ModulePart = "module_part", "The module's part number.";
        ModuleSerial = "module_serial", "The module's serial number.";
        RxPowerLowAlarm = "rx_power_low_alarm", "A module limit, in dBm.";
        RxPowerLowWarning = "rx_power_low_warning", "A module limit, in dBm.";
        RxPowerHighWarning = "rx_power_high_warning", "A module limit, in dBm.";
        RxPowerHighAlarm = "rx_power_high_alarm", "A module limit, in dBm.";
        TxPowerLowAlarm = "tx_power_low_alarm", "A module limit, in dBm.";
        TxPowerLowWarning = "tx_power_low_warning", "A module limit, in dBm.";
        TxPowerHighWarning = "tx_power_high_warning", "A module limit, in dBm.";
        TxPowerHighAlarm = "tx_power_high_alarm", "A module limit, in dBm.";
        BiasLowAlarm = "bias_low_alarm", "A module limit, in amperes.";
        BiasLowWarning = "bias_low_warning", "A module limit, in amperes.";
        BiasHighWarning = "bias_high_warning", "A module limit, in amperes.";
        BiasHighAlarm = "bias_high_alarm", "A module limit, in amperes.";
        TemperatureLowAlarm = "temperature_low_alarm", "A module limit, in degrees Celsius.";
        TemperatureLowWarning = "temperature_low_warning", "A module limit, in degrees Celsius.";
        TemperatureHighWarning = "temperature_high_warning", "A module limit, in degrees Celsius.";
        TemperatureHighAlarm = "temperature_high_alarm", "A module limit, in degrees Celsius.";
        VoltageLowAlarm = "voltage_low_alarm", "A module limit, in volts.";
        VoltageLowWarning = "voltage_low_warning", "A module limit, in volts.";
        VoltageHighWarning = "voltage_high_warning", "A module limit, in volts.";
        VoltageHighAlarm = "voltage_high_alarm", "A module limit, in volts.";

        MeshName = "mesh_name", "The NIC's host and port in the mesh's list, as `gpu001 eth2`.";
        MeshPeer = "mesh_peer", "The NIC that a path leads to, in the same form, by path.";
        MeshGateway = "mesh_gateway", "The first switch that routes the NIC's probes: its name in the mesh's list, or its address.";
        MeshRoute = "mesh_route", "The switches between the first and the last on the way out, by path, with spaces between them; `*` did not answer.";
    }
}

/// What [`FactKey::XmitWaitTickBytes`] is on Quantum switches, and is taken to be where it is not stated.
pub const USUAL_WAIT_TICK_BYTES: f32 = 8.0;

/// A module's serial number, unless the text is what devices print for a module that they cannot read.
pub fn module_serial(text: &str) -> Option<&str> {
    let serial = text.trim();
    let is_placeholder =
        ["n/a", "na", "none", "unknown"].iter().any(|word| serial.eq_ignore_ascii_case(word));
    let has_content = serial.chars().any(|c| c.is_ascii_alphanumeric() && c != '0');
    (has_content && !is_placeholder).then_some(serial)
}

impl FactKey {
    /// Whether it describes the probe mesh.
    pub const fn is_of_mesh(self) -> bool {
        matches!(self, Self::MeshName | Self::MeshPeer | Self::MeshGateway | Self::MeshRoute)
    }

    /// Each low module limit with its high one.
    pub const LIMIT_PAIRS: [(Self, Self); 10] = [
        (Self::RxPowerLowAlarm, Self::RxPowerHighAlarm),
        (Self::RxPowerLowWarning, Self::RxPowerHighWarning),
        (Self::TxPowerLowAlarm, Self::TxPowerHighAlarm),
        (Self::TxPowerLowWarning, Self::TxPowerHighWarning),
        (Self::BiasLowAlarm, Self::BiasHighAlarm),
        (Self::BiasLowWarning, Self::BiasHighWarning),
        (Self::TemperatureLowAlarm, Self::TemperatureHighAlarm),
        (Self::TemperatureLowWarning, Self::TemperatureHighWarning),
        (Self::VoltageLowAlarm, Self::VoltageHighAlarm),
        (Self::VoltageLowWarning, Self::VoltageHighWarning),
    ];
}

/// One fact. It holds until another with the same port, key and index replaces it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fact {
    /// `None` for a fact about the whole device.
    pub port: Option<Name>,
    /// What it is about.
    pub key: FactKey,
    /// The queue, for the ECN settings; the path, for the mesh.
    pub index: Option<u8>,
    /// Empty when the fact no longer holds.
    pub value: Name,
}
