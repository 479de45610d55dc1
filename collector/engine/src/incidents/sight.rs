//! Whether a fault that shows no more would have shown. Blind is never recovered.

use fabricscope_model::{Kind, Name};
use fabricscope_rates::SLOWEST_REFRESH_SECONDS;

use crate::observe::{Count, Device, DeviceId, Fabric, PortId};

/// A port, or a whole device, whose readings showed a fault.
pub(super) type Watched = (Name, Option<Name>);

pub(super) enum Sight {
    /// It would show, with news this many seconds apart.
    Clear(f32),
    Blind,
    /// None of its devices is known any more.
    Gone,
}

pub(super) fn sight(fabric: &Fabric, kind: Kind, watched: &[Watched]) -> Sight {
    let mut known =
        watched.iter().filter_map(|(device, port)| Some((fabric.find_device(device)?, port))).peekable();
    if known.peek().is_none() {
        return Sight::Gone;
    }
    // A NIC that its host no longer speaks of has not come back.
    let is_forgotten = |(device, port): (DeviceId, &Option<Name>)| {
        let port = port.as_ref().and_then(|port| fabric.find_port(device, port));
        let is_unread = |port: PortId| fabric[port].series.is_empty() && fabric.link_up(port).is_none();
        fabric[device].is_host && port.is_none_or(is_unread)
    };
    if kind == Kind::LinkDown && known.clone().all(is_forgotten) {
        let has_said_all = |host: &Device| host.live && fabric.age(host.live_since) > host.patience();
        return if known.all(|(host, _)| has_said_all(&fabric[host])) { Sight::Gone } else { Sight::Blind };
    }
    let paces = known.filter_map(|(device, port)| {
        let port = port.as_ref().and_then(|port| fabric.find_port(device, port));
        if matches!(kind, Kind::SilentLoss | Kind::HighLatency) {
            return probes_pace(fabric, port?);
        }
        let shows = match port.filter(|&port| !fabric[port].series.is_empty() || !fabric[device].live) {
            Some(port) => port_shows(fabric, kind, port),
            None => device_shows(fabric, kind, device),
        };
        shows.then(|| port.map_or(fabric[device].pace.max(1.0), |port| fabric.link_pace(port)))
    });
    paces.reduce(f32::max).map_or(Sight::Blind, Sight::Clear)
}

/// `None` unless the NIC's probes are being answered, or its port has been shut.
fn probes_pace(fabric: &Fabric, nic: PortId) -> Option<f32> {
    let probing =
        fabric.probing(nic).filter(|probing| fabric.is_shut(nic) || probing.is_answered(fabric.now))?;
    Some(probing.pace)
}

fn device_shows(fabric: &Fabric, kind: Kind, id: DeviceId) -> bool {
    let device = &fabric[id];
    match kind {
        Kind::DeviceDown => {
            device.live || fabric.ports_of(id).any(|(port, _)| fabric.link_up(port) == Some(true))
        }
        // Its target has taken the device's own name.
        Kind::TelemetryLost if !device.is_monitored() && device.unlisted_at.is_none() => true,
        _ => device.live,
    }
}

fn port_shows(fabric: &Fabric, kind: Kind, id: PortId) -> bool {
    let (port, device) = (&fabric[id], fabric.device_of(id));
    // A device none of whose counters moves may be serving them from a cache that has stuck.
    let stuck = |end: PortId| {
        let device = fabric.device_of(end);
        let still_for = device.moved_at.map_or(f32::INFINITY, |at| fabric.age(at));
        !device.live || (device.patience()..SLOWEST_REFRESH_SECONDS).contains(&still_for)
    };
    let moving = !fabric.ends(id).all(stuck);
    let counts = |counts: &[Count]| counts.iter().any(|&count| port.reading[count].is_some());
    match kind {
        _ if fabric.is_shut(id) => true,
        Kind::PauseStorm | Kind::CreditStall | Kind::PfcDeadlock => {
            moving && port.flow.hold.or(fabric.inflow(id).hold).is_some()
        }
        Kind::Congestion | Kind::EcmpImbalance => moving && port.queue.window.is_some(),
        Kind::LinkFlap | Kind::LinkDown => fabric.link_up(id).is_some() || counts(&[Count::Downs]),
        Kind::LinkErrors => {
            counts(&[Count::Crc, Count::Symbol, Count::Uncorrected, Count::FecBits, Count::FecCodewords])
        }
        Kind::LosslessDrops => counts(&[Count::IngressDrops, Count::QueueDrops]),
        Kind::LinkDegraded => port.flow.speed_bps.is_some() && fabric.link_up(id) != Some(false),
        _ => device.live,
    }
}
