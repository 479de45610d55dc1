//! Named scenarios. The seed picks the fabric, the traffic, and the fault's place, strength and timing.

mod catalogue;
mod defects;
mod draft;
mod healthy;
mod loss;
mod many;
mod noise;
mod pause;
mod physical;
mod reboots;
mod script;
mod settings;
mod shape;
mod silent;
#[cfg(test)]
mod tests;

pub use defects::Defect;
pub use script::Scenario;
pub use settings::{ScenarioError, Settings};
