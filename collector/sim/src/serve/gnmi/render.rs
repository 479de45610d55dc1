//! Turns selected leaves into notifications: typed leaves under a prefix, or JSON subtrees.

use std::collections::BTreeMap;

use fabricscope_proto::gnmi::typed_value::Value as Typed;
use fabricscope_proto::gnmi::{
    Decimal64, Encoding, Notification, Path, PathElem, ScalarArray, TypedValue, Update,
};
use serde_json::{Map, Value as Json, json};

use super::model::{Model, Quirk};
use super::select::{Instance, Selection, join};
use crate::serve::device::{At, Device};
use crate::serve::source::Datum;

/// Which values a round sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Round {
    /// All of them, before a sync.
    First,
    /// All of them, again.
    Sample,
    Changes,
}

/// How the answers of one call are written.
pub(super) struct Style {
    pub model: &'static Model,
    /// `Proto` for typed leaves.
    pub encoding: Encoding,
    /// The request's target, which every answer echoes.
    pub target: String,
}

/// A leaf's path below its container, its value, and since when it has had that value.
type Leaf = (&'static [PathElem], Datum, i64);

impl Style {
    pub fn render(&self, device: &Device, selections: &mut [Selection], round: Round) -> Vec<Notification> {
        let mut notifications = Vec::new();
        for selection in selections {
            device.read(selection.group.refresh, |at| {
                self.render_one(at, selection, round, &mut notifications)
            });
        }
        notifications
    }

    fn render_one(&self, at: At<'_>, selection: &mut Selection, round: Round, out: &mut Vec<Notification>) {
        let time = at.now.time.nanos();
        let (mut trees, mut deletes) = (BTreeMap::new(), Vec::new());
        let mut instances = std::mem::take(&mut selection.instances);
        for instance in &mut instances {
            let at = at.row(instance.row);
            if !at.has(selection.group.each) {
                if instance.seen.iter_mut().fold(false, |any, seen| seen.take().is_some() | any) {
                    match self.model.has(Quirk::Database) {
                        true => {
                            graft(&mut trees, &join(&instance.container, &[]), selection.depth, json!({}))
                        }
                        false => deletes.push(list_entry(&instance.container)),
                    }
                }
                continue;
            }
            let leaves = self.due(at, selection, instance, round);
            if self.encoding == Encoding::Proto {
                self.typed(&instance.container, leaves, time, out);
            } else {
                for (leaf, datum, _) in leaves {
                    graft(&mut trees, &join(&instance.container, leaf), selection.depth, self.json(datum));
                }
            }
        }
        selection.instances = instances;
        if !trees.is_empty() || !deletes.is_empty() {
            let updates = trees.into_iter().map(|(root, tree)| self.subtree(root, tree)).collect();
            out.push(Notification { delete: deletes, ..self.notification(time, Vec::new(), updates) });
        }
    }

    /// Reads one row and gives the leaves that this round sends.
    fn due(&self, at: At<'_>, selection: &Selection, instance: &mut Instance, round: Round) -> Vec<Leaf> {
        let time = at.now.time.nanos();
        let whole_rows = self.model.has(Quirk::Database);
        let omits_zeros = round == Round::Sample && self.model.has(Quirk::OmitsZeros);
        let (mut leaves, mut any_changed) = (Vec::new(), false);
        for (&(path, source), seen) in selection.leaves.iter().zip(&mut instance.seen) {
            let Some(datum) = source.read(at) else { continue };
            let (changed, since) = match seen {
                Some((old, since)) if *old == datum => (false, *since),
                None if matches!(datum, Datum::Count(0)) => (true, time - at.state.uptime.as_nanos() as i64),
                _ => (true, time),
            };
            if changed {
                *seen = Some((datum.clone(), since));
                any_changed = true;
            }
            let omitted = omits_zeros && datum == Datum::Count(0);
            if changed || whole_rows || (round != Round::Changes && !omitted) {
                leaves.push((&path[..], datum, since));
            }
        }
        if round == Round::Changes && !any_changed {
            leaves.clear();
        }
        leaves
    }

    fn typed(&self, container: &[PathElem], leaves: Vec<Leaf>, time: i64, out: &mut Vec<Notification>) {
        let by_last_change = self.model.has(Quirk::StampsLastChange);
        let mut stamps: BTreeMap<i64, Vec<Update>> = BTreeMap::new();
        for (leaf, datum, since) in leaves {
            let stamp = if by_last_change { since } else { time };
            stamps.entry(stamp).or_default().push(update(leaf.to_vec(), self.scalar(datum)));
        }
        for (stamp, mut updates) in stamps {
            let mut prefix = container.to_vec();
            if let (true, [Update { path: Some(path), .. }]) = (by_last_change, &mut updates[..]) {
                path.elem.splice(..0, prefix.drain(..));
            }
            out.push(self.notification(stamp, prefix, updates));
        }
    }

    fn notification(&self, timestamp: i64, elem: Vec<PathElem>, update: Vec<Update>) -> Notification {
        let needed = !elem.is_empty() || !self.target.is_empty();
        let prefix = needed.then(|| Path { elem, target: self.target.clone(), ..Path::default() });
        Notification { timestamp, prefix, update, ..Notification::default() }
    }

    fn scalar(&self, datum: Datum) -> Typed {
        match datum {
            Datum::Count(count) => Typed::UintVal(count),
            Datum::Number(number) => Typed::UintVal(number.into()),
            Datum::Real(real) if self.model.has(Quirk::Floats) => Typed::FloatVal(real as f32),
            Datum::Real(real) if self.model.has(Quirk::Decimals) => {
                Typed::DecimalVal(Decimal64 { digits: (real * 100.0).round() as i64, precision: 2 })
            }
            Datum::Real(real) => Typed::DoubleVal((real * 100.0).round() / 100.0),
            Datum::Flag(flag) => Typed::BoolVal(flag),
            Datum::Text(text) => Typed::StringVal(text.into_owned()),
            Datum::List(numbers) => {
                let element = |number: u32| TypedValue { value: Some(Typed::UintVal(number.into())) };
                Typed::LeaflistVal(ScalarArray { element: numbers.into_iter().map(element).collect() })
            }
        }
    }

    fn json(&self, datum: Datum) -> Json {
        let strings = self.model.has(Quirk::Database);
        match datum {
            Datum::Count(count) => count.to_string().into(),
            Datum::Number(number) if strings => number.to_string().into(),
            Datum::Number(number) => number.into(),
            Datum::Real(real) => format!("{real:.places$}", places = if strings { 4 } else { 2 }).into(),
            Datum::Flag(flag) => flag.into(),
            Datum::Text(text) => text.into(),
            Datum::List(numbers) => numbers.into(),
        }
    }

    fn subtree(&self, root: Root, tree: Json) -> Update {
        let value = match tree {
            Json::String(field) if self.model.has(Quirk::Database) => Typed::StringVal(field),
            tree if self.encoding == Encoding::JsonIetf => Typed::JsonIetfVal(tree.to_string().into_bytes()),
            tree => Typed::JsonVal(tree.to_string().into_bytes()),
        };
        update(root.into_iter().map(|(name, key)| PathElem { name, key }).collect(), value)
    }
}

fn update(elem: Vec<PathElem>, value: Typed) -> Update {
    let path = Some(Path { elem, ..Path::default() });
    Update { path, val: Some(TypedValue { value: Some(value) }), duplicates: 0 }
}

/// The innermost list entry that holds a container.
fn list_entry(container: &[PathElem]) -> Path {
    let length =
        container.iter().rposition(|elem| !elem.key.is_empty()).map_or(container.len(), |last| last + 1);
    Path { elem: container[..length].to_vec(), ..Path::default() }
}

/// The path of a JSON value, in a form that sorts.
type Root = Vec<(String, BTreeMap<String, String>)>;

/// Puts a value into the tree whose root is the first `depth` elements of its path.
fn graft(trees: &mut BTreeMap<Root, Json>, path: &[&PathElem], depth: usize, value: Json) {
    let (root, below) = path.split_at(depth.min(path.len()));
    let root = root.iter().map(|elem| (elem.name.clone(), elem.key.clone())).collect();
    let mut node = trees.entry(root).or_insert(Json::Null);
    for elem in below {
        node = &mut node[elem.name.as_str()];
        if !elem.key.is_empty() {
            node = entry_in(node, &elem.key);
        }
    }
    *node = value;
}

/// In JSON a list is an array, and an entry's keys are among its members. Rows come in order, so the entry is
/// the last one or a new one.
fn entry_in<'a>(list: &'a mut Json, keys: &BTreeMap<String, String>) -> &'a mut Json {
    let member = |value: &String| value.parse::<u32>().map_or_else(|_| value.as_str().into(), Json::from);
    let members: Map<String, Json> = keys.iter().map(|(key, value)| (key.clone(), member(value))).collect();
    let mut entries = if let Json::Array(entries) = list.take() { entries } else { Vec::new() };
    if !entries.last().is_some_and(|last| members.iter().all(|(key, value)| last[key] == *value)) {
        entries.push(members.into());
    }
    let last = entries.len() - 1;
    *list = entries.into();
    &mut list[last]
}
