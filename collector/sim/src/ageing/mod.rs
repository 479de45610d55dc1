//! Months of a fabric's links, read once an hour: modules that age, connectors that soil, and the noise of a fleet.
//!
//! It has no queues and no jobs. A fault changes light, heat or contact, and errors and flaps follow from those.

mod ailment;
mod fleet;
mod port;

pub use ailment::{Ailment, SlowFault};
pub use fleet::Ageing;
