//! The frames that start a segment.

use std::io::{self, Write};

use fabricscope_model::{Record, Time};
use serde::{Deserialize, Serialize};

use super::encode::Encoder;
use super::frame::{Extent, Kind, write_frame};
use super::wire::compress;
use crate::InForce;

/// The most samples and facts in a frame of a log, give or take one batch.
pub(crate) const LOG_BLOCK_WEIGHT: usize = 1 << 16;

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
    in_force: &InForce,
) -> io::Result<()> {
    let extent = Extent { first: first.at, last: first.at, next_sequence: first.sequence };
    let position = Position { epoch: first.origin.epoch, sequence: first.sequence };
    write_frame(out, Kind::Start, extent, &serde_json::to_vec(&position)?)?;
    if let Some(state) = checkpoint {
        write_frame(out, Kind::Checkpoint, extent, &compress(state)?)?;
    }
    let mut inputs = in_force.inputs().peekable();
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
        write_frame(out, Kind::InForce, extent, &compress(&block.into_bytes())?)?;
    }
    Ok(())
}
