//! Pause whose source is out of sight.

use fabricscope_model::{Signal, Time, Unobserved};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, link_name, on_priority, percent};
use super::storm::{blocked_share, kind, sees_its_egress};
use crate::fabric::{DeviceId, Fabric, PortId};
use crate::seconds;

/// Stalled ports that lead to where nothing is monitored. They are one incident, and only while no known
/// source or congestion could be behind them. `stormed_at` is when a storm last had a source.
pub(super) fn detect(fabric: &Fabric, memories: &Memories, stormed_at: Option<Time>) -> Option<Finding> {
    let stall = |id: PortId| &memories[id].pressure.stall;
    let leads_out_of_sight = |id: PortId| {
        let unseen =
            |peer: PortId| !fabric.device_of(peer).is_host && !sees_its_egress(fabric, fabric[peer].device);
        let wait = || fabric.settings(id).pause.stalled_seconds + 2.0 + fabric.link_pace(id);
        stall(id).is_on() && stall(id).lasted(wait()) && fabric[id].peer.is_none_or(unseen)
    };
    let ports: Vec<_> = fabric.ports().map(|(id, _)| id).filter(|&id| leads_out_of_sight(id)).collect();
    // The pause comes from a device that is itself held up by none, if there is one.
    let passes_on =
        |id: PortId| fabric[id].peer.is_some_and(|peer| blocked_share(fabric, memories, peer, 3.0) > 0.5);
    let &first = ports.iter().min_by_key(|&&id| (passes_on(id), stall(id).since))?;
    let explained = stormed_at.is_some_and(|at| fabric.age(at) <= 10.0 + 2.0 * fabric.link_pace(first))
        || fabric.ports().any(|(id, _)| memories[id].queue.is_backed_up());
    if explained || stall(first).last != fabric.now {
        return None;
    }

    let (root, flow) = (fabric[first].peer.unwrap_or(first), &fabric[first].flow);
    let mut finding = Finding::at_port(fabric, kind(flow), Cause::Unknown, root)
        .one_a_fabric()
        .during(stall(first), fabric.settings(first).pause.quiet_seconds)
        .graded(true, true);
    finding.priority = flow.priority();
    let text = format!("{} was held {} of the time", fabric.name(first), percent(flow.ratio()));
    finding.measure(fabric, first, "paused_ratio", flow.ratio(), text);
    let source = if let Some(host) = hung_host(fabric, stall(first).since, fabric.link_pace(first)) {
        let nics = &fabric[host].ports;
        (finding.device, finding.port) = (host, (nics.len() == 1).then(|| nics[0]));
        finding.lacks(
            fabric,
            nics[0],
            Signal::PfcTxFrames,
            "the pause that it may be sending cannot be seen",
        );
        format!(", most likely by {}, which stopped reporting just then", fabric[host].name)
    } else if root == first {
        let name = fabric.name(root);
        let text = format!("The peer of {name} is in neither LLDP nor the cabling file");
        finding.unobserved.push(Unobserved {
            device: name.device,
            port: Some(name.port),
            signal: None,
            text,
        });
        " by a source at or beyond its peer".into()
    } else {
        finding.lacks(fabric, root, Signal::PfcRxFrames, "the pause cannot be followed further");
        let sharing =
            ports.iter().filter(|&&id| fabric.peer_of(id).is_some_and(|peer| peer.device == finding.device));
        finding.port = finding.port.filter(|_| sharing.count() == 1 && !fabric.device_of(first).is_host);
        format!(" by a source at or beyond {}", fabric[finding.device].name)
    };
    finding.headline =
        format!("{} is stalled{}{source}", link_name(fabric, first), on_priority(finding.priority));
    finding.trace_victims(fabric, &ports, 1);
    Some(finding)
}

/// The one host that fell silent just before a stall, where no switch can vouch for it: a hung NIC often takes
/// its host's agent with it.
fn hung_host(fabric: &Fabric, onset: Time, pace: f32) -> Option<DeviceId> {
    let mut silent = fabric.devices().filter(|&(id, device)| {
        let just_before =
            |at: Time| at <= onset + crate::duration(pace) && seconds(at, onset) <= 15.0 + 2.0 * pace;
        let unwatched = fabric.ports_of(id).all(|(port, _)| fabric.inflow(port).hold.is_none());
        device.is_host
            && !device.live
            && !device.ports.is_empty()
            && device.heard_at.is_some_and(just_before)
            && unwatched
    });
    silent.next().filter(|_| silent.next().is_none()).map(|(id, _)| id)
}
