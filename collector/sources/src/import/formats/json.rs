//! The JSON of gnmic, as events or as notifications; of Telegraf; and of UFM's Fluentd plugin.

use std::sync::Arc;

use fabricscope_model::{Labels, Time};
use fabricscope_proto::gnmi::Path;
use serde_json::{Map, Value};

use super::path::{Branch, is_key_like, scalar};
use super::{line_protocol, stamp};
use crate::points::{Point, flattened};
use crate::profile::Raw;

type Object = Map<String, Value>;

/// The members of a UFM row that say whose it is.
const UFM_LABELS: [&str; 4] = ["node_guid", "port_guid", "port_num", "node_description"];

fn labels<'v>(members: impl IntoIterator<Item = (&'v String, &'v Value)>) -> Labels {
    let texts =
        members.into_iter().filter_map(|(name, value)| Some((flattened(name), scalar(value)?.into())));
    texts.filter(|(_, text): &(String, String)| !text.is_empty()).collect()
}

fn tags(message: &Object) -> Labels {
    message.get("tags").and_then(Value::as_object).map(labels).unwrap_or_default()
}

fn time(message: &Object) -> Option<Time> {
    let number = Raw::Text(&scalar(message.get("timestamp")?)?).count()?;
    stamp(number.try_into().ok()?)
}

/// gnmic numbers the entries of a list within a JSON value, as `queue.3/state`, and their keys are values beside them.
fn event(message: &Object, values: &Object, points: &mut Vec<Point>) {
    let root = Branch::root(tags(message), time(message));
    let is_position = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut keys = std::collections::BTreeMap::<&str, Vec<_>>::new();
    for (path, value) in values {
        if let Some(((entry, key), text)) = path.rsplit_once('/').zip(scalar(value)) {
            keys.entry(entry).or_default().extend(is_key_like(key).then_some((key, text)));
        }
    }
    for (path, value) in values {
        let (mut branch, mut end) = (root.clone(), 0);
        for element in path.split('/') {
            end += element.len();
            branch = match element.rsplit_once('.').filter(|(_, position)| is_position(position)) {
                Some((list, _)) if end < path.len() => {
                    let of_entry = keys.get(&path[..end]).into_iter().flatten();
                    of_entry.fold(branch.child(list), |entry, (key, text)| entry.with_key(key, text))
                }
                _ if element.ends_with(':') => branch,
                _ => branch.child(element),
            };
            end += 1;
        }
        branch.add(value, points);
    }
}

fn notification(message: &Object, updates: &[Value], points: &mut Vec<Point>) -> Result<(), String> {
    let path = |text: Option<&Value>| {
        let text = text.and_then(Value::as_str).unwrap_or_default();
        let after_origin = text.split_once(":/").filter(|(origin, _)| !origin.contains(['/', '[']));
        let path = after_origin.map_or(text, |(_, path)| path).parse::<Path>();
        path.map(|path| path.elem).map_err(|error| format!("{text:?} is no path: {error}"))
    };
    let of_source =
        message.iter().filter(|(name, _)| ["source", "subscription-name"].contains(&name.as_str()));
    let prefix = Branch::root(labels(of_source), time(message)).follow(&path(message.get("prefix"))?);
    for update in updates {
        let branch = prefix.follow(&path(update.get("Path"))?);
        let values = update.get("values").and_then(Value::as_object).into_iter().flatten();
        values.for_each(|(_, value)| branch.add(value, points));
    }
    Ok(())
}

fn row(measurement: &str, fields: &Object, labels: Labels, stamp: Option<Time>, points: &mut Vec<Point>) {
    let labels = Arc::new(labels);
    points.extend(fields.iter().filter_map(|(field, value)| {
        let value =
            value.as_bool().map(|flag| u8::from(flag).to_string().into()).or_else(|| scalar(value))?;
        Some(Point { name: line_protocol::name(measurement, field), labels: labels.clone(), value, stamp })
    }));
}

/// Adds the points of one JSON document.
pub(in crate::import) fn points(document: &Value, found: &mut Vec<Point>) -> Result<(), String> {
    const UNKNOWN: &str = "its JSON is not a gnmic event or notification, nor a Telegraf metric";
    let message = match document {
        Value::Array(messages) => return messages.iter().try_for_each(|message| points(message, found)),
        other => other.as_object().ok_or(UNKNOWN)?,
    };
    let has = |name| message.contains_key(name);
    match ["metrics", "fields", "values", "updates"].map(|name| message.get(name)) {
        [Some(batch @ Value::Array(_)), ..] | [_, _, Some(batch @ Value::Array(_)), _] => {
            points(batch, found)?
        }
        [_, Some(Value::Object(fields)), ..] => {
            let measurement = message.get("name").and_then(Value::as_str).unwrap_or_default();
            row(measurement, fields, tags(message), time(message), found);
        }
        [_, _, Some(Value::Object(values)), _] => event(message, values, found),
        [.., Some(Value::Array(updates))] => notification(message, updates, found)?,
        _ if has("node_guid") => {
            let whose = labels(message.iter().filter(|(name, _)| UFM_LABELS.contains(&name.as_str())));
            row("ufm", message, whose, time(message), found);
        }
        _ if has("deletes") || has("sync-response") || has("tags") || has("source") => {}
        _ => return Err(UNKNOWN.into()),
    }
    Ok(())
}
