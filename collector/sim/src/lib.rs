//! A fabric that misbehaves on request, served over the real protocols.
//!
//! A [`Scenario`] is a fabric, its traffic and a script that changes physical parameters. A [`Simulation`] runs
//! it. Its [`Snapshot`]s feed the servers, and a [`Sampler`] turns it straight into the engine's inputs.

mod ageing;
mod error_ratios;
mod facts;
mod glitches;
mod hardware;
mod live;
mod mesh;
mod meters;
mod physics;
mod random;
mod sampler;
mod scenario;
pub mod serve;
mod simulation;
mod snapshot;
mod truth;
mod wiring;

pub use ageing::{Ageing, Ailment, SlowFault};
pub use glitches::Glitches;
pub use live::Live;
pub use mesh::Hops;
pub use sampler::Sampler;
pub use scenario::{Defect, Scenario, ScenarioError, Settings};
pub use simulation::Simulation;
pub use snapshot::{DeviceSnapshot, MeshReport, PortSnapshot, Position, Reading, Snapshot, Statement};
pub use truth::{Place, Truth};
pub use wiring::{Topology, Transport};
