//! Past records, from a recording, a counter file, a topic or a metrics server, behind one interface.

mod opened;
mod owners;
mod progress;
mod reading;

pub use opened::{Opened, Options};
pub use progress::Progress;
pub use reading::{Reading, Records};
