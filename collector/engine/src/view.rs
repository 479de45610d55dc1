//! The fabric as the engine sees it now, for a console.

use std::sync::Arc;

use fabricscope_model::{Name, Role};
use serde::Serialize;

use crate::observe::{Count, Fabric, PortId};

/// One link, or one port whose peer is unknown.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LinkView {
    /// The end whose name sorts first, or the only known end.
    pub end: PortView,
    /// The other end.
    pub peer: Option<PortView>,
}

/// One end of a link at the last judgement. What is not known is `None`, never zero.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PortView {
    /// The device.
    pub device: Name,
    /// The port.
    pub port: Name,
    /// The device's role, stated or inferred.
    pub role: Role,
    /// Links between the device and the nearest host: 0 for a host, 1 for a leaf, 2 for a spine.
    pub tier: u8,
    /// Whether the device is reporting.
    pub monitored: bool,
    /// Whether the link is up.
    pub up: Option<bool>,
    /// The link's speed.
    pub speed_bps: Option<f64>,
    /// The share of time for which the peer held this port, on its worst priority.
    pub paused_ratio: Option<f64>,
    /// The share of time for which this port held its peer, on its worst priority.
    pub pausing_ratio: Option<f64>,
    /// Whether the two ratios are only upper bounds, worked out from frame counts.
    pub pause_is_bound: bool,
    /// Bytes sent, as a share of the link's speed.
    pub tx_utilisation: Option<f64>,
    /// Bytes received, as a share of the link's speed.
    pub rx_utilisation: Option<f64>,
    /// CRC errors, symbol errors or uncorrected codewords a second, whichever is highest.
    pub errors_per_second: Option<f64>,
}

pub(crate) fn links(fabric: &Fabric) -> Arc<[LinkView]> {
    // With their number known, the views are made in place and not copied.
    let leaders: Vec<_> = fabric.ports().filter(|&(id, _)| fabric.leads_link(id)).collect();
    leaders
        .into_iter()
        .map(|(id, port)| LinkView { end: view(fabric, id), peer: port.peer.map(|peer| view(fabric, peer)) })
        .collect()
}

fn view(fabric: &Fabric, id: PortId) -> PortView {
    let (port, device, inflow) = (&fabric[id], fabric.device_of(id), fabric.inflow(id));
    let errors = [Count::Crc, Count::Symbol, Count::Uncorrected]
        .into_iter()
        .filter_map(|count| port.reading.rate(count));
    PortView {
        device: device.name.clone(),
        port: port.name.clone(),
        role: device.role(),
        tier: device.tier,
        monitored: device.live,
        up: fabric.link_up(id),
        speed_bps: port.flow.speed_bps.map(|speed| (f64::from(speed) / 1e6).round() * 1e6),
        paused_ratio: port.flow.hold.map(|hold| hold.ratio.into()),
        pausing_ratio: inflow.hold.map(|hold| hold.ratio.into()),
        pause_is_bound: port.flow.hold.into_iter().chain(inflow.hold).any(|hold| !hold.measured),
        tx_utilisation: port.flow.utilisation.map(f64::from),
        rx_utilisation: inflow.utilisation.map(f64::from),
        errors_per_second: errors.reduce(f32::max).map(f64::from),
    }
}
