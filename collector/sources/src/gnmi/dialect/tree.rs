//! A profile's paths as one tree, so that a device's path is matched an element at a time.
//!
//! A list is a node of its own, with its entries below it. A path that leaves a key out therefore stops at the list,
//! and nothing under it is credited to any port.

use std::cmp::Reverse;

use fabricscope_model::Signal;
use fabricscope_proto::gnmi::{Path, PathElem};

use super::action::{Action, Join};
use super::template::{Captures, Hole, Template, unqualified};
use crate::profile::Output;

pub(in crate::gnmi) type NodeId = u16;
pub(in crate::gnmi) const ROOT: NodeId = 0;

/// What becomes of the values at one path.
#[derive(Debug)]
pub(in crate::gnmi) struct Rule {
    pub(in crate::gnmi) action: Action,
    /// The placeholder that leads to the port; `None` for the device as a whole.
    pub(in crate::gnmi) owner: Option<Hole>,
    /// The placeholder that leads to the priority, queue or lane.
    pub(in crate::gnmi) index: Option<Hole>,
}

impl Rule {
    fn new(action: Action, holes: &[Hole]) -> Result<Self, String> {
        let only = |fits: fn(Hole) -> bool, what: &str| {
            let mut found = holes.iter().copied().filter(|&hole| fits(hole));
            match (found.next(), found.next()) {
                (first, None) => Ok(first),
                _ => Err(format!("two placeholders name the {what}")),
            }
        };
        let (owner, index) = (only(Hole::is_owner, "port")?, only(Hole::is_index, "index")?);
        let needs = |met: bool, what: &str| if met { Ok(()) } else { Err(format!("its path needs {what}")) };
        match &action {
            Action::Map(mapping) => {
                if let Output::Signal(signal) = mapping.to {
                    needs(owner.is_some(), "{port}, or another placeholder that leads to a port")?;
                    needs(
                        index.is_none() || signal.dimension().is_some(),
                        &format!("no index: {signal} has none"),
                    )?;
                }
            }
            Action::Join(Join::Hostname) => {}
            Action::Join(Join::Port) => needs(owner == Some(Hole::Alias), "{alias}")?,
            Action::Join(Join::Present) => needs(owner == Some(Hole::Module), "{module}")?,
            Action::Join(Join::QueueNumber) => needs(index == Some(Hole::Queue), "{queue}")?,
            Action::Join(_) => needs(owner == Some(Hole::Port), "{port}")?,
        }
        Ok(Self { action, owner, index })
    }

    pub(in crate::gnmi) fn is_cumulative(&self) -> bool {
        matches!(self.action.output(), Some(Output::Signal(signal)) if signal.is_cumulative())
    }

    /// Whether the value holds until it is replaced, so that a device may send it only when it changes.
    pub(in crate::gnmi) fn is_lasting(&self) -> bool {
        match self.action.output() {
            Some(Output::Signal(signal)) => {
                matches!(signal, Signal::LinkUp | Signal::AdminUp | Signal::SpeedBps)
            }
            Some(Output::Fact(_)) | None => true,
        }
    }
}

/// One element of a mapped path, as the profile writes it.
pub(in crate::gnmi) struct Element<'t> {
    pub(in crate::gnmi) name: &'t str,
    pub(in crate::gnmi) keys: &'t [(String, Template)],
}

#[derive(Debug, Default)]
pub(in crate::gnmi) struct Node {
    parent: NodeId,
    /// The element's name, as the profile writes it.
    name: String,
    children: Vec<(Template, NodeId)>,
    entries: Vec<(Vec<(String, Template)>, NodeId)>,
    /// The keys by which this list's entries are told apart; none unless it is a list.
    pub(in crate::gnmi) keys: Vec<String>,
    pub(in crate::gnmi) rule: Option<Rule>,
}

#[derive(Debug)]
pub(in crate::gnmi) struct Tree(Vec<Node>);

impl std::ops::Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.0[usize::from(id)]
    }
}

impl Tree {
    pub(super) fn new() -> Self {
        Self(vec![Node::default()])
    }

    pub(in crate::gnmi) fn rules(&self) -> impl Iterator<Item = (NodeId, &Rule)> {
        (ROOT..).zip(&self.0).filter_map(|(id, node)| Some((id, node.rule.as_ref()?)))
    }

