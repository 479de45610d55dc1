//! The faults that a scenario injects: what a diagnosis is scored against.

use fabricscope_model::{Kind, Name, Time};
use serde::{Serialize, Serializer};

/// A port, or a whole device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The device.
    pub device: Name,
    /// `None` for the device itself or any of its ports.
    pub port: Option<Name>,
}

/// One injected fault, which should become one incident. It serialises as an incident of `truth.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Truth {
    /// The best description.
    pub kind: Kind,
    /// Other kinds that describe the same fault rightly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_kinds: Vec<Kind>,
    /// The cause, where the kind has several that counters can tell apart.
    pub cause: Option<&'static str>,
    /// The place to fix.
    pub root: Place,
    /// Other places that are as right: the far end of a link, or the rest of a cycle.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_roots: Vec<Place>,
    /// For a deadlock, both ends of each link of the cycle.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cycle: Vec<Place>,
    /// When the parameter changed. Traffic may take a moment to show it.
    #[serde(serialize_with = "unix_seconds")]
    pub started_at: Time,
    /// When it was put right, unless it outlasts the run.
    #[serde(serialize_with = "optional_unix_seconds")]
    pub ended_at: Option<Time>,
}

impl Truth {
    /// Whether this kind describes the fault rightly.
    pub fn has_kind(&self, kind: Kind) -> bool {
        kind == self.kind || self.other_kinds.contains(&kind)
    }

    /// Whether an incident of this kind, rooted here, names this fault.
    pub fn accepts(&self, kind: Kind, device: &str, port: Option<&str>) -> bool {
        let here = |place: &Place| {
            *place.device == *device && place.port.as_deref().is_none_or(|own| Some(own) == port)
        };
        self.has_kind(kind) && (here(&self.root) || self.other_roots.iter().any(here))
    }
}

fn unix_seconds<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    optional_unix_seconds(&Some(*time), serializer)
}

fn optional_unix_seconds<S: Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| (time.nanos() / 1_000_000) as f64 / 1e3).serialize(serializer)
}
