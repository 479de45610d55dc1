//! Collecting at once after a restart, while the engine catches up behind.
//!
//! The pipeline's thread stamps and records as always, and leaves each record in a backlog. Another thread brings the
//! engine to where the last run stopped, works the backlog off and hands the engine over. The engine thus gets the
//! same records in the same order as if the collector had waited for it.

mod backlog;
mod catch_up;
pub(crate) mod handover;
#[cfg(test)]
mod tests;

pub(crate) use backlog::Feed;
pub(crate) use catch_up::CatchUp;
