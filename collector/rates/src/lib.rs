//! Counters to increments over known intervals. No I/O and no clock.
//!
//! A [`Counter`] follows one running total through resets and false readings. A [`Refresh`] learns how often a
//! device updates totals that are read more often than that.

mod counter;
mod limits;
mod refresh;

pub use counter::{Counter, Increment, Stamp};
pub use limits::{SLOWEST_REFRESH_SECONDS, is_possible_reading};
pub use refresh::{Refresh, timer_period};
