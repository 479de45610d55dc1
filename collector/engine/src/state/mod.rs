//! Saved state, and its migration from earlier releases.

mod envelope;
mod recall;
mod schema;
mod version_1;

pub use envelope::RestoreError;
#[cfg(test)]
pub(crate) use envelope::{LAYOUT, VERSION};
pub(crate) use envelope::{restore, save};
