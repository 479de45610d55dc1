//! Files: recordings, counter files, cabling files and exports.

pub mod cabling;
pub mod counters;
mod error;
pub mod table;

pub use error::{Error, Result};
