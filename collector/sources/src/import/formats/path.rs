//! A gNMI path and its value, flattened as gnmic does it: the keys become labels, and each leaf a point.

use std::sync::Arc;

use fabricscope_model::{Labels, Time};
use fabricscope_proto::gnmi::PathElem;
use serde_json::{Map, Value};

use crate::points::{Point, flattened};

/// An element without its origin or module. In SONiC's `Ethernet0:3`, the colon stands before a queue.
fn without_module(element: &str) -> &str {
    let is_name = |rest: &&str| rest.is_empty() || rest.starts_with(char::is_alphabetic);
    element.rsplit_once(':').map(|(_, rest)| rest).filter(is_name).unwrap_or(element)
}

pub(super) fn without_modules(path: &str) -> String {
    path.split('/').map(without_module).collect::<Vec<_>>().join("/")
}

/// A value that is no object or list, as text.
pub(super) fn scalar(value: &Value) -> Option<Box<str>> {
    match value {
        Value::String(text) => Some(text.as_str().into()),
        Value::Number(number) => Some(Point::number(number.to_string().trim_end_matches(".0"))),
        Value::Bool(flag) => Some(flag.to_string().into()),
        Value::Array(items) => {
            let texts = items.iter().map(|item| scalar(item).filter(|_| !item.is_array()));
            Some(texts.collect::<Option<Vec<_>>>()?.join(",").into())
        }
        Value::Null | Value::Object(_) => None,
    }
}

/// A place in a device's tree.
#[derive(Clone)]
pub(super) struct Branch {
    name: String,
    labels: Arc<Labels>,
    stamp: Option<Time>,
}

impl Branch {
    pub(super) fn root(labels: Labels, stamp: Option<Time>) -> Self {
        Self { name: String::new(), labels: Arc::new(labels), stamp }
    }

    pub(super) fn child(&self, element: &str) -> Self {
        let slash = if element.is_empty() { "" } else { "/" };
        Self { name: format!("{}{slash}{}", self.name, without_module(element)), ..self.clone() }
    }

    pub(super) fn with_key(mut self, key: &str, value: &str) -> Self {
        let list = self.name.rsplit('/').next().unwrap_or_default();
        Arc::make_mut(&mut self.labels)
            .insert(flattened(&format!("{list}_{}", without_module(key))), value.into());
        self
    }

    pub(super) fn follow(&self, elements: &[PathElem]) -> Self {
        elements.iter().fold(self.clone(), |branch, PathElem { name, key }| {
            key.iter().fold(branch.child(name), |branch, (key, value)| branch.with_key(key, value))
        })
    }

    pub(super) fn point(&self, value: Box<str>) -> Point {
        Point { name: self.name.as_str().into(), labels: self.labels.clone(), value, stamp: self.stamp }
    }

    /// Adds a point for each leaf of a JSON value.
    pub(super) fn add(&self, value: &Value, points: &mut Vec<Point>) {
        match (scalar(value), value) {
            (Some(text), _) => points.push(self.point(text)),
            (None, Value::Object(members)) => self.add_members(members, points),
            (None, Value::Array(entries)) => {
                for entry in entries.iter().filter_map(Value::as_object) {
                    // A list's keys are among the plain members of each entry.
                    let keys = entry.iter().filter_map(|(key, value)| Some((key, scalar(value)?)));
                    let keys = keys.filter(|(key, _)| is_key_like(key));
                    keys.fold(self.clone(), |entry, (key, value)| entry.with_key(key, &value))
                        .add_members(entry, points);
                }
            }
            (None, _) => {}
        }
    }

    fn add_members(&self, members: &Map<String, Value>, points: &mut Vec<Point>) {
        members.iter().for_each(|(name, value)| self.child(name).add(value, points));
    }
}

/// Whether a member may be a key. A counter taken for one would make a new series with each value.
pub(super) fn is_key_like(member: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["name", "id", "index", "priority", "number", "severity", "type", "boundary", "max"];
    let member = member.to_ascii_lowercase();
    ENDINGS.iter().any(|ending| member.ends_with(ending))
}
