//! Which links to service, in what order, and whether the work helped. No I/O and no clock.

mod assess;
mod chance;
mod crowding;
mod drain;
#[cfg(test)]
mod drain_tests;
mod events;
mod fleet;
mod levels;
mod link;
mod list;
mod parts;
mod probation;
mod sign;
mod step;

pub use assess::{Evidence, assess};
pub use list::{Attempt, Drainable, PartRate, Probation, ProbationState, Repair, RepairList, Step, Trouble};
