//! Detect: each detector turns the view of one link or device into symptoms, with a memory of its own.

mod all;
mod backlog;
mod bit_errors;
mod cnp;
mod conduct;
mod deadlock;
mod drops;
mod errors;
mod history;
mod light;
mod link;
mod marking;
mod nic_pause;
mod optic;
mod per_port;
mod plateau;
mod probes;
mod queue;
mod settings;
mod speed;
mod switch_pause;
mod telemetry;
mod transport;

pub(crate) use all::{Detectors, PortPast};
pub(crate) use light::Baseline;
pub(crate) use settings::setting;
