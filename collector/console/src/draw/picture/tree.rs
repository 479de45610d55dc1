//! The pause tree: the root on the left, and to its right the devices that each one holds up.

use std::collections::{BTreeMap, HashSet};

use askama::Template;
use fabricscope_model::{Affected, Incident, Kind, Name, PortRef, natural_order};

use super::chart::Readout;
use super::measure::{self, Choice, Unit, choose};
use super::text;
use super::traces::Traces;
use crate::scene::{Href, Mark, Scene, root_port};

const COLUMN: usize = 184;
const ROW: usize = 66;
const INDENT: usize = 26;
const BOX_WIDTH: usize = 152;
const BOX_HEIGHT: usize = 56;
const BOX_CHARACTERS: usize = 18;
/// Branches past this many are drawn as one, so that the tree fits a screen on any fabric.
const BRANCHES: usize = 4;
const MOST_COLUMNS: usize = 12;

#[derive(Template)]
#[template(path = "tree.html")]
pub(crate) struct Tree {
    kind: Kind,
    nodes: Vec<Node>,
    rows: usize,
    /// The step shown.
    pub step: usize,
}

struct Node {
    name: String,
    detail: String,
    /// The port whose readings the node shows, and the one that faces it.
    port: Option<PortRef>,
    facing: Option<PortRef>,
    href: Href,
    parent: Option<usize>,
    column: usize,
    row: usize,
    several: bool,
    readout: Readout,
    /// A digit for each step: 0 unknown, 1 calm, 2 troubled, 3 badly so.
    levels: String,
}

/// Where each node lies, and the elbow from its parent to it.
struct Layout {
    width: usize,
    height: usize,
    corners: Vec<(usize, usize)>,
    edges: Vec<Option<String>>,
}

/// Each device's nearest affected port, by the device that pauses it.
type Victims<'a> = BTreeMap<&'a Name, Vec<&'a Affected>>;

/// Whether the fault travels from port to port as pause, or as a lack of credits.
pub(crate) fn spreads(kind: Kind) -> bool {
    matches!(kind, Kind::PauseStorm | Kind::PfcDeadlock | Kind::Congestion | Kind::CreditStall)
}

impl Tree {
    pub fn new(scene: &Scene<'_>, incident: &Incident) -> Self {
        let root = &incident.root;
        // The far end of a congested port receives all that it can, and is held up by nothing.
        let peer = root.peer.as_ref().filter(|_| incident.kind != Kind::Congestion).map(|peer| Affected {
            device: peer.device.clone(),
            port: peer.port.clone(),
            hops: 1,
            paused_by: root_port(incident),
            host: false,
        });
        let mut placed = HashSet::from([&root.device]);
        let mut victims = Victims::new();
        let mut nearest_first: Vec<_> = peer.iter().chain(&incident.affected).collect();
        nearest_first.sort_by_key(|victim| victim.hops);
        for victim in nearest_first {
            let parent = victim.paused_by.as_ref().map(|by| &by.device).filter(|by| placed.contains(by));
            if placed.insert(&victim.device) {
                victims.entry(parent.unwrap_or(&root.device)).or_default().push(victim);
            }
        }

        let mut tree = Self { kind: incident.kind, nodes: Vec::new(), rows: 0, step: 0 };
        let node = Node::new(scene, &root.device, root.port.as_ref(), root.peer.clone());
        tree.grow(scene, &victims, node, &[&root.device], BRANCHES);
        tree
    }

    /// Places `node`, which stands for `devices`, and everything that they hold up.
    fn grow(
        &mut self,
        scene: &Scene<'_>,
        victims: &Victims<'_>,
        node: Node,
        devices: &[&Name],
        branches: usize,
    ) {
        let (position, column) = (self.nodes.len(), node.column);
        self.nodes.push(Node { row: self.rows, ..node });
        let mut held: Vec<_> =
            devices.iter().filter_map(|device| victims.get(device)).flatten().copied().collect();
        held.sort_by_cached_key(|victim| {
            (!victims.contains_key(&victim.device), natural_order(&victim.device))
        });
        let (hosts, switches): (Vec<_>, Vec<_>) = held.into_iter().partition(|victim| victim.host);
        let alone = if switches.len() <= branches { switches.len() } else { branches - 1 };
        let mut groups: Vec<_> = switches[..alone].chunks(1).chain([&switches[alone..]]).collect();
        groups.retain(|group| !group.is_empty());
        let branches = (branches / groups.len().max(1)).max(1);
        groups.extend((!hosts.is_empty()).then_some(&hosts[..]));
        if groups.is_empty() || column + 1 == MOST_COLUMNS {
            self.rows += 1;
            return;
        }
        for group in groups {
            let first = group[0];
            let mut child = Node::new(scene, &first.device, Some(&first.port), first.paused_by.clone());
            if group.len() > 1 {
                child.detail = format!("e.g. {}", text::tail(&first.device, BOX_CHARACTERS - 5));
                child.name = text::count(group.len(), if first.host { "host" } else { "switch" });
                child.several = true;
            }
            let devices: Vec<_> = group.iter().map(|victim| &victim.device).collect();
            self.grow(
                scene,
                victims,
                Node { parent: Some(position), column: column + 1, ..child },
                &devices,
                branches,
            );
        }
    }

