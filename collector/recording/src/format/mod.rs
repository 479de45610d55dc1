//! The bytes of a segment, as `docs/recording-format.md` describes them.
//!
//! A log and a sealed file are the same checksummed frames. In a sealed file the frames also hold Parquet's column
//! chunks and are followed by its footer, so other tools read the table, and we never depend on the footer.

mod columns;
mod decode;
mod encode;
mod frame;
mod head;
mod kept;
mod sealed;
mod stream;
mod table;
mod wire;

pub(crate) use decode::{Block, DeviceFilter, Names};
pub(crate) use encode::{Encoder, weight};
pub(crate) use frame::{Extent, Found, Frames, Header, Kind, VERSION, too_new, write_frame};
pub(crate) use head::{LOG_BLOCK_WEIGHT, Position, write_head};
pub(crate) use kept::{KeptReader, KeptWriter, Moment, Reading};
pub use sealed::ParquetWriter;
pub(crate) use wire::{compress, decompress};
