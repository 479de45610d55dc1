//! Which ports belong in the picture of each kind of fault.

use fabricscope_model::{Affected, Incident, Kind, PortRef, Role, natural_order};
use fabricscope_pipeline::PortView;

use super::node::Node;
use crate::draw::measure::Place;
use crate::draw::text;
use crate::scene::{Scene, root_port};

/// A longer cycle is drawn as a tree.
const LONGEST_RING: usize = 12;
/// Beside the root.
const UPLINKS_DRAWN: usize = 3;
/// Without a group box, more would push the charts off the screen.
const NICS_DRAWN: usize = 3;

/// The ports that wait for each other in a deadlock, from the root on; `None` unless they are seen to close.
pub(crate) fn cycle(incident: &Incident) -> Option<Vec<&Affected>> {
    let root = root_port(incident).filter(|_| incident.kind == Kind::PfcDeadlock)?;
    let members = || incident.affected.iter().filter(|victim| victim.hops == 1);
    let mut ring = vec![members().find(|one| (&one.device, &one.port) == (&root.device, &root.port))?];
    while ring.len() <= LONGEST_RING {
        let next = &ring.last()?.paused_by.as_ref()?.device;
        if *next == root.device {
            return Some(ring).filter(|ring| ring.len() > 1);
        }
        ring.push(members().find(|one| one.device == *next && !ring.contains(one))?);
    }
    None
}

/// A device's cabled ports, each with its peer: those to switches first, and then by name.
pub(crate) fn neighbours<'a>(scene: &'a Scene<'_>, device: &str) -> Vec<(&'a PortView, &'a PortView)> {
    let own = scene.ports().filter(|(port, _)| *port.device == *device);
    let mut cabled: Vec<_> = own.filter_map(|(port, peer)| Some((port, peer?))).collect();
    cabled.sort_by_cached_key(|(port, peer)| {
        (!peer.reported, peer.role == Role::Host, natural_order(&port.port))
    });
    cabled
}

/// The uplinks of the root's switch, but for the root.
pub(crate) fn other_uplinks<'a>(
    scene: &'a Scene<'_>,
    incident: &Incident,
) -> Vec<(&'a PortView, &'a PortView)> {
    let mut uplinks = neighbours(scene, &incident.root.device);
    uplinks.retain(|(port, peer)| peer.tier > port.tier && Some(port.name()) != root_port(incident));
    uplinks
}

pub(super) fn root_node(scene: &Scene<'_>, incident: &Incident) -> Node {
    let root = &incident.root;
    let mut node = Node::new(scene, &root.device, root.port.as_ref());
    (node.is_root, node.href) = (true, scene.root_href(incident));
    node.facing = root.peer.clone().map(|peer| Place::new(scene, peer));
    if root.port.is_none() && matches!(incident.kind, Kind::DeviceDown | Kind::TelemetryLost) {
        node.place = scene.any_port(&root.device).map(|port| Place::new(scene, port));
    }
    node
}

pub(super) fn ring(scene: &Scene<'_>, incident: &Incident) -> Option<Vec<Node>> {
    let node = |(position, member): (usize, &Affected)| {
        let mut node = Node::new(scene, &member.device, Some(&member.port));
        node.is_root = position == 0;
        node.facing = member.paused_by.clone().map(|port| Place::new(scene, port));
        node
    };
    Some(cycle(incident)?.into_iter().enumerate().map(node).collect())
}

/// The switch, and its uplinks side by side.
pub(super) fn uplinks(scene: &Scene<'_>, incident: &Incident) -> Vec<Node> {
    let others = other_uplinks(scene, incident);
    let mut switch = Node::new(scene, &incident.root.device, None);
    switch.detail = text::count(others.len() + 1, "uplink");
    let towards = |mut node: Node, peer: Option<&str>| {
        node.name = std::mem::take(&mut node.detail);
        node.detail = peer.map(|peer| format!("to {}", text::short_device(peer, 15))).unwrap_or_default();
        node
    };
    let root = towards(root_node(scene, incident), incident.root.peer.as_ref().map(|peer| &*peer.device));
    let others = others.iter().take(UPLINKS_DRAWN);
    let others = others.map(|(port, peer)| towards(Node::of_port(scene, &port.name()), Some(&peer.device)));
    fan(switch, [root].into_iter().chain(others))
}

/// The root, the port that it is cabled to, and the one that the plan gives.
pub(super) fn miscabling(scene: &Scene<'_>, incident: &Incident) -> Vec<Node> {
    let view = root_port(incident).and_then(|root| scene.ends(&root.device, &root.port));
    let planned = view.and_then(|(end, _)| end.planned_peer.as_deref());
    let ends = [(incident.root.peer.as_ref(), "is cabled here"), (planned, "should be here")];
    let ends = ends.into_iter().filter_map(|(port, caption)| {
        let mut node = Node::of_port(scene, port?);
        node.caption = caption;
        Some(node)
    });
    fan(root_node(scene, incident), ends)
}

fn fan(first: Node, rest: impl Iterator<Item = Node>) -> Vec<Node> {
    [first].into_iter().chain(rest.zip(0..).map(|(node, row)| node.beside_the_first(row))).collect()
}

/// The ports that hang from the root in a tree.
pub(super) fn others(scene: &Scene<'_>, incident: &Incident) -> Vec<Affected> {
    let beside = |PortRef { device, port }: PortRef, host: bool| Affected {
        device,
        port,
        hops: 1,
        paused_by: root_port(incident),
        host,
    };
    // The far end of a congested port receives all that it can, and is held up by nothing.
    let peer = incident.root.peer.clone().filter(|_| incident.kind != Kind::Congestion);
    let mut others: Vec<_> = peer.map(|peer| beside(peer, false)).into_iter().collect();
    match incident.kind {
        Kind::TelemetryLost => {
            let all = neighbours(scene, &incident.root.device).into_iter();
            others.extend(all.map(|(_, peer)| beside(peer.name(), peer.role == Role::Host)));
        }
        Kind::UnexplainedLoss => {
            let nics = incident
                .evidence
                .iter()
                .filter_map(|one| Some(PortRef::new(one.device.clone(), one.port.clone()?)));
            others.extend(nics.take(NICS_DRAWN).map(|nic| beside(nic, false)));
        }
        _ => others.extend(incident.affected.iter().cloned()),
    }
    others
}
