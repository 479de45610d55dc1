//! What a restart reads. Nothing that takes long is read before it is asked for.

use std::path::Path;

use fabricscope_model::{Name, Time};

use super::{Entries, Entry, Recording};
use crate::folder::Segment;
use crate::format::{Kind, Position};
use crate::{Error, Raised, Result, journal, provisional};

/// What a data folder held when its recorder opened it.
#[derive(Debug, Clone)]
pub struct Past(Recording);

impl Past {
    pub(crate) fn in_folder(dir: &Path) -> Result<Self> {
        journal::check(dir)?;
        Recording::in_folder(dir).map(Self)
    }

    /// Whether there is nothing to resume from.
    pub fn is_empty(&self) -> bool {
        self.0.segments.is_empty() && self.0.dir.iter().all(|dir| journal::bytes(dir) == 0)
    }

    /// The fabric that was recorded last. This reads only the start of a segment.
    pub fn fabric(&self) -> Result<Option<Name>> {
        // A reading that skips to a place passes over checkpoints.
        let skip_to = Some(Position { epoch: Time::from_nanos(i64::MIN), sequence: 0 });
        for segment in self.0.segments.iter().rev() {
            for entry in (Entries { skip_to, ..Entries::new(&self.0, [segment]) }).only_devices(|_| false) {
                if let Entry::Record(record) = entry? {
                    return Ok(Some(record.origin.fabric.clone()));
                }
            }
        }
        Ok(None)
    }

    /// The newest checkpoint, what was in force there, and every record since.
    pub fn entries(&self) -> Result<Entries> {
        let (settled, provisional) = self.split();
        let mut entries = Recording { segments: settled.to_vec(), ..self.0.clone() }.latest_entries()?;
        entries.total_bytes += provisional.iter().map(|segment| segment.bytes).sum::<u64>();
        entries.waiting.extend(provisional.iter().cloned());
        Ok(entries)
    }

    /// The epochs of the last runs, if they ended before they had caught up. What their records show may not
    /// have been raised.
    pub fn unjudged_epochs(&self) -> Vec<Time> {
        self.split().1.iter().filter_map(|segment| self.0.provisional_epoch(segment)).collect()
    }

    /// The incidents that were raised.
    pub fn raised(&self) -> Result<Raised> {
        Ok(self.0.raised()?.0)
    }

    /// The segments, with the provisional ones at their end apart.
    fn split(&self) -> (&[Segment], &[Segment]) {
        let is_settled = |segment: &Segment| self.0.provisional_epoch(segment).is_none();
        self.0.segments.split_at(self.0.segments.iter().rposition(is_settled).map_or(0, |last| last + 1))
    }
}

impl Recording {
    /// The incidents that were raised, each to be read when it is wanted, and any damage among them.
    pub fn raised(&self) -> Result<(Raised, Vec<Error>)> {
        match &self.dir {
            Some(dir) => Raised::in_folder(dir),
            None => self.incidents().map(|(incidents, damage)| (Raised::held(incidents), damage)),
        }
    }

    /// The segments that must be read before the first `wanted` one, since it has no checkpoint of its own.
    pub(super) fn lead_in(&self, wanted: impl Fn(&&Segment) -> bool) -> &[Segment] {
        let first = self.segments.iter().position(|segment| wanted(&segment)).unwrap_or(0);
        let settled = (1..=first).rev().find(|&n| self.provisional_epoch(&self.segments[n]).is_none());
        &self.segments[settled.unwrap_or(0)..first]
    }

    /// `None` also for a segment that cannot be read, which whoever reads it will report.
    fn provisional_epoch(&self, segment: &Segment) -> Option<Time> {
        let mut start = None;
        let read = self.headers(segment, |frames, header| {
            start = (header.kind == Some(Kind::Start)).then(|| frames.payload(header)).flatten();
            true
        });
        provisional::epoch(&read.ok().and(start)?)
    }
}
