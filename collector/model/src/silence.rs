//! Maintenance windows.

use serde::{Deserialize, Serialize};

use crate::{Labels, Time};

/// A time in which faults on the matching ports, and at the far end of their links, are expected.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    /// Names the window, so that it can be ended early.
    pub id: String,
    /// The device; any if `None`.
    pub device: Option<String>,
    /// The port; any if `None`.
    pub port: Option<String>,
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
            && self.device.as_deref().is_none_or(|wanted| wanted == device)
            && self.port.as_deref().is_none_or(|wanted| Some(wanted) == port)
            && self.labels.iter().all(|(name, value)| labels.get(name) == Some(value))
    }
}
