//! Observe: the fabric as last seen, with one view of each direction of each link. Nothing here judges a fault.

mod advance;
mod cadence;
mod claims;
mod fabric;
mod facts;
mod flow;
mod ingest;
mod inventory;
mod listing;
mod overrides;
mod passage;
mod pause_time;
mod probing;
mod queue;
mod reading;
mod recent;
mod roles;
mod routes;
mod series;
mod topology;

pub(crate) use fabric::{Device, DeviceId, Fabric, Island, Port, PortId};
pub(crate) use facts::Neighbor;
pub(crate) use flow::Flow;
pub(crate) use inventory::Departure;
pub use listing::Listing;
pub use overrides::OverrideUse;
pub(crate) use probing::{Outcome, PathId, Probing};
pub(crate) use queue::Window;
pub(crate) use reading::Count;
pub(crate) use recent::Stall;
