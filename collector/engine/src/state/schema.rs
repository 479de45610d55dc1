//! What lasts from one release to the next. It is stored as JSON: add fields with defaults, and rename none.

use fabricscope_model::{
    Cable, Incident, Kind, Name, PortRef, Reach, Root, Severity, Signal, Silence, Time, Work,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Lasting {
    pub fabric: Name,
    pub saved_at: Time,
    pub rules: String,
    pub cabling: Vec<Cable>,
    pub silences: Vec<Silence>,
    pub targets: Vec<Target>,
    pub devices: Vec<Device>,
    pub incidents: Vec<Entry>,
    #[serde(default)]
    pub recurrences: Vec<Recurrence>,
    /// The time of the last note that was taken.
    #[serde(default)]
    pub noted_at: Time,
}

/// The last month's troubles of one link.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Recurrence {
    pub port: PortRef,
    pub is_chronic: bool,
    /// Each with its kind, its highest severity, and its first and last sign.
    pub episodes: Vec<(Kind, Severity, Time, Time)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Target {
    pub reach: Reach,
    /// When it stopped answering, if it has.
    pub since: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Device {
    pub name: Name,
    pub heard_at: Option<Time>,
    pub period_seconds: Option<f32>,
    pub boot_id: Option<Name>,
    pub ports: Vec<Port>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Port {
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub neighbor: Option<Neighbor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module_serial: Option<Name>,
    pub was_up: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Time>,
    /// The last day's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub downs: Vec<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_speed_bps: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_ber: Option<f32>,
    /// What each lane's light and current usually read, as signal, lane and level.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<(Signal, Option<u8>, f32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Neighbor {
    pub device: Name,
    pub chassis: Option<Name>,
    pub port: Name,
    pub description: Option<Name>,
    pub announced_at: Time,
}

/// An incident as it was published, with those of its faults that are open or may return.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub incident: Incident,
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    pub kind: Kind,
    pub root: Root,
    pub severity: Severity,
    pub started_at: Time,
    pub last_sign: Time,
    pub is_open: bool,
    /// What it is recognised by, as family, device and port.
    pub keys: Vec<(String, Name, Option<Name>)>,
    /// The devices and ports whose readings show it; its root and peer if empty.
    pub watched: Vec<(Name, Option<Name>)>,
    /// When and how its link was repaired, if it has given no sign since.
    #[serde(default)]
    pub repair: Option<(Time, PortRef, Work)>,
}
