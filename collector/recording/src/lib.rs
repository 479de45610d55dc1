//! Files: recordings, counter files, cabling files and exports.
//!
//! A [`Recorder`] appends records to a log and seals each finished log into Parquet; a [`Recording`] reads both.
//! Files only grow, a block with a bad checksum never existed, and old data goes by thinning or deleting a file.

pub mod cabling;
pub mod counters;
mod error;
mod folder;
mod format;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod in_force;
mod jobs;
mod journal;
mod lines;
mod lookback;
mod notes;
mod openmetrics;
mod pressure;
mod provisional;
mod reader;
mod recorder;
mod retention;
pub mod table;
#[cfg(test)]
mod tests;
mod thin;

pub use error::{Error, Result};
pub use folder::Draft;
pub use format::ParquetWriter;
pub use in_force::InForce;
pub use jobs::JobJournal;
pub use journal::{Raised, Summary};
pub use lookback::Lookback;
pub use notes::NoteJournal;
pub use openmetrics::OpenMetricsWriter;
pub use reader::{Entries, Entry, Past, Recording};
pub use recorder::{Recorder, RecorderCounts};
pub use retention::Retention;
pub use thin::{Step, Thinned, thin_folder};
