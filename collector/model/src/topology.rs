//! Ports and the cables between them.

use std::fmt;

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
}

/// A host name without its domain. An IP address is kept whole.
pub fn short_host_name(name: &str) -> &str {
    let name = name.trim();
    if name.parse::<std::net::IpAddr>().is_ok() {
        return name;
    }
    name.split_once('.').map_or(name, |(host, _)| host)
}
