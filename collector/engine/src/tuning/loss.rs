//! Drops, sequence errors and timeouts.

use crate::time::Wait;

/// Drops this soon after a link fell were its queue.
pub const DROPS_AT_A_FALL: Wait = Wait::new(5.0, 2.0);
/// Drops can be counted this long before the storm, deadlock or setting behind them is proven.
pub const DROPS_SETTLE: Wait = Wait::new(4.0, 2.0);
/// A deadlock that watchdogs break takes several rounds to show.
pub const WATCHDOG_DROPS_SETTLE: Wait = Wait::new(30.0, 2.0);
/// One burst can touch two short samples.
pub const SUSTAINED_SAMPLES: f32 = 3.0;
/// Sequence errors this close together are one episode, which spans a job's pauses.
pub const GAPS_RECALLED: Wait = Wait::new(15.0, 2.0);
/// The same for timeouts, which a NIC repeats about seven times.
pub const TIMEOUTS_RECALLED: Wait = Wait::new(30.0, 2.0);
