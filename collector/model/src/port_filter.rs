//! Some ports, chosen by name.

use crate::{DevicePattern, PortPattern};

/// Patterns for devices and ports. One that is left out chooses all.
#[derive(Debug, Clone, Default)]
pub struct PortFilter {
    devices: Option<DevicePattern>,
    ports: Option<PortPattern>,
}

impl PortFilter {
    /// The filter for two lists that may have been split at their commas.
    pub fn new(devices: &[String], ports: &[String]) -> Self {
        let joined = |parts: &[String]| (!parts.is_empty()).then(|| parts.join(","));
        Self { devices: joined(devices).map(Into::into), ports: joined(ports).map(Into::into) }
    }

    /// Whether it chooses this device, or with a port that port of it.
    pub fn chooses(&self, device: &str, port: Option<&str>) -> bool {
        self.devices.as_ref().is_none_or(|devices| devices.matches(device))
            && port.is_none_or(|port| self.chooses_port(port))
    }

    /// Whether it chooses this port of the devices that it chooses.
    pub fn chooses_port(&self, port: &str) -> bool {
        self.ports.as_ref().is_none_or(|ports| ports.matches(port))
    }

    /// Whether it has no pattern.
    pub fn chooses_all(&self) -> bool {
        self.devices.is_none() && self.ports.is_none()
    }
}