    /// The ports whose history the tree shows.
    pub fn ports(&self) -> impl Iterator<Item = PortRef> {
        self.nodes.iter().flat_map(|node| node.port.iter().chain(&node.facing)).cloned()
    }

    /// Gives each node its readings. Returns the first step in which the trouble is at its widest.
    pub fn animate(&mut self, traces: &Traces) -> Option<usize> {
        use measure::{LINK_STATE, PAUSE_RECEIVED, PAUSE_SENT, SENT};
        for node in &mut self.nodes {
            let (verb, own, facing) = match self.kind {
                kind if !spreads(kind) => ("link", LINK_STATE, Some(LINK_STATE)),
                kind if node.parent.is_some() || kind == Kind::PfcDeadlock => {
                    ("paused", PAUSE_RECEIVED, Some(PAUSE_SENT))
                }
                Kind::Congestion => ("sending", SENT, None),
                _ => ("pausing", PAUSE_SENT, Some(PAUSE_RECEIVED)),
            };
            node.animate(traces, verb, own, facing);
        }
        let trouble = |step: usize| {
            let levels = self.nodes.iter().filter_map(|node| node.levels.as_bytes().get(step));
            levels.map(|level| usize::from(level.saturating_sub(b'1'))).sum::<usize>()
        };
        (0..traces.axis.steps).rev().max_by_key(|&step| trouble(step)).filter(|&step| trouble(step) > 0)
    }

    pub fn is_lone(&self) -> bool {
        self.nodes.len() == 1
    }

    /// The tree spread out to the right, or for a phone as an indented list.
    fn layout(&self, narrow: &bool) -> Layout {
        let corner = |(position, node): (usize, &Node)| match narrow {
            true => (node.column * INDENT, position * ROW),
            false => (node.column * COLUMN, node.row * ROW),
        };
        let corners: Vec<_> = self.nodes.iter().enumerate().map(corner).collect();
        let edge = |(node, (x, y)): (&Node, &(usize, usize))| {
            let ((left, top), bend, middle) =
                (corners[node.parent?], (COLUMN - BOX_WIDTH) / 2, BOX_HEIGHT / 2);
            Some(match narrow {
                true => format!("M{} {}V{}H{x}", left + INDENT / 2, top + BOX_HEIGHT, y + middle),
                false => format!("M{} {}h{bend}V{}H{x}", left + BOX_WIDTH, top + middle, y + middle),
            })
        };
        let (right, bottom) = corners.iter().fold((0, 0), |far, &(x, y)| (x.max(far.0), y.max(far.1)));
        let edges = self.nodes.iter().zip(&corners).map(edge).collect();
        Layout { width: right + BOX_WIDTH + 10, height: bottom + ROW + 2, corners, edges }
    }
}

impl Node {
    fn new(scene: &Scene<'_>, device: &Name, port: Option<&Name>, facing: Option<PortRef>) -> Self {
        Self {
            name: text::tail(device, BOX_CHARACTERS - 2),
            detail: match port {
                Some(number) if number.parse::<u32>().is_ok() => format!("port {number}"),
                Some(name) => text::tail(name, BOX_CHARACTERS),
                None => "whole device".into(),
            },
            port: port.map(|port| PortRef::new(device.clone(), port.clone())),
            facing,
            href: scene.place_href(device, port.map(|port| &**port)),
            parent: None,
            column: 0,
            row: 0,
            several: false,
            readout: Readout(Vec::new()),
            levels: String::new(),
        }
    }

    /// Shows the port's own reading, or failing that the same thing as the far end saw it.
    fn animate(&mut self, traces: &Traces, verb: &str, own: Choice, facing: Option<Choice>) {
        let read = |choice: Choice, port: &Option<PortRef>| {
            choose(choice, traces, port.as_ref()?, None)
                .map(|(position, cells)| (position, choice[position].unit, cells))
        };
        let readings =
            read(own, &self.port).into_iter().chain(facing.and_then(|facing| read(facing, &self.facing)));
        let known = |cells: &[Option<f64>]| cells.iter().flatten().count() * 10 / cells.len().max(1);
        let Some((_, unit, cells)) =
            readings.min_by_key(|(position, _, cells)| (*position, 10 - known(cells)))
        else {
            return;
        };
        let peak = cells.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
        let level = |value: f64| match Mark::of_pause(match unit {
            Unit::State => 1.0 - value,
            Unit::Share | Unit::Load => value,
            // A count of frames says that there is pause, not for how long.
            _ if self.parent.is_some() => value / peak / 4.0,
            _ => value / peak,
        }) {
            Mark::Stalled => '3',
            Mark::Paused => '2',
            _ => '1',
        };
        self.levels = cells.iter().map(|cell| cell.map_or('0', level)).collect();
        self.readout = Readout::new(&cells, |value| match unit {
            Unit::Rate => format!("{} pauses/s", text::scaled(value, "")),
            Unit::Ticks if self.parent.is_none() => format!("peer waits {}", unit.show(value)),
            Unit::Ticks => format!("waits {}", unit.show(value)),
            _ => format!("{verb} {}", unit.show(value)),
        });
    }

    fn level(&self, step: &usize) -> &str {
        self.levels.get(*step..=*step).unwrap_or("0")
    }
}
