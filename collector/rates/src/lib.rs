//! Counters to increments over known intervals. No I/O and no clock.
//!
//! A [`Counter`] follows one running total through resets and false readings. A [`Refresh`] learns how often a
//! device updates totals that are read more often than that. [`PortSeries`] holds what is known of each of a
//! port's series, once for all that stand still together.

mod counter;
mod limits;
mod median;
mod port_series;
mod probes;
mod refresh;

pub use counter::{Belief, Counter, Increment, Stamp};
pub use limits::{SLOWEST_REFRESH_SECONDS, is_possible_reading};
pub use median::median;
pub use port_series::{Leads, PortSeries, Series, SeriesState};
pub use probes::is_only_probes;
pub use refresh::{Refresh, timer_period};
