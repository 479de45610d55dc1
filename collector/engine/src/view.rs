//! The fabric as the engine sees it now, for a console.

use std::sync::Arc;

use fabricscope_model::{Cable, CableDetails, Name, PortRef, Role};
use serde::Serialize;

use crate::detect::Detectors;
use crate::observe::{Count, Fabric, Port, PortId};

/// One link, or one port whose peer is unknown.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LinkView {
    /// The end whose name sorts first, or the only known end.
    pub end: PortView,
    /// The other end.
    pub peer: Option<PortView>,
    /// The label of its cable, if the plan gives one.
    pub label: Option<Name>,
    /// The speed that the plan gives it.
    pub planned_bps: Option<u64>,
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
    /// Whether the device has reported, and has stopped.
    pub silent: bool,
    /// Whether the device is reporting, and says anything of this port.
    pub reported: bool,
    /// The device's rack, from the plan or else from its label `rack`.
    pub rack: Option<Name>,
    /// Whether the cabling plan has this port.
    pub planned: bool,
    /// The plan's peer, where the neighbour is another.
    pub planned_peer: Option<Arc<PortRef>>,
    /// Whether the port has announced a neighbour, and that is believed.
    pub sees_neighbor: bool,
    /// Whether the link is up.
    pub up: Option<bool>,
    /// The link's speed.
    pub speed_bps: Option<f64>,
    /// The share of time for which the peer held this port, on its worst priority.
    pub paused_ratio: Option<f64>,
    /// The share of time for which this port held its peer, on its worst priority.
    pub pausing_ratio: Option<f64>,
    /// Whether `paused_ratio` is only an upper bound, worked out from frame counts.
    pub paused_is_bound: bool,
    /// The same for `pausing_ratio`.
    pub pausing_is_bound: bool,
    /// Whether pause has stopped the link's traffic in either direction.
    pub stalled: bool,
    /// Bytes sent, as a share of the link's speed.
    pub tx_utilisation: Option<f64>,
    /// Bytes received, as a share of the link's speed.
    pub rx_utilisation: Option<f64>,
    /// CRC errors, symbol errors or uncorrected codewords a second, whichever is highest.
    pub errors_per_second: Option<f64>,
    /// The paths that a NIC probes, while its agent reports them.
    #[serde(skip)]
    pub probes: Option<Arc<[PathView]>>,
}

/// One probed path, over about the last half minute.
#[derive(Debug, Clone, PartialEq)]
pub struct PathView {
    /// The NIC that it leads to.
    pub peer: PortRef,
    /// The switch of the probing NIC, by the cabling or else by its first hop.
    pub leaf: Option<Name>,
    /// The same for the peer.
    pub peer_leaf: Option<Name>,
    /// The probes that were answered or lost. None is either while the peer's agent is not running.
    pub probes: f32,
    /// Those that were lost.
    pub lost: f32,
    /// Its median round trip.
    pub rtt_seconds: Option<f32>,
    /// The rule `mesh.loss_ratio`, from whichever of its two NICs has the lower.
    pub lossy_ratio: f32,
    /// The rule `mesh.delay_seconds`, from whichever has the higher.
    pub slow_seconds: f32,
}

/// The share of time for which one direction of a link was held.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PauseShare {
    /// From 0 to 1.
    pub ratio: f64,
    /// Whether that is only an upper bound, worked out from frame counts.
    pub is_bound: bool,
}

pub(crate) fn links(fabric: &Fabric, detectors: &Detectors) -> Arc<[LinkView]> {
    // With their number known, the views are made in place and not copied.
    let leaders: Vec<_> = fabric.ports().filter(|&(id, _)| fabric.leads_link(id)).collect();
    let link = |(id, port): (PortId, &Port)| {
        let details = details(fabric, port).filter(|_| port.expected_peer.is_none());
        LinkView {
            end: view(fabric, detectors, id),
            peer: port.peer.map(|peer| view(fabric, detectors, peer)),
            label: details.and_then(|details| details.label.clone()),
            planned_bps: details.and_then(|details| details.speed_bps),
        }
    };
    leaders.into_iter().map(link).collect()
}

