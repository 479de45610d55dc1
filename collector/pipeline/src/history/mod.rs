//! A running collector's history. One thread rolls records up, one saves and judges, and one fills holes at the start.

mod backfill;
mod keeper;
mod reviewer;
mod shelf;

pub use keeper::HistoryKeeper;
