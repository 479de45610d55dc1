//! The incidents as they were raised: one JSON line a change. An id's last line holds.
//!
//! An incident takes kilobytes, so the file is read twice: once for each id's [`Summary`] and place, and then only
//! for the lines that are wanted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fabricscope_model::{Incident, Severity, State, Time};
use serde::Deserialize;

use crate::lines::{self, Place};
use crate::{Draft, Error, Result};

/// What a damaged line costs.
const LOSS: &str = "one change of an incident";
/// The journal's share of `max_size` is this, about 50,000 incidents, but from a fiftieth to an eighth.
const USUAL_SHARE: u64 = 200_000_000;
/// A journal up to this size is tidied as each segment begins. A larger one is tidied once a day.
const CHEAP_BYTES: u64 = 4_000_000;
/// A journal that was found larger than its share is kept whole under this name.
const WHOLE: &str = "incidents-whole.jsonl";
const DAY: Duration = Duration::from_secs(86_400);

fn path(dir: &Path) -> PathBuf {
    dir.join("incidents.jsonl")
}

/// Fails if there is a journal that cannot be opened.
pub(crate) fn check(dir: &Path) -> Result<()> {
    lines::open(&path(dir)).map(drop)
}

/// The journal's size.
pub(crate) fn bytes(dir: &Path) -> u64 {
    path(dir).metadata().map_or(0, |file| file.len())
}

/// The part of `max_size` that is the journal's.
pub(crate) fn share(max_size: u64) -> u64 {
    USUAL_SHARE.clamp(max_size / 50, max_size / 8)
}

/// Enough of an incident to choose it by.
#[derive(Debug, Clone, Deserialize)]
pub struct Summary {
    /// Its id.
    pub id: String,
    /// Its last state.
    pub state: State,
    /// Its last severity.
    pub severity: Severity,
    /// When the fault began.
    pub started_at: Time,
    /// When it was raised.
    pub detected_at: Time,
    /// When the fault ended.
    pub ended_at: Option<Time>,
}

impl From<&Incident> for Summary {
    fn from(incident: &Incident) -> Self {
        let Incident { state, severity, started_at, detected_at, ended_at, .. } = *incident;
        Self { id: incident.id.clone(), state, severity, started_at, detected_at, ended_at }
    }
}

/// The last state of each incident of a recording, in order of detection. Each is read only when it is asked for.
#[derive(Debug, Default)]
pub struct Raised {
    path: PathBuf,
    /// Held open, so that the places stay true when a collector replaces the journal.
    file: Option<File>,
    lines: Vec<(Summary, Place)>,
    /// Those of a single file, which has no journal.
    held: Vec<Incident>,
}

impl Raised {
    /// Looks through a folder's journal. It also gives the lines that are damaged.
    pub(crate) fn in_folder(dir: &Path) -> Result<(Self, Vec<Error>)> {
        let path = path(dir);
        let Some(file) = lines::open(&path)? else { return Ok(Default::default()) };
        let mut latest = BTreeMap::new();
        let damage = lines::scan(&file, &path, LOSS, |summary: Summary, place| {
            latest.insert(summary.id.clone(), (summary, place));
        })?;
        let mut lines: Vec<_> = latest.into_values().collect();
        lines.sort_by_key(|(summary, _)| summary.detected_at);
        Ok((Self { path, file: Some(file), lines, held: Vec::new() }, damage))
    }

    pub(crate) fn held(held: Vec<Incident>) -> Self {
        Self { held, ..Self::default() }
    }

    /// Whether there is no incident.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.held.is_empty()
    }

    /// What a folder's journal holds.
    pub fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.lines.iter().map(|(summary, _)| summary)
    }

    /// Reads the `wanted` incidents one at a time, and logs any that cannot be read.
    pub fn each(&self, wanted: impl Fn(&Summary) -> bool) -> impl Iterator<Item = Incident> {
        self.try_each(wanted).filter_map(|read| read.inspect_err(|damage| tracing::warn!("{damage}")).ok())
    }

    /// The same, all at once.
    pub fn read(&self, wanted: impl Fn(&Summary) -> bool) -> Vec<Incident> {
        self.each(wanted).collect()
    }

    /// Reads those whose ids start so.
    pub fn named(&self, start_of_id: &str) -> Vec<Incident> {
        self.read(|incident| incident.id.starts_with(start_of_id))
    }

    /// Reads those whose faults touch a stretch of time.
    pub fn during(&self, from: Option<Time>, to: Option<Time>) -> Vec<Incident> {
        self.read(|incident| {
            to.is_none_or(|to| incident.started_at <= to)
                && from.zip(incident.ended_at).is_none_or(|(from, end)| end >= from)
        })
    }

    fn try_each(&self, wanted: impl Fn(&Summary) -> bool) -> impl Iterator<Item = Result<Incident>> {
        let held: Vec<_> = self.held.iter().filter(|&incident| wanted(&incident.into())).collect();
        let lines = self.lines.iter().filter(move |(summary, _)| wanted(summary)).map(|(_, place)| {
            let incident = self.line(place).ok().and_then(|line| serde_json::from_slice(&line).ok());
            incident.ok_or_else(|| lines::damaged(&self.path, place, LOSS))
        });
        held.into_iter().cloned().map(Ok).chain(lines)
    }

    fn line(&self, place: &Place) -> io::Result<Vec<u8>> {
        place.read(self.file.as_ref().ok_or(io::ErrorKind::NotFound)?)
    }
}

