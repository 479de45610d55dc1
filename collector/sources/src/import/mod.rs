//! What other collectors have gathered, read as if it came from the devices.
//!
//! Pages, queries and messages all become points. The `importer` finds each one's family of names, and `devices`
//! gathers them by device for that family's reader. A `stream` of messages is followed live, or played as the `past`.

mod devices;
mod formats;
mod importer;
mod pace;
mod past;
mod stream;
#[cfg(test)]
mod tests;
mod trend;

pub use formats::{Message, is_saved_stream, is_stream_message};
pub(crate) use importer::Importer;
pub use past::{Records, file_records, topic_records};
pub(crate) use past::{Stage, records};
pub use stream::{Messages, Topics};
pub(crate) use stream::{follow, read_topic};

pub use crate::options::import::Options;
pub use crate::points::Recognised;
