//! An incident as boxes and lines: each kind in its own shape, each box with the reading that tells of that kind.

mod layout;
mod node;
mod shapes;
mod tree;

use askama::Template;
use fabricscope_model::{FactKey, Incident, Kind, PortRef, Time};

use self::layout::{BOX_HEIGHT, BOX_WIDTH, Layout};
use self::node::Node;
pub(crate) use self::shapes::{cycle, neighbours, other_uplinks};
use super::catalogue::{self, PAUSE_RECEIVED, PAUSE_SENT, SENT, is_found_by_probes};
use super::traces::Traces;
use crate::scene::Scene;

#[derive(Template)]
#[template(path = "picture.html")]
pub(crate) struct Picture {
    heading: &'static str,
    hint: &'static str,
    nodes: Vec<Node>,
    is_ring: bool,
    /// The step shown.
    pub step: usize,
}

/// Whether the fault travels from port to port as pause, or as a lack of credits.
pub(crate) fn spreads(kind: Kind) -> bool {
    matches!(kind, Kind::PauseStorm | Kind::PfcDeadlock | Kind::Congestion | Kind::CreditStall)
}

/// The setting that a mismatch is about, and its name in a box.
fn setting(incident: &Incident) -> Option<(FactKey, &'static str)> {
    match (incident.kind, incident.cause.as_str()) {
        (Kind::ConfigMismatch, "mtu") => Some((FactKey::Mtu, "MTU")),
        (Kind::ConfigMismatch, "pfc_priorities") => Some((FactKey::PfcPriorities, "PFC on")),
        (Kind::ConfigMismatch, "firmware") => Some((FactKey::Firmware, "runs")),
        _ => None,
    }
}

impl Picture {
    pub fn new(scene: &Scene<'_>, incident: &Incident) -> Self {
        let ring = shapes::ring(scene, incident);
        let is_ring = ring.is_some();
        let shared = if incident.cause == "unknown" { "" } else { "and what their paths share" };
        let (heading, hint) = match incident.kind {
            _ if is_ring => ("The cycle", "each port waits for the next switch"),
            Kind::CreditStall => ("Credit tree", "each box holds up those to its right"),
            kind if spreads(kind) => ("Pause tree", "each box holds up those to its right"),
            Kind::EcmpImbalance => ("The switch's uplinks", ""),
            Kind::Miscabled => ("The cable, and the plan", ""),
            Kind::UnexplainedLoss => ("The NICs that miss packets", "and what they share"),
            Kind::SilentLoss => ("The hosts that lose probes", shared),
            Kind::HighLatency => ("The hosts whose probes are slow", shared),
            _ if incident.root.port.is_none() => ("The device, and its neighbours", ""),
            _ => ("Both ends of the link", ""),
        };
        let nodes = ring.unwrap_or_else(|| match incident.kind {
            Kind::EcmpImbalance => shapes::uplinks(scene, incident),
            Kind::Miscabled => shapes::miscabling(scene, incident),
            _ => tree::grow(scene, incident, &shapes::others(scene, incident)),
        });
        Self { heading, hint, nodes, is_ring, step: 0 }
    }

    /// The ports whose history it shows.
    pub fn ports(&self) -> impl Iterator<Item = PortRef> {
        self.nodes.iter().flat_map(Node::ports)
    }

    /// Gives each box its readings. Of the steps in which the trouble is widest, returns the nearest to its detection.
    pub fn animate(&mut self, incident: &Incident, traces: &Traces, now: Time) -> usize {
        let axis = traces.axis;
        let during = axis.steps_in(incident.started_at, incident.ended_at.unwrap_or(now));
        for node in &mut self.nodes {
            let is_held = !node.is_root || incident.kind == Kind::PfcDeadlock;
            let has_probes = node.place.as_ref().is_some_and(|place| traces.has_probes(&place.port));
            match incident.kind {
                // A switch's own readings show nothing of such a fault.
                kind if is_found_by_probes(kind) && node.is_root && !has_probes => {
                    node.caption = "on the bad paths";
                    node.mark(axis.steps, &during);
                }
                kind if kind == Kind::Miscabled || node.place.is_none() => node.mark(axis.steps, &during),
                kind if !spreads(kind) => {
                    node.show_evidence(traces, catalogue::evidence(incident), &during);
                    setting(incident)
                        .into_iter()
                        .for_each(|setting| node.show_setting(traces, setting, &during));
                }
                _ if is_held => node.show_pause(traces, "paused", PAUSE_RECEIVED, Some(PAUSE_SENT)),
                Kind::Congestion => node.show_pause(traces, "sending", SENT, None),
                _ => node.show_pause(traces, "pausing", PAUSE_SENT, Some(PAUSE_RECEIVED)),
            }
        }
        let detected = axis.step_of(incident.detected_at);
        let trouble = |step: usize| self.nodes.iter().map(|node| node.trouble(step)).sum::<usize>();
        let rank = |&step: &usize| (trouble(step), std::cmp::Reverse(step.abs_diff(detected)));
        during.max_by_key(rank).unwrap_or(detected)
    }

    /// Whether it would say no more than the root's name does.
    pub fn is_bare(&self) -> bool {
        matches!(&self.nodes[..], [only] if only.readout.0.is_empty())
    }

    /// For a wide screen and for a narrow one, each with its style; a ring fits both.
    fn layouts(&self) -> Vec<(&'static str, Layout)> {
        match self.is_ring {
            true => vec![("ring", Layout::ring(self.nodes.len()))],
            false => vec![("wide", Layout::spread(&self.nodes)), ("narrow", Layout::indented(&self.nodes))],
        }
    }
}
