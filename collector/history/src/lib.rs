//! What outlives the raw recording: each link's rollups, and the repairs that they call for.
//!
//! A [`Roller`] turns records into [`Piece`]s, which hold a [`Rollup`] for each port. A [`Store`] keeps those for
//! months. [`Digests`] condense them, and [`repairs`] judges each link from those. Only the store does I/O.

mod archive;
mod digest;
mod health;
mod options;
mod roll;
mod rollup;
mod store;
#[cfg(test)]
mod tests;
mod tuning;

pub mod repairs;

pub use archive::Archive;
pub use digest::{Digest, Digests, Stay};
pub use health::Health;
pub use options::Options;
pub use roll::{Roller, Traffic};
pub use rollup::{Event, FecBin, Levels, Piece, Rollup, Span};
pub use store::{Store, Stored};
