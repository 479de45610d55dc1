//! The agents' probe mesh. Probes watch the fabric and leave no trace in it, so every other series is the same with
//! the mesh as without.

mod hops;
mod path;
mod probing;
mod proof;
mod results;
#[cfg(test)]
mod tests;

pub use hops::Hops;
pub(crate) use probing::Mesh;
