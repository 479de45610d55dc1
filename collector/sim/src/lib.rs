//! A fabric that misbehaves on request, served over the real protocols.

pub mod serve;
mod snapshot;

pub use snapshot::{DeviceSnapshot, PortSnapshot, Position, Reading, Snapshot, Statement};
