//! Reads a thinned segment: puts its devices' readings and its other records back in order of time.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use fabricscope_model::{Input, Origin, Record};
use serde::{Deserialize, Serialize};

use super::Thinned;
use crate::format::{Block, DeviceFilter, KeptReader, Kind, Names};

/// The version of thinned segments that this build writes, and the newest that it reads.
pub(super) const VERSION: u32 = 1;

/// The payload of a `Thinned` frame.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub(super) version: u32,
    #[serde(flatten)]
    pub(crate) stretch: Thinned,
    pub(super) origin: Arc<Origin>,
}

impl Head {
    /// The error says why the segment cannot be read.
    pub(crate) fn parse(payload: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let malformed = |error| format!("the head of this thinned segment is malformed: {error}");
        match serde_json::from_slice(payload).map_err(malformed)? {
            Versioned { version: ..=VERSION } => serde_json::from_slice(payload).map_err(malformed),
            Versioned { version } => Err(format!(
                "this is thinned format {version}, and this fabricscope reads those up to {VERSION}; upgrade fabricscope"
            )),
        }
    }
}

/// Holds a segment's packed frames, and the readings of one step.
pub(crate) struct Merge {
    head: Head,
    devices: Vec<KeptReader>,
    changes: Vec<Record>,
    ready: VecDeque<Record>,
}

impl Merge {
    pub(crate) fn new(head: Head) -> Self {
        Self { head, devices: Vec::new(), changes: Vec::new(), ready: VecDeque::new() }
    }

    /// Takes a `Changes` or a `Kept` frame. `None` if it is malformed.
    pub(crate) fn add(
        &mut self,
        kind: Kind,
        payload: Bytes,
        names: &mut Names,
        wanted: Option<&DeviceFilter>,
    ) -> Option<()> {
        if kind == Kind::Kept {
            self.devices.extend(KeptReader::open(payload, names, wanted)?);
            return Some(());
        }
        let mut block = Block::open(kind, payload, names, wanted)?;
        while let Some(record) = block.next_record()? {
            self.changes.push(record);
        }
        Some(())
    }

    /// The next record, once every frame has been added. After an error, the other devices go on.
    pub(crate) fn next(&mut self) -> Result<Option<Record>, String> {
        while self.ready.is_empty() && !(self.devices.is_empty() && self.changes.is_empty()) {
            self.unpack_step()?;
        }
        Ok(self.ready.pop_front())
    }

    fn unpack_step(&mut self) -> Result<(), String> {
        self.devices.retain(|device| device.next_start().is_some());
        let start = self.devices.iter().filter_map(KeptReader::next_start).min();
        let end = start.map(|start| start + self.head.stretch.step.length());
        let mut records: Vec<_> =
            self.changes.extract_if(.., |change| end.is_none_or(|end| change.at < end)).collect();
        let mut outcome = Ok(());
        for device in self.devices.iter_mut().filter(|device| device.next_start() == start) {
            let Some(batches) = device.next_step() else {
                outcome = Err(format!(
                    "the thinned readings of {} are malformed, and some are lost",
                    device.name()
                ));
                continue;
            };
            let record = |(at, batch)| Record {
                origin: self.head.origin.clone(),
                sequence: 0,
                at,
                input: Input::Batch(batch),
            };
            records.extend(batches.into_iter().map(record));
        }
        records.sort_by_key(|record| record.at);
        self.ready = records.into();
        outcome
    }
}
