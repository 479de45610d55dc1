//! The bytes of a segment, as `docs/recording-format.md` describes them.
//!
//! A log and a sealed file are the same checksummed frames. In a sealed file the frames also hold Parquet's column
//! chunks and are followed by its footer, so other tools read the table, and we never depend on the footer.

mod columns;
mod decode;
mod encode;
mod frame;
mod sealed;
mod table;
mod wire;

use std::io::{self, Write};

use fabricscope_model::{Record, Time};
use serde::{Deserialize, Serialize};

pub(crate) use decode::{Block, DeviceFilter, Names};
pub(crate) use encode::{Encoder, weight};
pub(crate) use frame::{Extent, Found, Frames, Header, Kind, write_frame};
pub use sealed::ParquetWriter;
pub(crate) use wire::{compress, decompress};

use crate::Standing;

/// The version that this build writes, and the newest that it reads.
pub(crate) const VERSION: u8 = 1;

/// The most samples and facts in a frame of a log, give or take one batch.
pub(crate) const LOG_BLOCK_WEIGHT: usize = 1 << 16;

/// Why a newer version is refused.
pub(crate) fn too_new(version: impl std::fmt::Display) -> String {
    format!(
        "this is recording format {version}, and this fabricscope reads formats up to {VERSION}; upgrade fabricscope"
    )
}

/// Where a segment starts in its collector's stream of records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) epoch: Time,
    pub(crate) sequence: u64,
}

/// Writes what a replay needs in order to begin at `first`.
pub(crate) fn write_head(
    out: &mut impl Write,
    first: &Record,
    checkpoint: Option<&[u8]>,
    standing: &Standing,
) -> io::Result<()> {
    let extent = Extent { first: first.at, last: first.at, next_sequence: first.sequence };
    let position = Position { epoch: first.origin.epoch, sequence: first.sequence };
    write_frame(out, Kind::Start, extent, &serde_json::to_vec(&position)?)?;
    if let Some(state) = checkpoint {
        write_frame(out, Kind::Checkpoint, extent, &compress(state)?)?;
    }
    let mut inputs = standing.inputs().peekable();
    while inputs.peek().is_some() {
        let mut block = Encoder::default();
        while let Some(input) = inputs.next_if(|_| block.weight() < LOG_BLOCK_WEIGHT) {
            block.add(&Record {
                origin: first.origin.clone(),
                sequence: first.sequence,
                at: first.at,
                input,
            })?;
        }
        write_frame(out, Kind::Standing, extent, &compress(&block.into_bytes())?)?;
    }
    Ok(())
}
