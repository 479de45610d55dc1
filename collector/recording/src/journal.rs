//! The incidents as they were raised: one JSON line a change. An id's last line holds.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fabricscope_model::{Incident, Time};

use crate::{Error, Result, lines};

fn path(dir: &Path) -> PathBuf {
    dir.join("incidents.jsonl")
}

/// The last state of each incident, in order of detection, and the lines that are damaged.
pub(crate) fn read(dir: &Path) -> Result<(Vec<Incident>, Vec<Error>)> {
    let mut latest = BTreeMap::new();
    let damage = lines::read(&path(dir), "one change of an incident", |incident: Incident| {
        latest.insert(incident.id.clone(), incident);
    })?;
    let mut incidents: Vec<Incident> = latest.into_values().collect();
    incidents.sort_by_key(|incident| incident.detected_at);
    Ok((incidents, damage))
}

/// Appends changes, and returns once they are on the disk.
pub(crate) fn append<'a>(dir: &Path, changes: impl IntoIterator<Item = &'a Incident>) -> io::Result<()> {
    lines::append(&path(dir), changes)
}

/// Keeps one line an incident, and none for those that ended before `cutoff`.
pub(crate) fn compact(dir: &Path, cutoff: Time) -> io::Result<()> {
    let (incidents, _) = read(dir).map_err(io::Error::other)?;
    let kept = incidents.iter().filter(|incident| incident.ended_at.is_none_or(|end| end >= cutoff));
    lines::replace(&path(dir), kept)
}
