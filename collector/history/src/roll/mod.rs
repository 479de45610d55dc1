//! Records to rollups. No I/O and no clock.

mod mean;
mod port;
mod roller;

pub use roller::{Roller, Traffic};
