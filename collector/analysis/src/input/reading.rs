//! An input being read: the entries of one window and fabric, under the cabling that was asked for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Cable, Input, Name, Record, Time, printable};
use fabricscope_recording::{Entries, Entry, Thinned};

use super::progress::Progress;
use crate::window::Window;
use crate::{BadInput, Error};

/// Progress is reported once for this many records.
const RECORDS_A_REPORT: u64 = 256;

/// Records from anywhere but a recording.
pub type Records = Box<dyn Iterator<Item = anyhow::Result<Record>>>;

pub(super) fn warn(note: &fabricscope_recording::Error) {
    tracing::warn!("{}", printable(&note.to_string()));
}

pub(super) fn to_the_second(time: Time) -> Time {
    time.floor(Duration::from_secs(1))
}

pub(super) enum Stream {
    Entries(Box<Entries>),
    Records(Records),
}

/// An input being read. It logs each loss and what was thinned, and shows its progress.
pub struct Reading {
    pub(super) stream: Stream,
    pub(super) window: Window,
    pub(super) span: Option<(Time, Time)>,
    pub(super) in_order: bool,
    pub(super) checkpoints: bool,
    pub(super) fabric: Option<String>,
    pub(super) cabling: Option<Arc<[Cable]>>,
    /// The fabrics that have been given `cabling`.
    pub(super) cabled: BTreeSet<Name>,
    /// An entry that waits behind its fabric's cabling.
    pub(super) held: Option<Entry>,
    pub(super) thinned: Option<Thinned>,
    pub(super) count: u64,
    pub(super) progress: Box<dyn Progress>,
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.thinned.iter().for_each(|thinned| tracing::warn!("{thinned}"));
    }
}

impl Reading {
    /// The next entry; `None` after the last.
    pub fn next_entry(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            let next = match (self.held.take(), &mut self.stream) {
                (Some(entry), _) => return Ok(Some(entry)),
                (_, Stream::Entries(entries)) => entries.next().transpose().bad_input()?,
                (_, Stream::Records(records)) => records.next().transpose()?.map(Entry::Record),
            };
            let Some(mut entry) = next else { return Ok(None) };
            let record = match &mut entry {
                Entry::Checkpoint(_) if !self.checkpoints => continue,
                Entry::Checkpoint(_) => return Ok(Some(entry)),
                Entry::Loss(loss) => {
                    warn(loss);
                    return Ok(Some(entry));
                }
                Entry::Thinned(stretch, _) if self.window.is_over(stretch.from) => return Ok(None),
                Entry::Thinned(stretch, _) => {
                    if self.window.has_thinned(stretch) {
                        stretch.add_to(&mut self.thinned);
                    }
                    return Ok(Some(entry));
                }
                Entry::InForce(record) | Entry::Record(record) | Entry::Kept(record) => record,
            };
            self.show_progress(record.at);
            let over = self.window.is_over(record.at);
            // Batches may be a little out of order, so only a tick proves that the window has passed.
            if over && self.in_order && matches!(record.input, Input::Tick) {
                return Ok(None);
            }
            if over || self.fabric.as_deref().is_some_and(|wanted| wanted != &*record.origin.fabric) {
                continue;
            }
            let Some(cables) = &self.cabling else { return Ok(Some(entry)) };
            if let Input::Cabling(recorded) = &mut record.input {
                *recorded = cables.clone();
            }
            if !self.cabled.contains(&record.origin.fabric) {
                self.cabled.insert(record.origin.fabric.clone());
                let cabling = Record {
                    input: Input::Cabling(cables.clone()),
                    origin: record.origin.clone(),
                    ..*record
                };
                self.held = Some(std::mem::replace(&mut entry, Entry::InForce(cabling)));
            }
            return Ok(Some(entry));
        }
    }

    fn show_progress(&mut self, at: Time) {
        self.count += 1;
        if self.count.is_multiple_of(RECORDS_A_REPORT) {
            let share = match &self.stream {
                Stream::Entries(entries) => Some(entries.progress()),
                Stream::Records(_) => {
                    self.span.map(|(first, last)| at.since(first).div_duration_f64(last.since(first)))
                }
            };
            self.progress.show(share, &|| to_the_second(at).to_string());
        }
    }
}
