//! The head of a log that was begun before the engine's state was known, as it is after a restart.
//!
//! Such a log continues the segment before it, and the incidents that its records cause may not have been raised.
//! It gets an ordinary head once the engine has caught up, so it stays provisional only if its collector ended first.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use fabricscope_model::{Input, Record, Time};
use serde::{Deserialize, Serialize};

use crate::format::{Extent, Kind, Position, write_frame, write_head};
use crate::{Draft, InForce};

/// The payload of a segment's first frame.
#[derive(Serialize, Deserialize)]
struct Start {
    #[serde(flatten)]
    position: Position,
    #[serde(default)]
    provisional: bool,
}

/// The epoch of the segment with this first frame, if it is provisional.
pub(crate) fn epoch(start: &[u8]) -> Option<Time> {
    let Start { position, provisional } = serde_json::from_slice(start).ok()?;
    provisional.then_some(position.epoch)
}

/// A provisional head that has been written.
pub(crate) struct Head {
    /// Stands for the log's first record.
    first: Record,
    length: u64,
}

impl Head {
    pub(crate) fn write(out: &mut impl Write, first: &Record) -> io::Result<Self> {
        let position = Position { epoch: first.origin.epoch, sequence: first.sequence };
        let extent = Extent { first: first.at, last: first.at, next_sequence: first.sequence };
        let (start, mut frame) = (serde_json::to_vec(&Start { position, provisional: true })?, Vec::new());
        write_frame(&mut frame, Kind::Start, extent, &start)?;
        out.write_all(&frame)?;
        let first = Record { origin: first.origin.clone(), input: Input::Tick, ..*first };
        Ok(Self { first, length: frame.len() as u64 })
    }

    /// Replaces the log, whole or not at all, with one that has this checkpoint. Returns it for appending.
    pub(crate) fn replace(&self, log: &Path, checkpoint: &[u8]) -> io::Result<File> {
        let (draft, mut records) = (Draft::create(log)?, File::open(log)?);
        let mut out = BufWriter::new(draft.file.try_clone()?);
        write_head(&mut out, &self.first, Some(checkpoint), &InForce::default())?;
        let mut file = out.into_inner()?;
        records.seek(SeekFrom::Start(self.length))?;
        io::copy(&mut records, &mut file)?;
        draft.publish(log)?;
        Ok(file)
    }
}
