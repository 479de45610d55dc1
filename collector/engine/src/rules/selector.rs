//! Which devices and ports an override applies to.

use fabricscope_model::{DevicePattern, Labels, PortPattern, has_labels, matches_glob};

/// The parts of an override that choose. A place must match all that are given.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Selector {
    pub device: Option<DevicePattern>,
    pub port: Option<PortPattern>,
    pub labels: Labels,
    pub peer_labels: Labels,
    /// Globs, of which one must fit.
    pub descriptions: Vec<String>,
}

/// A port, as a selector sees it.
pub(crate) struct Link<'a> {
    pub port: &'a str,
    /// Those of its own device.
    pub labels: &'a Labels,
    /// Those of the device at the far end, if that is known.
    pub peer_labels: Option<&'a Labels>,
    pub leads_to_a_host: bool,
    /// Those of both ends.
    pub descriptions: [Option<&'a str>; 2],
}

/// Whether a port's description fits a glob of an override, in any case.
pub fn fits_description(glob: &str, description: &str) -> bool {
    matches_glob(&glob.to_lowercase(), &description.trim().to_lowercase())
}

impl Selector {
    /// Whether it may choose anything at this device. The other two questions take that for granted.
    pub fn allows_device(&self, name: &str) -> bool {
        self.device.as_ref().is_none_or(|devices| devices.matches(name))
    }

    pub fn chooses_whole_device(&self, labels: &Labels) -> bool {
        let is_about_links =
            self.port.is_some() || !self.peer_labels.is_empty() || !self.descriptions.is_empty();
        !is_about_links && has_labels(labels, &self.labels)
    }

    pub fn chooses_port(&self, link: &Link<'_>) -> bool {
        let peer_has = |wanted| link.peer_labels.is_some_and(|labels| has_labels(labels, wanted));
        // The queue that feeds a host is on its switch, so that port goes by the host's labels too.
        let is_labelled =
            has_labels(link.labels, &self.labels) || (link.leads_to_a_host && peer_has(&self.labels));
        let fits =
            |glob: &String| link.descriptions.iter().flatten().any(|text| fits_description(glob, text));
        is_labelled
            && (self.peer_labels.is_empty() || peer_has(&self.peer_labels))
            && self.port.as_ref().is_none_or(|ports| ports.matches(link.port))
            && (self.descriptions.is_empty() || self.descriptions.iter().any(fits))
    }
}
