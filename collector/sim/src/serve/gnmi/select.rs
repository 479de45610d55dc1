//! Finds the leaves that a requested path names.

use fabricscope_proto::gnmi::{Path, PathElem};
use tonic::Status;

use super::model::{Group, Model, OPENCONFIG, Quirk};
use crate::serve::device::{At, Row};
use crate::serve::source::{Datum, Source};

/// The part of one group that one path names.
pub(super) struct Selection {
    pub group: &'static Group,
    pub leaves: Vec<&'static (Vec<PathElem>, Source)>,
    pub instances: Vec<Instance>,
    /// How many elements of a leaf's path the request spelled out. A JSON value holds the rest.
    pub depth: usize,
}

/// One row of a selection.
pub(super) struct Instance {
    pub row: Row,
    pub container: Vec<PathElem>,
    /// For each leaf, the value last seen and the time at which it was first seen.
    pub seen: Vec<Option<(Datum, i64)>>,
}

/// Selects what `prefix` and `path` name together, or refuses them as the platform would.
pub(super) fn select(
    model: &'static Model,
    at: At<'_>,
    prefix: &Path,
    path: &Path,
) -> Result<Vec<Selection>, Status> {
    let query: Vec<PathElem> = prefix.elem.iter().chain(&path.elem).cloned().collect();
    let space = space(model, prefix, path)?;
    let within = |group: &&Group| space.is_none_or(|space| space == group.space);
    let selections: Vec<Selection> =
        model.groups.iter().filter(within).filter_map(|group| select_in(group, at, &query)).collect();
    // A database table that does not exist is merely empty.
    if selections.is_empty()
        && !(model.has(Quirk::Database) && model.groups.iter().any(|group| within(&group)))
    {
        let path = Path { elem: query, ..Path::default() };
        return Err(Status::new(model.refusal, format!("this switch has no path {path}")));
    }
    Ok(selections)
}

/// The origin or database that a request is for; `None` for any.
fn space<'a>(model: &Model, prefix: &'a Path, path: &'a Path) -> Result<Option<&'a str>, Status> {
    if model.has(Quirk::Database) {
        return match prefix.target.as_str() {
            "" => Err(Status::unimplemented("the prefix's target must name a database")),
            database => Ok(Some(database)),
        };
    }
    Ok(match (prefix.origin.as_str(), path.origin.as_str()) {
        _ if model.has(Quirk::AnyOrigin) => None,
        ("", "") => Some(model.groups.first().map_or(OPENCONFIG, |group| group.space)),
        (origin, "") | ("", origin) => Some(origin),
        _ => return Err(Status::invalid_argument("the origin is set in both the prefix and a path")),
    })
}

fn select_in(group: &'static Group, at: At<'_>, query: &[PathElem]) -> Option<Selection> {
    let depth = query.iter().take_while(|elem| !matches!(elem.name.as_str(), "*" | "...")).count();
    let query = match &group.sensor {
        Some(sensor) if sensor.len() == query.len() && covers(query, &join(sensor, &[])) => &[],
        Some(_) => return None,
        None => query,
    };
    let leaves: Vec<_> =
        group.leaves.iter().filter(|leaf| covers(query, &join(&group.container, &leaf.0))).collect();
    // Keys lie in the container alone, so any one leaf tells whether the query names a row.
    let first = &leaves.first()?.0;
    let instance = |row| {
        let container: Vec<PathElem> = group.container.iter().map(|elem| filled(elem, at.row(row))).collect();
        covers(query, &join(&container, first)).then(|| Instance {
            row,
            container,
            seen: vec![None; leaves.len()],
        })
    };
    let instances = group.each.rows(at.state).into_iter().filter_map(instance).collect();
    Some(Selection { group, leaves, instances, depth })
}

pub(super) fn join<'a>(container: &'a [PathElem], leaf: &'a [PathElem]) -> Vec<&'a PathElem> {
    container.iter().chain(leaf).collect()
}

fn filled(template: &PathElem, at: At<'_>) -> PathElem {
    let key = template.key.iter().map(|(key, value)| (key.clone(), at.fill(value))).collect();
    PathElem { name: at.fill(&template.name), key }
}

/// Whether `path` is at or below `query`. What is still a template matches anything.
fn covers(query: &[PathElem], path: &[&PathElem]) -> bool {
    let Some((wanted, deeper)) = query.split_first() else { return true };
    if wanted.name == "..." {
        let rest = &query[query.iter().take_while(|elem| elem.name == "...").count()..];
        return (0..=path.len()).any(|skipped| covers(rest, &path[skipped..]));
    }
    let Some((elem, below)) = path.split_first() else { return false };
    let same = |wanted: &str, found: &str| wanted == "*" || wanted == found || found.contains('{');
    same(unqualified(&wanted.name), unqualified(&elem.name))
        && wanted.key.iter().all(|(key, value)| elem.key.get(key).is_some_and(|found| same(value, found)))
        && covers(deeper, below)
}

/// A name without its YANG module.
fn unqualified(name: &str) -> &str {
    match name.split_once(':') {
        Some((module, name)) if module.contains('-') => name,
        _ => name,
    }
}
