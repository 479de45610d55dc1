//! The platforms that a switch can imitate, and what each calls its ports.

use std::fmt;
use std::str::FromStr;

use fabricscope_model::UnknownWord;

use crate::snapshot::DeviceSnapshot;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Platform {
    AristaEos,
    Sonic,
    SonicBroadcom,
    Cumulus,
    Cumulus513,
    CiscoNxos,
    Junos,
    Srlinux,
    Openconfig,
    Onyx,
    DellOs10,
    Standard,
    Agent,
}

/// A platform, and the protocols over which it is served: `junos`, `junos:snmp` or `junos:both`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    name: &'static str,
    pub(super) platform: Platform,
    pub(super) gnmi: bool,
    pub(super) snmp: bool,
}

const fn gnmi(name: &'static str, platform: Platform) -> Dialect {
    Dialect { name, platform, gnmi: true, snmp: false }
}

const fn snmp(name: &'static str, platform: Platform) -> Dialect {
    Dialect { name, platform, gnmi: false, snmp: true }
}

const fn both(name: &'static str, platform: Platform) -> Dialect {
    Dialect { name, platform, gnmi: true, snmp: true }
}

impl Dialect {
    pub(super) const AGENT: Self =
        Self { name: "agent", platform: Platform::Agent, gnmi: false, snmp: false };

    /// Every dialect. The first is the default.
    pub const ALL: &'static [Self] = &[
        gnmi("arista-eos", Platform::AristaEos),
        gnmi("sonic", Platform::Sonic),
        gnmi("sonic-broadcom", Platform::SonicBroadcom),
        gnmi("cumulus", Platform::Cumulus),
        gnmi("cumulus-5.13", Platform::Cumulus513),
        gnmi("cisco-nxos", Platform::CiscoNxos),
        gnmi("junos", Platform::Junos),
        gnmi("srlinux", Platform::Srlinux),
        gnmi("openconfig", Platform::Openconfig),
        snmp("arista-eos:snmp", Platform::AristaEos),
        snmp("sonic:snmp", Platform::Sonic),
        snmp("cumulus:snmp", Platform::Cumulus),
        snmp("cisco-nxos:snmp", Platform::CiscoNxos),
        snmp("junos:snmp", Platform::Junos),
        snmp("onyx:snmp", Platform::Onyx),
        snmp("dell-os10:snmp", Platform::DellOs10),
        snmp("standard:snmp", Platform::Standard),
        both("arista-eos:both", Platform::AristaEos),
        both("sonic:both", Platform::Sonic),
        both("cumulus:both", Platform::Cumulus),
        both("cisco-nxos:both", Platform::CiscoNxos),
        both("junos:both", Platform::Junos),
        Self::AGENT,
    ];
}

impl Default for Dialect {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl FromStr for Dialect {
    type Err = UnknownWord;

    /// A platform alone means gNMI where it has gNMI, else SNMP.
    fn from_str(word: &str) -> Result<Self, UnknownWord> {
        let named =
            |dialect: &&Self| dialect.name == word || dialect.name.strip_suffix(":snmp") == Some(word);
        let unknown = || UnknownWord::new("dialect", word, Self::ALL.iter().map(|dialect| dialect.name));
        Self::ALL.iter().find(named).copied().ok_or_else(unknown)
    }
}

/// Each of these takes a port's position in its device, from 0.
impl Platform {
    /// The name that the command line shows.
    pub(super) fn port_name(self, device: &DeviceSnapshot, port: usize) -> String {
        let number = port + 1;
        match self {
            Self::AristaEos | Self::Openconfig | Self::Standard | Self::Agent => {
                device.ports[port].name.to_string()
            }
            Self::Sonic | Self::SonicBroadcom => format!("Ethernet{}", port * SONIC_LANES),
            Self::Cumulus | Self::Cumulus513 => format!("swp{number}"),
            Self::CiscoNxos => format!("Ethernet1/{number}"),
            Self::Junos => format!("et-0/0/{port}"),
            Self::Srlinux => format!("ethernet-1/{number}"),
            Self::Onyx => format!("Eth1/{number}"),
            Self::DellOs10 => format!("ethernet1/1/{number}"),
        }
    }

    /// The name that SNMP and LLDP show.
    pub(super) fn if_name(self, device: &DeviceSnapshot, port: usize) -> String {
        match self {
            Self::Sonic | Self::SonicBroadcom => format!("etp{}", port + 1),
            _ => self.port_name(device, port),
        }
    }

    pub(super) fn if_index(self, port: usize) -> u32 {
        let (first, step) = match self {
            Self::Sonic | Self::SonicBroadcom => (1, SONIC_LANES as u32),
            Self::Cumulus | Self::Cumulus513 => (4, 1),
            Self::CiscoNxos => (436_207_616, 4096),
            // Each port's logical unit takes the number after it.
            Self::Junos => (507, 2),
            Self::Onyx => (65, 4),
            Self::DellOs10 => (13, 1),
            _ => (1, 1),
        };
        first + step * port as u32
    }

    /// What follows the host name over LLDP and in sysName.
    pub(super) fn domain(self) -> &'static str {
        match self {
            Self::CiscoNxos | Self::Junos => ".example.net",
            _ => "",
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::AristaEos => "Arista Networks EOS version 4.36.1F running on a simulated switch",
            Self::Sonic | Self::SonicBroadcom => "SONiC Software Version: SONiC.202411 - HwSku: simulated",
            Self::Cumulus => "Cumulus-linux 5.15.0 (simulated)",
            Self::Cumulus513 => "Cumulus-linux 5.13.0 (simulated)",
            Self::CiscoNxos => "Cisco NX-OS(tm) simulated, Software (nxos), Version 10.4(5)",
            Self::Junos => "Juniper Networks, Inc. simulated, kernel JUNOS 24.4R1-EVO",
            Self::Srlinux => "SRLinux-v25.3.1 simulated",
            Self::Onyx => "Onyx,simulated,SWv3.9.2110",
            Self::DellOs10 => "Dell EMC Networking OS10 Enterprise.",
            Self::Openconfig | Self::Standard | Self::Agent => "A simulated switch",
        }
    }
}

/// SONiC names a port after its first lane.
const SONIC_LANES: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_alone_means_gnmi_where_it_has_it() {
        assert_eq!("junos".parse::<Dialect>().unwrap().to_string(), "junos");
        assert_eq!("onyx".parse::<Dialect>().unwrap().to_string(), "onyx:snmp");
        let error = "srlinux:snmp".parse::<Dialect>().unwrap_err().to_string();
        assert!(error.starts_with(r#"unknown dialect "srlinux:snmp""#), "{error}");
    }
}
