//! Numbers and names as incidents write them.

use fabricscope_model::Evidence;

use crate::observe::{DeviceId, Fabric, PortId};

pub(crate) fn evidence(
    fabric: &Fabric,
    device: DeviceId,
    port: Option<PortId>,
    measure: &str,
    value: f32,
    text: String,
) -> Evidence {
    // Four digits are all that a rate between two samples can vouch for, but a count is exact.
    let rounded = if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.3e}") };
    Evidence {
        device: fabric[device].name.clone(),
        port: port.map(|port| fabric[port].name.clone()),
        measure: measure.to_owned(),
        value: rounded.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or_default(),
        text,
    }
}

/// `leaf01 Ethernet4 to gpu001 eth0`, or the port alone if its peer is unknown.
pub(super) fn link_name(fabric: &Fabric, port: PortId) -> String {
    let name = fabric.name(port);
    fabric[port].peer.map_or_else(|| name.to_string(), |peer| format!("{name} to {}", fabric.name(peer)))
}

pub(super) fn percent(ratio: f32) -> String {
    format!("{:.0}%", ratio * 100.0)
}

pub(super) fn gigabits(bps: f32) -> String {
    format!("{} Gb/s", (bps / 1e8).round() / 10.0)
}

pub(super) fn on_priority(priority: Option<u8>) -> String {
    priority.map(|priority| format!(" on priority {priority}")).unwrap_or_default()
}

pub(super) fn on_lane(lane: Option<u8>) -> String {
    lane.map(|lane| format!(" on lane {lane}")).unwrap_or_default()
}

/// `1 port`, `2 ports`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
