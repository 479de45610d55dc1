//! Ports and the cables between them.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Name;

crate::words! {
    /// What a device does with traffic.
    pub enum Role as "role" {
        Switch = "switch", "It forwards traffic, and so can pass pause on.";
        Host = "host", "It forwards nothing, so pause that it sends starts with it.";
    }
}

/// One port of one device.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortRef {
    /// The device's name.
    pub device: Name,
    /// The port's name.
    pub port: Name,
}

impl PortRef {
    /// The port `port` of `device`.
    pub fn new(device: impl Into<Name>, port: impl Into<Name>) -> Self {
        Self { device: device.into(), port: port.into() }
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.device, self.port)
    }
}

/// One row of the cabling plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cable {
    /// One end.
    pub end: PortRef,
    /// Its device's role, if the plan gives it.
    pub role: Option<Role>,
    /// The other end.
    pub peer: PortRef,
    /// Its device's role, if the plan gives it.
    pub peer_role: Option<Role>,
    /// What else the plan says of it.
    #[serde(default)]
    pub details: Option<Arc<CableDetails>>,
}

/// What a cabling plan may say of a cable beside its ends.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CableDetails {
    /// The text on its label.
    pub label: Option<Name>,
    /// The rack of its first end.
    pub rack: Option<Name>,
    /// The rack of the other.
    pub peer_rack: Option<Name>,
    /// The speed that it is due to run at.
    pub speed_bps: Option<u64>,
}

impl Cable {
    /// A cable of which only the ends are known.
    pub fn between(end: PortRef, peer: PortRef) -> Self {
        Self { end, role: None, peer, peer_role: None, details: None }
    }
}

/// A host name without its domain. An IP address is kept whole, and so is a `name@address`.
pub fn short_host_name(name: &str) -> &str {
    let name = name.trim();
    if name.contains('@') || name.parse::<std::net::IpAddr>().is_ok() {
        return name;
    }
    name.split_once('.').map_or(name, |(host, _)| host)
}

/// One spelling for all the ways to write a host's name, such as `GPU1` and `gpu1.example.net`. It is never shown.
pub fn host_key(name: &str) -> String {
    short_host_name(name).to_lowercase()
}

/// What systems call themselves until they are given a name, and what LLDP agents print for none.
const PLACEHOLDER_NAMES: [&str; 11] = [
    "localhost",
    "(none)",
    "none",
    "null",
    "unknown",
    "not advertised",
    "sonic",
    "cumulus",
    "switch",
    "ubuntu",
    "debian",
];

/// Whether a host name says nothing of which host it is.
pub fn is_placeholder_name(name: &str) -> bool {
    PLACEHOLDER_NAMES.iter().any(|placeholder| short_host_name(name).eq_ignore_ascii_case(placeholder))
}

/// How well a system name tells a neighbour: a name of its own, then a placeholder, then none.
pub fn neighbor_merit(name: Option<&str>) -> u8 {
    match name.map(str::trim) {
        None | Some("") => 0,
        Some(name) if is_placeholder_name(name) => 1,
        Some(_) => 2,
    }
}

/// The short forms that command lines and LLDP use for a port's type, each with its long form.
const PORT_TYPES: [(&str, &str); 14] = [
    ("e", "ethernet"),
    ("et", "ethernet"),
    ("eth", "ethernet"),
    ("gi", "gigabitethernet"),
    ("te", "tengigabitethernet"),
    ("tengige", "tengigabitethernet"),
    ("twe", "twentyfivegige"),
    ("fo", "fortygigabitethernet"),
    ("fortygige", "fortygigabitethernet"),
    ("hu", "hundredgigabitethernet"),
    ("hundredgige", "hundredgigabitethernet"),
    ("fh", "fourhundredgige"),
    ("ma", "management"),
    ("mgmt", "management"),
];

/// One spelling for all the ways to write a port's name, such as `eth1/34`, `Et1/34` and `Ethernet 1/34`.
/// It is for comparing the names of one device, and is never shown.
pub fn port_key(name: &str) -> String {
    let name: String = name.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect();
    let (kind, number) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    let kind = kind.strip_suffix('-').unwrap_or(kind);
    let long = PORT_TYPES.iter().find(|(short, _)| *short == kind).map_or(kind, |(_, long)| long);
    format!("{long}{number}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_port_share_a_key() {
        for name in ["eth1/34", "Et1/34", "Eth 1/34", "Ethernet1/34", "ethernet-1/34"] {
            assert_eq!(port_key(name), "ethernet1/34", "{name}");
        }
    }

    #[test]
    fn different_ports_keep_different_keys() {
        let keys = ["Ethernet1/3", "Ethernet13", "swp1s3", "swp13", "et-0/0/1", "xe-0/0/1", "mlx5_0/1", "13"];
        let distinct: std::collections::BTreeSet<_> = keys.iter().map(|name| port_key(name)).collect();
        assert_eq!(distinct.len(), keys.len());
    }
}
