//! What a profile does with the value at a path.

use serde::Deserialize;

use crate::profile::{Mapping, Output};

fabricscope_model::words! {
    /// A value that is no signal or fact, but says where others belong.
    pub(in crate::gnmi) enum Join as "join" {
        Hostname = "hostname", "The device's name.";
        Port = "port", "The port behind an `{alias}`.";
        Lanes = "lanes", "The lanes of its module that a port uses.";
        ChipLanes = "chip_lanes", "The switch chip's lanes that a port uses.";
        HostLaneCount = "host_lane_count", "How many lanes a port's module has towards the chip.";
        MediaLaneCount = "media_lane_count", "How many optical lanes carry those.";
        Present = "present", "`NOT_PRESENT` if a `{module}`'s cage is empty.";
        QueueNumber = "queue_number", "The number of a `{queue}`.";
        Profile = "profile", "The `{profile}` that a queue uses.";
        Object = "object", "The `{object}` of a port, a queue or a priority.";
    }
}

/// The keys that a gNMI mapping has beside the common ones.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::gnmi) struct Extras {
    /// Where a device gives several paths for one series or fact, the lowest rank is used.
    pub(in crate::gnmi) rank: u8,
    /// The series is the sum of all values of this rank that are so marked.
    pub(in crate::gnmi) add: bool,
    /// The priority, queue or lane, for a path that does not name it.
    pub(in crate::gnmi) index: Option<u8>,
    /// The value is hexadecimal, with a bit for each priority.
    pub(in crate::gnmi) bitmap: bool,
}

#[derive(Debug)]
pub(in crate::gnmi) enum Action {
    Map(Mapping<Extras>),
    Join(Join),
}

impl Action {
    pub(in crate::gnmi) fn output(&self) -> Option<Output> {
        match self {
            Self::Map(mapping) => Some(mapping.to),
            Self::Join(_) => None,
        }
    }
}
