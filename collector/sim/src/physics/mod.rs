//! A fluid model of a lossless fabric.
//!
//! Each flow keeps its bytes hop by hop. Every byte in a device is charged to the port that it entered by, and
//! a port may send only what its peer has room for; the shortfall is pause. Nothing else spreads a fault.

mod bursts;
mod job;
mod links;
mod nics;
mod packet;
mod queues;
mod routing;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod traffic;

pub(crate) use job::{Job, Pattern};
pub(crate) use packet::Journey;
pub(crate) use queues::WAIT_TICK_BYTES;
pub(crate) use state::{BUFFER_SECONDS, Fabric, STEP_SECONDS, STEPS_PER_SECOND};