/// The last state of each incident, in order of detection, and the lines that are damaged.
pub(crate) fn read(dir: &Path) -> Result<(Vec<Incident>, Vec<Error>)> {
    let (raised, mut damage) = Raised::in_folder(dir)?;
    let sound = raised.try_each(|_| true).filter_map(|read| read.map_err(|error| damage.push(error)).ok());
    let incidents = sound.collect();
    Ok((incidents, damage))
}

/// Appends changes, and returns once they are on the disk.
pub(crate) fn append<'a>(dir: &Path, changes: impl IntoIterator<Item = &'a Incident>) -> io::Result<()> {
    lines::append(&path(dir), changes)
}

/// Keeps a journal within its share of the disk, and free of what is outdated.
#[derive(Default)]
pub(crate) struct Upkeep {
    share: u64,
    /// The journal may hold lines that are superseded or too old.
    pub(crate) has_waste: bool,
    /// It outgrew its share under a release or a setting that allowed that.
    was_found_too_large: bool,
    compacted_at: Time,
    compacted_bytes: u64,
}

impl Upkeep {
    pub(crate) fn new(dir: &Path, share: u64) -> Self {
        Self { share, was_found_too_large: bytes(dir) > share, ..Self::default() }
    }

    /// What a compaction leaves free, so that the next is not due at once.
    fn slack(&self) -> u64 {
        self.share / 4
    }

    /// Whether the journal has outgrown its share. Open incidents alone may, and then it gets its slack as well.
    pub(crate) fn is_overdue(&self, dir: &Path) -> bool {
        bytes(dir) > self.share.max(self.compacted_bytes + self.slack())
    }

    /// Whether a compaction is worth its cost as a segment begins.
    pub(crate) fn is_due(&self, dir: &Path, now: Time) -> bool {
        let is_affordable = bytes(dir) <= CHEAP_BYTES || now.since(self.compacted_at) >= DAY;
        self.has_waste && is_affordable || self.is_overdue(dir)
    }

    /// Keeps one line an incident: the open ones, and of those that ended from `cutoff` on as many as fit.
    /// Returns the ids for which there was no room.
    pub(crate) fn compact(&mut self, dir: &Path, now: Time, cutoff: Time) -> io::Result<HashSet<String>> {
        // After a failure too, the next try waits for more growth.
        (self.has_waste, self.compacted_at, self.compacted_bytes) = (false, now, bytes(dir));
        let (mut raised, _) = Raised::in_folder(dir).map_err(io::Error::other)?;
        raised.lines.retain(|(incident, _)| incident.ended_at.is_none_or(|end| end >= cutoff));
        let crowded_out = crowded_out(&raised.lines, self.share - self.slack());
        if self.was_found_too_large && !crowded_out.is_empty() {
            keep_whole(dir)?;
        }
        let draft = Draft::create(&path(dir))?;
        let mut out = BufWriter::new(&draft.file);
        for (_, place) in raised.lines.iter().filter(|(incident, _)| !crowded_out.contains(&incident.id)) {
            out.write_all(raised.line(place)?.trim_ascii_end())?;
            out.write_all(b"\n")?;
        }
        out.into_inner()?;
        draft.publish(&path(dir))?;
        (self.compacted_bytes, self.was_found_too_large) = (bytes(dir), false);
        if !crowded_out.is_empty() {
            let (path, count) = (raised.path.display(), crowded_out.len());
            tracing::warn!(
                "{path}: {count} resolved incidents were removed for room; raise max_size to keep more"
            );
        }
        Ok(crowded_out)
    }
}

/// Gives the journal a second name, under which it outlives its replacement. An earlier such file stays as it is.
fn keep_whole(dir: &Path) -> io::Result<()> {
    let (journal, whole) = (path(dir), dir.join(WHOLE));
    if !whole.exists() {
        fs::hard_link(&journal, &whole).or_else(|_| fs::copy(&journal, &whole).map(drop))?;
        let (journal, whole) = (journal.display(), whole.display());
        tracing::warn!(
            "{journal} is larger than max_size allows; all of it stays in {whole} until you remove that"
        );
    }
    Ok(())
}

/// The resolved incidents that do not fit. Those that were only `info` go first, and then the oldest.
fn crowded_out(lines: &[(Summary, Place)], mut room: u64) -> HashSet<String> {
    let mut by_worth: Vec<_> = lines.iter().collect();
    by_worth.sort_by_key(|(incident, _)| {
        (incident.state != State::Open, incident.severity == Severity::Info, Reverse(incident.ended_at))
    });
    let mut left_out = HashSet::new();
    for (incident, place) in by_worth {
        if incident.state == State::Open || place.length as u64 <= room {
            room = room.saturating_sub(place.length as u64);
        } else {
            left_out.insert(incident.id.clone());
        }
    }
    left_out
}
