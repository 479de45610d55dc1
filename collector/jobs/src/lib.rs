//! The jobs that ran, the part of the fabric that each used, and the incidents that touch it. No I/O and no clock.
//!
//! A [`Wiring`] is the fabric as a graph. A [`Footprint`] is some hosts' links in it, with the paths between them,
//! and says how an incident [`Touch`]es those. [`Jobs`] keeps the runs, and names those that an incident hurt.

mod book;
mod effect;
#[cfg(test)]
mod fixture;
mod footprint;
mod paths;
mod probed;
mod touch;
mod wiring;

pub use book::{Jobs, Placed, find_run};
pub use effect::Effect;
pub use footprint::{Footprint, Host, Nic, Seat};
pub use probed::{is_found_by_probes, is_unlocated};
pub use touch::{Part, Touch, Way};
pub use wiring::{DeviceId, LinkId, Wiring};
