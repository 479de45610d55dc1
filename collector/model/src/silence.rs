//! Maintenance windows.

use serde::{Deserialize, Serialize};

use crate::{DevicePattern, Labels, PortPattern, Time, has_labels};

/// A time in which faults on the matching ports, and at the far end of their links, are expected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    /// Names the window, so that it can be ended early.
    pub id: String,
    /// The devices; any if `None`.
    pub device: Option<DevicePattern>,
    /// The ports; any if `None`.
    pub port: Option<PortPattern>,
    /// Labels that the device must all have.
    pub labels: Labels,
    /// The window's first instant.
    pub starts_at: Time,
    /// The first instant after the window.
    pub ends_at: Time,
    /// Why it was set.
    pub comment: String,
}

impl Silence {
    /// Whether the window covers this port, or with no port this whole device, at time `at`.
    pub fn covers(&self, at: Time, device: &str, port: Option<&str>, labels: &Labels) -> bool {
        (self.starts_at..self.ends_at).contains(&at)
            && self.names_device(device, labels)
            && self.names_port(port)
    }

    /// Whether it is about this device, or about some of its ports.
    pub fn names_device(&self, device: &str, labels: &Labels) -> bool {
        has_labels(labels, &self.labels) && self.device.as_ref().is_none_or(|devices| devices.matches(device))
    }

    /// Whether it is about this port of its devices, or with no port about the whole of them.
    pub fn names_port(&self, port: Option<&str>) -> bool {
        self.port.as_ref().is_none_or(|ports| port.is_some_and(|port| ports.matches(port)))
    }

    /// What it names, as it was written: `leaf03 Ethernet9 rack=r7`.
    pub fn subject(&self) -> String {
        let names = [self.device.as_deref(), self.port.as_deref()].into_iter().flatten().map(str::to_owned);
        let labels = self.labels.iter().map(|(name, value)| format!("{name}={value}"));
        names.chain(labels).collect::<Vec<_>>().join(" ")
    }
}