fn details<'a>(fabric: &'a Fabric, port: &Port) -> Option<&'a CableDetails> {
    fabric.plan.get(port.cable?.0 as usize)?.details.as_deref()
}

fn rack(fabric: &Fabric, port: &Port) -> Option<Name> {
    let is_second = port.cable.is_some_and(|(_, is_second)| is_second);
    let planned =
        details(fabric, port).and_then(|all| if is_second { &all.peer_rack } else { &all.rack }.clone());
    planned.or_else(|| fabric[port.device].labels.get("rack").map(|rack| rack.as_str().into()))
}

impl LinkView {
    /// The link between two ends, with nothing from a plan.
    pub fn new(end: PortView, peer: Option<PortView>) -> Self {
        Self { end, peer, label: None, planned_bps: None }
    }

    /// The link as a row of a plan, if both its ends are known.
    pub fn cable(&self) -> Option<Cable> {
        let (end, peer) = (&self.end, self.peer.as_ref()?);
        let (rack, peer_rack) = (end.rack.clone(), peer.rack.clone());
        let details =
            CableDetails { label: self.label.clone(), rack, peer_rack, speed_bps: self.planned_bps };
        Some(Cable {
            role: Some(end.role),
            peer_role: Some(peer.role),
            details: (details != CableDetails::default()).then(|| Arc::new(details)),
            ..Cable::between(end.name(), peer.name())
        })
    }

    /// Its known ends.
    pub fn ends(&self) -> impl Iterator<Item = &PortView> + Clone {
        std::iter::once(&self.end).chain(&self.peer)
    }
}

impl PortView {
    /// A port of a reporting device, of which nothing else is known.
    pub fn new(PortRef { device, port }: PortRef, tier: u8) -> Self {
        Self {
            device,
            port,
            role: if tier == 0 { Role::Host } else { Role::Switch },
            tier,
            monitored: true,
            silent: false,
            reported: true,
            rack: None,
            planned: false,
            planned_peer: None,
            sees_neighbor: false,
            up: None,
            speed_bps: None,
            paused_ratio: None,
            pausing_ratio: None,
            paused_is_bound: false,
            pausing_is_bound: false,
            stalled: false,
            tx_utilisation: None,
            rx_utilisation: None,
            errors_per_second: None,
            probes: None,
        }
    }

    /// Its device and port.
    pub fn name(&self) -> PortRef {
        PortRef::new(self.device.clone(), self.port.clone())
    }

    /// The pause that it receives, and the pause that it sends.
    pub fn pauses(&self) -> [Option<PauseShare>; 2] {
        [(self.paused_ratio, self.paused_is_bound), (self.pausing_ratio, self.pausing_is_bound)]
            .map(|(ratio, is_bound)| Some(PauseShare { ratio: ratio?, is_bound }))
    }
}

fn view(fabric: &Fabric, detectors: &Detectors, id: PortId) -> PortView {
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
        silent: !device.live && device.heard_at.is_some(),
        reported: device.live && !port.series.is_empty(),
        rack: rack(fabric, port),
        planned: port.is_planned(),
        planned_peer: port.expected_peer.map(|peer| Arc::new(fabric.name(peer))),
        sees_neighbor: port.neighbor.as_ref().is_some_and(|neighbor| !neighbor.overruled),
        up: fabric.link_up(id),
        speed_bps: port.flow.speed_bps.map(|speed| (f64::from(speed) / 1e6).round() * 1e6),
        paused_ratio: port.flow.hold.map(|hold| hold.ratio.into()),
        pausing_ratio: inflow.hold.map(|hold| hold.ratio.into()),
        paused_is_bound: port.flow.hold.is_some_and(|hold| !hold.measured),
        pausing_is_bound: inflow.hold.is_some_and(|hold| !hold.measured),
        stalled: port.flow.stalled || inflow.stalled,
        tx_utilisation: port.flow.utilisation.map(f64::from),
        rx_utilisation: inflow.utilisation.map(f64::from),
        errors_per_second: errors.reduce(f32::max).map(f64::from),
        probes: detectors.probed_paths(fabric, id),
    }
}
