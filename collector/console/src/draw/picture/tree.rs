//! The root on the left, and to its right the devices that each one affects.

use std::collections::{BTreeMap, HashSet};

use fabricscope_model::{Affected, Incident, Name, natural_order};

use super::node::{BOX_CHARACTERS, Node};
use super::shapes::root_node;
use crate::draw::measure::Place;
use crate::draw::text;
use crate::scene::Scene;

/// Branches past this many are drawn as one, so that the tree fits a screen on any fabric.
const BRANCHES: usize = 4;
const MOST_COLUMNS: usize = 12;

struct Tree<'a> {
    scene: &'a Scene<'a>,
    /// Each device's nearest affected port, by the device that pauses it.
    victims: BTreeMap<&'a Name, Vec<&'a Affected>>,
    nodes: Vec<Node>,
    rows: usize,
}

/// The boxes of the root and of `others`, each before those that hang from it.
pub(super) fn grow(scene: &Scene<'_>, incident: &Incident, others: &[Affected]) -> Vec<Node> {
    let root = &incident.root.device;
    let mut tree = Tree { scene, victims: BTreeMap::new(), nodes: Vec::new(), rows: 0 };
    let mut placed = HashSet::from([root]);
    let mut nearest_first: Vec<_> = others.iter().collect();
    nearest_first.sort_by_key(|victim| victim.hops);
    for victim in nearest_first {
        let parent = victim.paused_by.as_ref().map(|by| &by.device).filter(|by| placed.contains(by));
        if placed.insert(&victim.device) {
            tree.victims.entry(parent.unwrap_or(root)).or_default().push(victim);
        }
    }
    tree.place(root_node(scene, incident), &[root], BRANCHES);
    tree.nodes
}

impl Tree<'_> {
    /// Places `node`, which stands for `devices`, and everything that they hold up.
    fn place(&mut self, mut node: Node, devices: &[&Name], branches: usize) {
        let (position, column) = (self.nodes.len(), node.column);
        node.row = self.rows;
        self.nodes.push(node);
        let mut held: Vec<_> =
            devices.iter().filter_map(|device| self.victims.get(device)).flatten().copied().collect();
        held.sort_by_cached_key(|victim| {
            (!self.victims.contains_key(&victim.device), natural_order(&victim.device))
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
            let mut child = self.node_of(group);
            (child.parent, child.column) = (Some(position), column + 1);
            let devices: Vec<_> = group.iter().map(|victim| &victim.device).collect();
            self.place(child, &devices, branches);
        }
    }

    fn node_of(&self, group: &[&Affected]) -> Node {
        let first = group[0];
        let mut node = Node::new(self.scene, &first.device, Some(&first.port));
        node.facing = first.paused_by.clone().map(|port| Place::new(self.scene, port));
        if group.len() > 1 {
            node.detail = format!("e.g. {}", text::short_device(&first.device, BOX_CHARACTERS - 5));
            node.name = text::count(group.len(), if first.host { "host" } else { "switch" });
            node.several = true;
        }
        node
    }
}
