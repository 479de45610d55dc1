//! Some ports, chosen by name.

use crate::matches_any_glob;

/// Patterns for devices and ports, in which `*` stands for any text. An empty list chooses all.
#[derive(Debug, Clone, Default)]
pub struct PortFilter {
    /// The devices' names.
    pub devices: Vec<String>,
    /// The ports' names.
    pub ports: Vec<String>,
}

impl PortFilter {
    /// Whether it chooses this device, or with a port that port of it.
    pub fn chooses(&self, device: &str, port: Option<&str>) -> bool {
        matches_any_glob(&self.devices, device) && port.is_none_or(|port| matches_any_glob(&self.ports, port))
    }

    /// Whether it has no pattern.
    pub fn chooses_all(&self) -> bool {
        self.devices.is_empty() && self.ports.is_empty()
    }
}