    pub(super) fn insert(&mut self, path: &str, action: Action) -> Result<(), String> {
        let (mut at, mut holes) = (ROOT, Vec::new());
        for PathElem { name, key } in path.parse::<Path>().map_err(|error| error.to_string())?.elem {
            if !name.is_empty() {
                let template: Template = name.parse()?;
                holes.extend(template.holes());
                at = self.branch(at, template, |node| &mut node.children, Template::outline)?;
                self.0[usize::from(at)].name = name;
            }
            let keys = key.into_iter().map(|(key, value)| Ok((key, value.parse()?)));
            let keys: Vec<(String, Template)> = keys.collect::<Result<_, String>>()?;
            if !keys.is_empty() {
                holes.extend(keys.iter().flat_map(|(_, template)| template.holes()));
                let list = &mut self.0[usize::from(at)].keys;
                list.extend(keys.iter().map(|(key, _)| key.clone()));
                list.sort();
                list.dedup();
                let outline =
                    |keys: &Vec<(String, Template)>| keys.iter().map(|key| key.1.outline() + "\n").collect();
                at = self.branch(at, keys, |node| &mut node.entries, outline)?;
            }
        }
        match self.0[usize::from(at)].rule.replace(Rule::new(action, &holes)?) {
            None => Ok(()),
            Some(_) => {
                Err("it is mapped twice; to replace a line, write its table and key as the parent does"
                    .into())
            }
        }
    }

    /// Follows the edge `pattern` from a node, and makes it if need be.
    fn branch<P: PartialEq>(
        &mut self,
        from: NodeId,
        pattern: P,
        edges: impl Fn(&mut Node) -> &mut Vec<(P, NodeId)>,
        outline: impl Fn(&P) -> String,
    ) -> Result<NodeId, String> {
        let next = NodeId::try_from(self.0.len()).map_err(|_| "the profile has too many paths")?;
        let edges = edges(&mut self.0[usize::from(from)]);
        match edges.iter().find(|(other, _)| outline(other) == outline(&pattern)) {
            Some((same, node)) if *same == pattern => Ok(*node),
            Some(_) => {
                Err("another line has other keys or placeholders in the same place; write them alike".into())
            }
            None => {
                edges.push((pattern, next));
                self.0.push(Node { parent: from, ..Node::default() });
                Ok(next)
            }
        }
    }

    /// The child that an element's or a JSON member's name leads to.
    pub(in crate::gnmi) fn child<'t>(
        &self,
        at: NodeId,
        name: &'t str,
        captures: &mut Captures<'t>,
    ) -> Option<NodeId> {
        let fitting = self[at].children.iter().filter(|(template, _)| template.matches(name));
        let (template, child) = fitting.min_by_key(|(template, _)| Reverse(template.specificity()))?;
        template.capture(name, captures).then_some(*child)
    }

    /// The entry of a list that these keys lead to. A lone key fits under any name, since releases rename them.
    pub(in crate::gnmi) fn entry<'t>(
        &self,
        list: NodeId,
        keys: &[(&str, &'t str)],
        captures: &mut Captures<'t>,
    ) -> Option<NodeId> {
        let fit = |wanted: &[(String, Template)], captures: &mut Captures<'t>| {
            wanted.iter().all(|(name, template)| {
                let named =
                    |key: &&(&str, &str)| unqualified(key.0) == name || (wanted.len(), keys.len()) == (1, 1);
                template.capture(keys.iter().find(named).map_or("", |key| key.1), captures)
            })
        };
        let fitting = self[list].entries.iter().filter(|(wanted, _)| fit(wanted, &mut Vec::new()));
        let specificity =
            |wanted: &[(String, Template)]| wanted.iter().map(|key| key.1.specificity()).sum::<usize>();
        let (wanted, entry) = fitting.min_by_key(|(wanted, _)| Reverse(specificity(wanted)))?;
        // Entries that differ only in a key that the profile does not name must not overwrite each other.
        let unnamed =
            keys.iter().filter(|key| keys.len() > 1 && wanted.iter().all(|(name, _)| name != key.0));
        captures.extend(unnamed.map(|key| (Hole::Any, key.1)));
        fit(wanted, captures).then_some(*entry)
    }

    /// Whether `name` is the element's own. Some servers wrap a JSON value in the name of its path's last element.
    pub(in crate::gnmi) fn is_called(&self, at: NodeId, name: &str) -> bool {
        self.lineage(at)
            .map(|id| &self[id].name)
            .find(|own| !own.is_empty())
            .is_some_and(|own| own == unqualified(name))
    }

    /// A node and those above it, short of the root.
    pub(in crate::gnmi) fn lineage(&self, at: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(at), |&id| Some(self[id].parent)).take_while(|&id| id != ROOT)
    }

    /// The path to a node.
    pub(in crate::gnmi) fn elements(&self, at: NodeId) -> Vec<Element<'_>> {
        let (mut elements, mut keys) = (Vec::new(), &[][..]);
        for id in self.lineage(at) {
            match self[self[id].parent].entries.iter().find(|(_, entry)| *entry == id) {
                Some((of_entry, _)) => keys = of_entry,
                None => elements.push(Element { name: &self[id].name, keys: std::mem::take(&mut keys) }),
            }
        }
        elements.reverse();
        elements
    }

    /// Whether a node lies at or below a path, whatever the keys.
    pub(in crate::gnmi) fn is_under(&self, at: NodeId, path: &Path) -> bool {
        let names: Vec<_> =
            self.lineage(at).map(|id| &self[id].name).filter(|name| !name.is_empty()).collect();
        let mut names = names.into_iter().rev();
        path.elem.iter().all(|elem| names.next() == Some(&elem.name))
    }
}
